"""Hidden stratification: how far each group is behind its best candidate, before and after."""

from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.prepend.solver.losses import GroupLosses, divide
from fairpost.methods.prepend.solver.tolerance import Spread
from fairpost.methods.prepend.solver.validation import HeldOutLosses
from fairpost.metrics.levels import standard_errors
from fairpost.metrics.verdicts import Figure
from fairpost.tables.arrays import Floats


@frozen
class Excess:
    """A predictor's loss above each group's best candidate's, on the fitted rows: [groups] each."""

    value: Floats
    margin: Floats  # of one group's interval
    luck: Floats  # what chance can give the most extreme of all the groups and candidates

    @classmethod
    def of(
        cls, losses: GroupLosses, cell_loss: Floats, sample_loss: Floats, level: float
    ) -> "Excess":
        """The predictor's losses are given as sums [cells], and on each sampled row [rows]."""
        group_loss = losses.groups.total(cell_loss[None])[0]
        value = divide(group_loss, losses.by_group.weight) - losses.least_loss
        value[np.abs(value) <= losses.rounding] = 0
        spread = Spread.of(losses, sample_loss)
        squares, usual = spread.moments()
        margin = _margin(squares - value**2, usual, losses.by_group.size, level)
        return cls(value, margin, spread.luck())

    def figure(self, group: int) -> Figure:
        return _figure(self.value[group], self.margin[group])

    @cached_property
    def surest_first(self) -> list[int]:
        """The groups that are behind: by how far they pass luck, or else how near they come."""
        surely = np.maximum(self.value - self.luck, 0)
        order = np.lexsort((-divide(self.value, self.luck), -surely))
        return order[self.value[order] > 0].tolist()


def held_out_excess(
    losses: GroupLosses, held: HeldOutLosses, group: int, level: float
) -> list[Figure]:
    """Before and after, against the candidate that the group preferred without each row's fold."""
    sample = losses.sample
    rows = np.flatnonzero(losses.groups.holds(group)[sample.cell])
    rival = sample.loss[held.best[held.fold[rows], group], rows]
    return [
        mean_figure(loss[rows] - rival, sample.weight[rows], level)
        for loss in (held.before, held.loss[0])
    ]


def mean_figure(values: Floats, weight: Floats, level: float) -> Figure:
    if len(values) < 2:
        return Figure(None, reason="under two of a group's rows were held out")
    mean, squares, size = (
        np.average(x, weights=weight) for x in (values, values**2, np.abs(values))
    )
    usual, rows = divide(np.array(squares), np.array(size)), weight.sum() ** 2 / (weight**2).sum()
    return _figure(float(mean), float(_margin(np.array(squares - mean**2), usual, rows, level)))


def _margin(variance: Floats, usual: Floats, rows: Floats, level: float) -> Floats:
    """A normal interval with one more difference each way, as Agresti and Min do for pairs."""
    return standard_errors(level) * np.sqrt((np.maximum(variance, 0) + 2 * usual**2 / rows) / rows)


def _figure(value: float, margin: float) -> Figure:
    return Figure(float(value), float(value - margin), float(value + margin))
