"""Multicalibration (Hébert-Johnson, Kim, Reingold and Rothblum, 2018) by boosting.

A probability p is multicalibrated if label - p averages 0 on every group of a family, where a
group may also depend on p. That average is the slope of the log loss along the group's indicator,
so boosting small trees on the columns and the score, until none lowers the loss, enforces it:

    log odds = curve(score) + Σ effects(column) + Σ trees(score, columns)

`curve` rises. Each tree has depth two, so each leaf names at most two columns and the leaves add
up to look-up tables. With three or more classes each has its own log odds against the rest, and
their probabilities are scaled to add up to 1.

`choose` keeps each of the three only if it gains on held-out rows beyond chance.
"""
