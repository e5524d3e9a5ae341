"""The best two-class decisions under rate constraints (docs/constrain.md).

strata, terms, translate   expressions as functions of the share decided positive
worst_case                 their bounds over the labels that some rows lack
sublevel, program          those functions as the rows of a linear program
relaxation                 the best mixture of choices: the policy with a lottery
search, descent            the best single choices: the policy without one
margins, problem           sampling error, quotient objectives, and the solution
conflicts                  which requirements clash, and by how much
bins, cells, settle        the choices as score thresholds, and their cut-offs on real draws
proxy                      the choices as iterates of proxy-Lagrangian training
"""
