"""From an expression's text to its figure and interval (docs/metrics.md).

    text --language--> tree --plan--> tally --binding--> terms --verdicts--> figure

Read those five and `catalogue` first. A fit binds the same terms, and hands them to its solver.

The text, before any row is read
    language, syntax                    the tree, and Python's parser behind it
    conditions, amounts                 what stands in `[…]`, and in `sum(…)`
    catalogue                           every metric
    contents                            the metrics, tests and columns that a tree reads
    shorthands, earlier                 a tree rewritten for the task, and for `before(…)`
    ranges, idle, merit                 the values that it can take, and which way is better

Counting, batch by batch
    plan                                what to count
    tally, labelled_tally               the counts, and the same with their classes and columns
    score_counts, magnitudes            the ranks and losses of scores
    amount_sums, knots                  amounts, for a report and for a fit
    piece_sums, flag_tests              rows that are in several groups
    buckets                             people who have several rows

Binding a tree to a tally
    binding, view, amount_terms, terms  the walk, one metric's sums, and what they make
    membership                          a `Scope`: the weight of each entry in each set of rows
    groups, minimum, subsets            the scopes of `by=` and of `[…]`
    standardizing, estimates            those of `within=`, and of groups known by probability
    chances                             decisions that are yet to be drawn
    multicalibration                    a group's calibration error, less its noise

Judging
    verdicts                            figures, and whether a requirement holds
    intervals, levels, people           sampling error
    explain, exclusions                 why a figure is undefined, and the rows that it leaves out
    published, disclosure               what `--suppress` may show
    error_split, proxies                why errors differ, and what features reveal of groups
"""
