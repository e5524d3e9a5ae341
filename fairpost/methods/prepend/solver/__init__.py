"""Multi-group learning: be as good as the best candidate on every group at once.

Tosh and Hsu, "Simple and near-optimal algorithms for hidden stratification and multi-group
learning" (arXiv:2112.12181). `decision_list` is their Prepend and `experts` their reduction to
sleeping experts. Both work on a `contest`; `validation` sets their constants on held-out rows.
"""
