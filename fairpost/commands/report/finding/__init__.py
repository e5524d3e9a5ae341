"""`--find-groups`: the groups that no one named, on which the model does worst.

One pass draws a bounded sample, and half of its people or rows choose the groups. A second pass
measures those groups on all the other rows, which alone say whether a group is listed.
"""
