"""The search for one correction that meets the limits without a lottery.

The game's iterates circle the limits, and few of them meet several at once. They seed differential
evolution (Storn and Price, 1997) on the true rates: a trial is the best correction so far plus a
part of the difference between two good ones, and is judged at its best cut. The trials are
numbered, not timed, and their seed is fixed.
"""

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.iterates import TrainingRows, shares_of
from fairpost.methods.constrain.solver.lagrangian import spans_of
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.tables.arrays import Floats

TRIALS = 150
POPULATION = 10
OFFSETS = np.linspace(-0.15, 0.15, 151)  # of a trial's cuts, in spreads of the score
RESTRAINT = 2e-3  # of the objective's span is the price of shifting the rows by one spread


@frozen
class _Judge:
    program: Program
    sample: TrainingRows
    whole: Floats  # [strata] the sample's mass
    spans: Floats  # [rows + 1]

    def __call__(self, model: Floats) -> tuple[tuple[float, float], Floats]:
        """How far the model breaks the limits and what it costs, and the model at its best cut."""
        program, sample = self.program, self.sample
        shifts, cuts = sample.shifts(model[:-1]), model[-1] + sample.spread * OFFSETS
        positive = sample.positive(sample.score + shifts, cuts, len(self.whole))
        rows, helpers = program.evaluate(shares_of(positive, self.whole))
        excess = (rows / self.spans[:-1])[:, program.defines == NONE].clip(0).sum(axis=1)
        best = np.lexsort((np.abs(OFFSETS), helpers[:, -1], excess))[0]
        cost = helpers[best, -1] / self.spans[-1] + RESTRAINT * shifts.var() / sample.spread**2
        return (excess[best], cost), np.append(model[:-1], cuts[best])


def evolve(program: Program, sample: TrainingRows, models: Floats, size: int) -> Floats:
    """The best correction [inputs + 1] that `models` lead to: its weights, then its cut."""
    whole = np.bincount(sample.stratum, sample.mass, size).astype(np.float64)
    judge = _Judge(program, sample, whole, spans_of(program))
    random = np.random.default_rng(0)
    ranked = sorted(map(judge, models), key=lambda entry: entry[0])
    for trial in range(TRIALS):
        best = ranked[0][1]
        # Every other trial may take a poor model, which keeps all directions open.
        one, other = random.choice(len(ranked) if trial % 2 else POPULATION, 2, replace=False)
        step = np.exp(random.uniform(-2.5, 0.3)) * (ranked[one][1] - ranked[other][1])
        ranked = sorted([*ranked, judge(best + step)], key=lambda entry: entry[0])
    return ranked[0][1]
