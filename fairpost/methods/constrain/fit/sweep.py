"""The same fit with the first requirement at each limit of --sweep."""

from fairpost.frozen import frozen
from fairpost.methods.constrain.fit.goal import Goal, direction, fixed_limit
from fairpost.methods.constrain.solver.family import Optimum
from fairpost.methods.constrain.solver.new_rows import held_out_share
from fairpost.tables.arrays import Floats


@frozen
class SweepPoint:
    limit: float
    fitted: Floats | None = None  # [strata] the policy's share, if there is a policy
    held_out: Floats | None = None


def sweep(goal: Goal, optimum: Optimum, limit: float) -> SweepPoint:
    slack = direction(goal.stated[0]) * (limit - (fixed_limit(goal.stated[0]) or 0))
    other = Optimum.of(optimum.family, optimum.problem.loosened(0, slack), lottery=optimum.lottery)
    if not other.chosen.feasible:
        return SweepPoint(limit)
    return SweepPoint(limit, other.chosen.share, held_out_share(other))
