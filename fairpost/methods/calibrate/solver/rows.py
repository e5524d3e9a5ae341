"""The sampled rows as arrays, and their loss.

An outcome is what gets log odds of its own: the positive one of two classes, or each of more.
"""

from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.odds import sigmoid

Tables = dict[tuple[int, ...], Floats]  # by the places of their one or two columns

FOLDS = 5
# From this many rows times outcomes, one fold is held out in place of each in turn.
_PLENTY = 100_000
_TINY = 1e-15


@frozen
class Binned:
    """A column as small numbers. The last stands for an empty number or an unlisted value."""

    codes: Ints  # [rows]
    size: int
    ordered: bool

    def commonest(self, count: int) -> "Binned":
        """A category, whose codes go from common to rare, with all past `count` as one."""
        if self.ordered or self.size <= count + 1:
            return self
        return Binned(np.minimum(self.codes, count), count + 1, False)


@frozen
class OutcomeRows:
    score: Floats  # [outcomes, rows]: the model's log odds, or its points
    is_log_odds: bool
    hit: Mask  # [outcomes, rows]: the label is that outcome
    weight: Floats  # [rows]: they add up to the number of equal rows that would say as much
    fold: Ints  # [rows]
    unit: Ints  # [rows]: rows of one key share a number

    @cached_property
    def splits(self) -> list[tuple[Ints, Ints]]:
        """The rows to fit on and the rows to hold out, for each fold that is used."""
        folds = [fold for fold in range(FOLDS) if 0 < (self.fold == fold).sum() < len(self.fold)]
        used = folds[:1] if self.hit.size >= _PLENTY and len(folds) == FOLDS else folds
        return [(np.flatnonzero(self.fold != f), np.flatnonzero(self.fold == f)) for f in used]

    @cached_property
    def held(self) -> Ints:
        """The held-out rows, split after split."""
        return np.concatenate([np.zeros(0, int), *(held for _, held in self.splits)])

    def held_loss(self, chances: Floats) -> Floats:
        """[held]: the log loss of probabilities [outcomes, held]."""
        hit = self.hit[:, self.held]
        if len(hit) == 1:
            return -np.log(np.where(hit[0], chances[0], 1 - chances[0]).clip(_TINY))
        return -np.log(((chances * hit).sum(axis=0) / chances.sum(axis=0)).clip(_TINY))

    def held_mean(self, values: Floats) -> tuple[float, float]:
        """The mean of values [held], and its standard error with each key as one draw."""
        share = self.weight[self.held] / self.weight[self.held].sum()
        mean = float((share * values).sum())
        by_unit = np.bincount(self.unit[self.held], share * (values - mean))
        return mean, float(np.sqrt(np.square(by_unit).sum()))


def probabilities(log_odds: Floats) -> Floats:
    """[outcomes, rows]"""
    chances = sigmoid(log_odds)
    return chances if len(chances) == 1 else chances / chances.sum(axis=0)


def cut_points(values: Floats, parts: int, least: int) -> Floats:
    """Round numbers that cut the values into about equal parts, of `least` or more each.

    A part runs from one cut to under the next.
    """
    rising = np.sort(values[~np.isnan(values)])
    starts = np.flatnonzero(rising[1:] > rising[:-1]) + 1
    if len(starts) >= parts:
        # The tails get finer parts, and a common value is set apart on both its sides.
        shares = np.concatenate([np.arange(1, parts), [1 / 4, parts - 1 / 4]]) / parts
        after = np.searchsorted(starts, shares * len(rising), side="right")
        common = np.diff(starts, prepend=0, append=len(rising))[after] > len(rising) / parts / 2
        starts = starts[np.union1d(after - 1, after[common]).clip(0, len(starts) - 1)]
    cuts, last = [], 0
    for start in starts.tolist():
        if start - last >= least and len(rising) - start >= least:
            cuts.append(_roundest(rising[start - 1], rising[start]))
            last = start
    return np.array(cuts)


def _roundest(below: np.floating, top: np.floating) -> float:
    """The number with the fewest digits that, in their precision, is past `below` up to `top`."""
    for digits in range(1, 18):
        for near in (top, below / 2 + top / 2):
            if below < type(top)(short := float(f"{near:.{digits}g}")) <= top:
                return short
    return float(top)
