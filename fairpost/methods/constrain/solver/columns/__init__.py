"""Rules among three or more decisions, which are too many to list and so are made on demand.

The program's dual values say what each decision is worth in each stratum. The rule that earns a
cell the most at those values is the program's next column, and is counted on the real rows. The
program mixes the columns by those counts, so a requirement never rests on the model's calibration.

pool      a cell's rules so far, as a ladder that grows
bands     cut-offs on one score, among which the best is found exactly
points    plug-in rules on class probabilities, which are only a good guess at the best
slopes    all the numbers of such a rule, moved together toward the limits
tuning    one number of a rule at a time, moved until whole decisions meet the program
pure      the best single rule for each cell: the policy without a lottery
"""
