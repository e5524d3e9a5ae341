"""epsilon(g): how far a predictor may stay behind a group's best candidate, since chance could.

With d = loss(predictor) - loss(the group's best candidate), Bernstein's bound on how far chance
can put the best of all pairs of group and candidate ahead is

    luck = sqrt(2 E[d^2] L / n) + b L / 3n,

where L = log(|G||H|) and b is the usual size of d. E[d^2] is d's variance if neither is better.

The rows understate both where a group happens to lack the rare label: a surer probability then
gains a little on every row. So luck is at least (L + 5) / n under log loss, as the likelihood
ratio gives, and half of that under squared loss.
"""

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.prepend.solver.groups import EVERYONE
from fairpost.methods.prepend.solver.losses import GroupLosses, divide
from fairpost.tables.arrays import Floats, Ints

RISK = 0.05  # the chance that the guarantee of `theoretical` fails


def theoretical(losses: GroupLosses, largest_loss: float) -> Floats:
    """The paper's (log(|G||H|) / (gamma n))^(1/3), with a constant.

    Take losses in [0, 1], N rows and L' = log(2|G||H| / RISK). Each rule lowers the overall loss
    by at least (2 gamma L' / N)^(1/3), which bounds the number of rules T. Hoeffding's inequality
    over all lists of T rules puts the true excess within sqrt(2(T + 1)L' / n) of the fitted one,
    and that is at most 2 epsilon(g).
    """
    weight = losses.by_group.weight
    gamma = weight[losses.large].min() / weight[EVERYONE]
    price = (losses.log_pairs + np.log(2 / RISK)) / losses.by_group.size
    return largest_loss * np.cbrt(2 * price / gamma)


@frozen
class Spread:
    """The first two moments of |d| over the sample, for a predictor that changes rule by rule."""

    losses: GroupLosses
    loss: Floats  # [sampled rows] the predictor's
    sums: Floats  # [2, groups] weighted sums of |d| and d^2
    sampled: Floats  # [2, groups] the rows and the weight in the sample

    @classmethod
    def of(cls, losses: GroupLosses, loss: Floats) -> "Spread":
        sample, groups = losses.sample, losses.groups
        sampled = groups.total(np.stack([np.ones_like(loss), sample.weight]), sample.cell)
        sums = _moments(losses, np.arange(len(loss)), loss, None)
        return cls(losses, loss, sums, sampled)

    def after(self, group: int, candidate: int) -> "Spread":
        """The spread once `candidate` decides `group`."""
        sample = self.losses.sample
        inside = np.flatnonzero(self.losses.groups.holds(group)[sample.cell])
        rows = inside[sample.loss[candidate, inside] != self.loss[inside]]
        loss = self.loss.copy()
        loss[rows] = sample.loss[candidate, rows]
        sums = self.sums + _moments(self.losses, rows, loss[rows], self.loss[rows])
        return Spread(self.losses, loss, sums, self.sampled)

    def moments(self) -> tuple[Floats, Floats]:
        """E[d^2] and the usual size of a difference, E[d^2] / E|d| (1 for zero-one): [groups] each.

        A sample can miss the rows on which two candidates differ, so a group that is only partly
        sampled is charged up to one more such row.
        """
        first, second = np.maximum(self.sums, 0)
        rows, weight = self.sampled
        whole = self.losses.by_group
        usual = second.sum() / first.sum() if first.any() else 0.0
        extra = (1 - divide(rows, whole.rows)) * divide(whole.weight, whole.rows)
        first, second = first + extra * usual, second + extra * usual**2
        return divide(second, weight + extra), divide(second, first)

    def luck(self) -> Floats:
        """Bernstein's bound: [groups]."""
        return self.losses.luck(*self.moments())


def model_stands(losses: GroupLosses) -> bool:
    """Whether the user has one model, which no candidate beats beyond luck on any group."""
    if losses.own is None or losses.start != losses.own:
        return False
    luck = losses.refuting(*Spread.of(losses, losses.sample.loss[losses.own]).moments())
    gain = losses.mean_loss[losses.own] - losses.least_loss
    return not (losses.large & (gain > np.maximum(luck, losses.rounding))).any()


def _moments(losses: GroupLosses, rows: Ints, loss: Floats, former: Floats | None) -> Floats:
    """The sums of |d| and d^2 over `rows` with these losses, less those with the former ones."""
    sample = losses.sample
    cell, weight = sample.cell[rows], sample.weight[rows]
    offset = np.append(losses.best, 0) * len(sample.cell)
    sums = np.zeros((2, len(offset)))
    for family in losses.groups.group_of:
        group = family[cell].astype(np.intp)
        rival = sample.loss.take(offset[group] + rows)
        first = np.abs(loss - rival)
        second = first**2
        if former is not None:
            gone = np.abs(former - rival)
            first, second = first - gone, second - gone**2
        np.add.at(sums[0], group, weight * first)
        np.add.at(sums[1], group, weight * second)
    return sums[:, :-1]
