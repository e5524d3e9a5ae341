"""The best decisions under rate constraints (docs/constrain.md).

A classifier that is best under constraints on its rates is a mixture of thresholds on the score
(Hardt, Price and Srebro, "Equality of Opportunity in Supervised Learning", 2016). Let `share` be
the part of each stratum that gets each decision, and each rung one threshold in one cell:

    minimize    objective(share)
    subject to  excess(share) + margin <= 0      for each requirement
                share = sum of weight * rung,    with each cell's weights summing to 1

Without a lottery, each weight is 0 or 1. A stratum is the rows that no expression tells apart, and
a ladder is the rungs of one cell. Start at `family`, then `problem` and `optimize`.

Stating the problem
    strata, terms, translate        expressions as functions of the share
    worst_case                      their bounds over the labels that some rows lack
    problem, sublevel               the problem above, in convex conditions
    program, sparse                 the same as the rows of a linear program

Solving it
    optimize                        the way in; it settles quotient objectives and ties
    relaxation                      the best mixture of rungs: the policy with a lottery
    blocks, decomposition           the same, faster, among many independent cells
    search, descent                 the best single rungs: the policy without one

Holding on new rows
    unevenness, influence, risk     a limit's sampling error, and its chance of failing
    margins                         the room left for that
    smoothing, steadying            rungs chosen without the sample's luck

What a policy is made of
    family, realize                 any family of rungs, and rules whose real decisions comply
    thresholds, bins, cells         the family of score thresholds
    repair                          its cut-offs, moved to suit the lottery's draws
    corrections, iterates           the family of linear corrections to the score
    lagrangian, evolution           their training, and the search for one without a lottery
    cross_fitting                   those corrections under a margin
    generated, columns              the family for actions and for many classes

For the report
    new_rows, conflicts, effects    held-out figures, what limits cost, and what a correction moves
"""
