"""Prepend (Tosh and Hsu, first algorithm).

    f = the best candidate overall
    while some (g, h) has excess = loss(f | g) - loss(h | g) - epsilon(g) >= 0 and a positive gain:
        f = "if g then h, else f" for the pair with the largest excess

The best h for a group never changes, so only loss(f | g) is kept up to date, and only from the
cells that a new rule takes over.
"""

from dataclasses import dataclass

import numpy as np

from fairpost.methods.prepend.solver.contest import Contest, Rows, divide
from fairpost.methods.prepend.solver.groups import EVERYONE
from fairpost.methods.prepend.solver.tolerance import Tolerance
from fairpost.tables.arrays import Floats, Ints


@dataclass(frozen=True)
class Ranking:
    """Rules from the front. The last one holds everyone and names the starting candidate."""

    groups: Ints  # [rules]
    candidates: Ints  # [rules]
    fired: Ints  # [cells] the rule that decides each cell

    def loss(self, sample: Rows) -> Floats:
        """The loss on each row: [rows]."""
        return sample.loss[self.candidates[self.fired[sample.cell]], np.arange(len(sample.cell))]

    def cell_loss(self, contest: Contest) -> Floats:
        """The weighted loss of each cell: [cells]."""
        return contest.by_cell.loss[self.candidates[self.fired], np.arange(len(self.fired))]


def prepend(contest: Contest, tolerance: Tolerance) -> Ranking:
    """Grow the list until no group is behind its best candidate by its tolerance."""
    cell_loss, weight = contest.by_cell.loss, contest.by_group.weight
    current = cell_loss[contest.start].copy()
    loss = contest.by_group.loss[contest.start].copy()
    added = [EVERYONE]
    fired = np.zeros(len(current), np.intp)
    while (group := _furthest_behind(contest, divide(loss, weight), tolerance)) is not None:
        candidate = int(contest.best[group])
        cells = np.flatnonzero(contest.groups.holds(group))
        change = cell_loss[candidate, cells] - current[cells]
        loss += contest.groups.total(change[None], cells)[0]
        current[cells] = cell_loss[candidate, cells]
        fired[cells] = len(added)
        added.append(group)
        tolerance = tolerance.after(group, candidate)
    # A rule that later ones have covered entirely decides no one, and goes.
    alive = np.bincount(fired, minlength=len(added)) > 0
    alive[0] = True
    groups = np.array(added)[alive][::-1]
    return Ranking(groups, contest.best[groups], (len(groups) - np.cumsum(alive))[fired])


def _furthest_behind(contest: Contest, loss: Floats, tolerance: Tolerance) -> int | None:
    """The group with the largest excess, the earliest of equals; None if none has any."""
    gain = loss - contest.least_loss
    excess, rounding = gain - tolerance.epsilon, contest.rounding
    behind = contest.large & (gain > rounding) & (excess >= -rounding)
    if not behind.any():
        return None
    return int(np.argmax(behind & (excess >= excess[behind].max() - rounding)))
