"""Multi-group learning: be as good as the best candidate on every group at once.

Tosh and Hsu, "Simple and near-optimal algorithms for hidden stratification and multi-group
learning" (arXiv:2112.12181). `decision_list` is their Prepend and `experts` their reduction to
sleeping experts. Both bring loss(f | g) - min over h of loss(h | g), the `excess` of a predictor f,
near zero on every group g, from the `losses` of each candidate h on each of the `groups`.
`tolerance` says how near is near enough, and `validation` tries a fit on held-out rows.
"""
