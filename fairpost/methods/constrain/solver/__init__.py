"""The best decisions under rate constraints (docs/constrain.md).

A classifier that is best under constraints on its rates is a mixture of thresholds on the score
(Hardt, Price and Srebro, "Equality of Opportunity in Supervised Learning", 2016). Let `share` be
the part of each stratum that gets each decision, and each rung one threshold in one cell:

    minimize    objective(share)
    subject to  excess(share) + margin <= 0      for each requirement
                share = sum of weight * rung,    with each cell's weights summing to 1

Without a lottery, each weight is 0 or 1.

strata, terms, translate    expressions as functions of the share
worst_case                  their bounds over the labels that some rows lack
problem, sublevel, program  the problem above, and the same as the rows of a linear program
relaxation                  the best mixture of rungs: the policy with a lottery
blocks, decomposition       the same, faster, among many independent cells
search, descent             the best single rungs: the policy without one
optimize                    quotient objectives and ties
unevenness, influence, risk a row's sampling error, and its chance of failing on new rows
margins                     the room left for that
smoothing, steadying        rungs chosen without the sample's luck
family, realize             what a policy may be made of, and rules whose real decisions comply
thresholds, bins, cells     the family of score thresholds
repair                      its cut-offs, moved to suit the lottery's draws
corrections, lagrangian     the family of linear corrections to the score
cross_fitting               those corrections under a margin
generated, columns          the family for actions and for many classes
new_rows, conflicts         what to expect on other rows, and what the requirements cost
"""
