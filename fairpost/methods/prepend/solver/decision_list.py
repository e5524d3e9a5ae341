"""Prepend (Tosh and Hsu, first algorithm).

    f = the best candidate overall, or the user's one model unless that is beaten beyond luck
    while some (g, h) has excess = loss(f | g) - loss(h | g) - epsilon(g) >= 0 and a positive gain:
        f = "if g then h, else f" for the pair with the largest excess

The best h for a group never changes, so only loss(f | g) is kept up to date, and only from the
cells that a new rule takes over.
"""

from collections.abc import Sequence

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.prepend.solver.groups import EVERYONE
from fairpost.methods.prepend.solver.losses import GroupLosses, SampledRows, divide
from fairpost.methods.prepend.solver.tolerance import Spread, model_stands
from fairpost.tables.arrays import Floats, Ints


@frozen
class RuleList:
    """Rules from the front. The last one holds everyone and names the starting candidate."""

    groups: Ints  # [rules]
    candidates: Ints  # [rules]
    fired: Ints  # [cells] the rule that decides each cell

    def loss(self, sample: SampledRows) -> Floats:
        """The loss on each row: [rows]."""
        return sample.loss[self.candidates[self.fired[sample.cell]], np.arange(len(sample.cell))]

    def cell_loss(self, losses: GroupLosses) -> Floats:
        """The weighted loss of each cell: [cells]."""
        return losses.by_cell.loss[self.candidates[self.fired], np.arange(len(self.fired))]

    def by_rule(self, values: Floats) -> Floats:
        """Sum values [cells] by the rule that decides each cell: [rules]."""
        return np.bincount(self.fired, values, len(self.groups)).astype(float)

    def gains(self, losses: GroupLosses, baseline: int) -> Floats:
        """The fall in mean loss from the `baseline` candidate on each rule's rows: [rules]."""
        gained = losses.by_cell.loss[baseline] - self.cell_loss(losses)
        return divide(self.by_rule(gained), self.by_rule(losses.by_cell.weight))


def prepend(losses: GroupLosses, epsilon: Floats | float, spread: Spread | None = None) -> RuleList:
    """Grow the list until no group is behind its best candidate by `epsilon`.

    Given the starting candidate's `spread`, epsilon is a multiple of the list's luck as it grows.
    """
    cell_loss, weight = losses.by_cell.loss, losses.by_group.weight
    current = cell_loss[losses.start].copy()
    loss = losses.by_group.loss[losses.start].copy()
    added, start = [EVERYONE], losses.start
    fired = np.zeros(len(current), np.intp)
    while (group := _furthest_behind(losses, divide(loss, weight), epsilon, spread)) is not None:
        candidate = int(losses.best[group])
        cells = np.flatnonzero(losses.groups.holds(group))
        change = cell_loss[candidate, cells] - current[cells]
        loss += losses.groups.total(change[None], cells)[0]
        current[cells] = cell_loss[candidate, cells]
        if group == EVERYONE:  # the user's model was kept at the start, and `epsilon` is tighter
            added, start = [], candidate
        fired[cells] = len(added)
        added.append(group)
        spread = spread and spread.after(group, candidate)
    # A rule that later ones have covered entirely decides no one, and goes.
    alive = np.bincount(fired, minlength=len(added)) > 0
    alive[0] = True
    groups = np.array(added)[alive][::-1]
    candidates = np.append(losses.best[groups[:-1]], start)
    return RuleList(groups, candidates, (len(groups) - np.cumsum(alive))[fired])


def adaptive_lists(losses: GroupLosses, constants: Sequence[float]) -> list[RuleList]:
    """One list for each multiple of the luck. None of them touches a model that stands."""
    if model_stands(losses):
        return [prepend(losses, np.inf)] * len(constants)
    spread = Spread.of(losses, losses.sample.loss[losses.start])
    return [prepend(losses, constant, spread) for constant in constants]


def _furthest_behind(
    losses: GroupLosses, loss: Floats, epsilon: Floats | float, spread: Spread | None
) -> int | None:
    """The group with the largest excess, the earliest of equals; None if none has any."""
    gain = loss - losses.least_loss
    excess, rounding = gain - epsilon * (spread.luck() if spread else 1), losses.rounding
    behind = losses.large & (gain > rounding) & (excess >= -rounding)
    if not behind.any():
        return None
    return int(np.argmax(behind & (excess >= excess[behind].max() - rounding)))
