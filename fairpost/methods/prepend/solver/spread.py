"""How widely d = loss(predictor) - loss(the group's best candidate) spreads within each group."""

from dataclasses import dataclass

import numpy as np

from fairpost.methods.prepend.solver.contest import Contest, divide
from fairpost.tables.arrays import Floats, Ints


@dataclass(frozen=True)
class Spread:
    """The first two moments of |d| over the sample, for a predictor that changes rule by rule."""

    contest: Contest
    loss: Floats  # [sampled rows] the predictor's
    sums: Floats  # [2, groups] weighted sums of |d| and d^2
    sampled: Floats  # [2, groups] the rows and the weight in the sample

    @classmethod
    def of(cls, contest: Contest, loss: Floats) -> "Spread":
        sample, groups = contest.sample, contest.groups
        sampled = groups.total(np.stack([np.ones_like(loss), sample.weight]), sample.cell)
        sums = _moments(contest, np.arange(len(loss)), loss, None)
        return cls(contest, loss, sums, sampled)

    def after(self, group: int, candidate: int) -> "Spread":
        """The spread once `candidate` decides `group`."""
        sample = self.contest.sample
        inside = np.flatnonzero(self.contest.groups.holds(group)[sample.cell])
        rows = inside[sample.loss[candidate, inside] != self.loss[inside]]
        loss = self.loss.copy()
        loss[rows] = sample.loss[candidate, rows]
        sums = self.sums + _moments(self.contest, rows, loss[rows], self.loss[rows])
        return Spread(self.contest, loss, sums, self.sampled)

    def moments(self) -> tuple[Floats, Floats]:
        """E[d^2] and the usual size of a difference, E[d^2] / E|d| (1 for zero-one): [groups] each.

        A sample can miss the rows on which two candidates differ, so a group that is only partly
        sampled is charged up to one more such row.
        """
        first, second = np.maximum(self.sums, 0)
        rows, weight = self.sampled
        whole = self.contest.by_group
        usual = second.sum() / first.sum() if first.any() else 0.0
        extra = (1 - divide(rows, whole.rows)) * divide(whole.weight, whole.rows)
        first, second = first + extra * usual, second + extra * usual**2
        return divide(second, weight + extra), divide(second, first)


def _moments(contest: Contest, rows: Ints, loss: Floats, former: Floats | None) -> Floats:
    """The sums of |d| and d^2 over `rows` with these losses, less those with the former ones."""
    sample = contest.sample
    cell, weight = sample.cell[rows], sample.weight[rows]
    offset = np.append(contest.best, 0) * len(sample.cell)
    sums = np.zeros((2, len(offset)))
    for member in contest.groups.member:
        group = member[cell].astype(np.intp)
        rival = sample.loss.take(offset[group] + rows)
        first = np.abs(loss - rival)
        second = first**2
        if former is not None:
            gone = np.abs(former - rival)
            first, second = first - gone, second - gone**2
        np.add.at(sums[0], group, weight * first)
        np.add.at(sums[1], group, weight * second)
    return sums[:, :-1]
