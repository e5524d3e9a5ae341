"""A few quantiles of the fitted scores, to notice drift and a change of scale."""

from __future__ import annotations

import msgspec
import numpy as np

from fairpost.policies.rules import Chance, ensure
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.features import MIN_ROWS

_SHARES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_SOME_ROWS, _MANY_ROWS = 20, 500


def histogram(scores: Floats) -> Ints:
    """Counts by the top half of each score's float32: steps under 1%, on any scale."""
    with np.errstate(over="ignore"):
        bits = scores.astype(np.float32).view(np.uint32)
    return np.bincount(bits >> 16, minlength=1 << 16)


def _distribution(counts: Ints) -> tuple[Floats, Floats]:
    """The scores, rounded toward 0, that occur, and the share of rows at or below each."""
    bins = np.flatnonzero(counts)
    scores = (bins.astype(np.uint32) << 16).view(np.float32).astype(np.float64).clip(-3e38, 3e38)
    order = np.argsort(scores, kind="stable")
    return scores[order], np.cumsum(counts[bins[order]]) / counts.sum()


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Ten or more fitted rows lie between any two of its scores, and beyond each end."""

    scores: tuple[float, ...]  # rising; none for a fit on very few rows
    shares: tuple[Chance, ...]  # of the fitted rows at or below each
    is_probability: bool  # the fitted scores varied, and all lay from 0 to 1

    def __post_init__(self) -> None:
        ensure(len(self.scores) == len(self.shares), "it needs one share for each score")

    @classmethod
    def of(cls, counts: Ints) -> Profile:
        scores, shares = _distribution(counts)
        below, rows = np.rint(shares * counts.sum()), counts.sum()
        # The highest score may be named where ten rows share it.
        above = np.append(rows - below[:-1], np.diff(below, prepend=0)[-1])
        allowed = np.flatnonzero((below >= MIN_ROWS) & (above >= MIN_ROWS))
        chosen: list[int] = []
        if len(allowed):
            wanted = np.searchsorted(shares, [0, *_SHARES, 1]).clip(allowed[0], allowed[-1])
            for place in wanted[::-1].tolist():
                if not chosen or below[chosen[0]] - below[place] >= MIN_ROWS:
                    chosen.insert(0, place)
        return cls(
            tuple(scores[chosen].tolist()),
            tuple(shares[chosen].round(6).tolist()),
            bool(0 <= scores[0] < scores[-1] <= 1),
        )

    def shares_in(self, counts: Ints) -> Floats:
        """The new rows' share at or below each of the fitted quantiles."""
        scores, shares = _distribution(counts)
        return np.append(0, shares)[np.searchsorted(scores, self.scores, side="right")]

    def other_scale(self, counts: Ints) -> str | None:
        """The two ranges in words, if the new scores are plainly not on the fitted scale.

        A few rows picked for their scores, such as those near a threshold, must not count.
        """
        if not counts.any() or len(self.scores) < 2:
            return None
        scores, shares = _distribution(counts)
        low, high, rows = self.scores[0], self.scores[-1], int(counts.sum())
        least, median, most = scores[0], scores[np.searchsorted(shares, 0.5)], scores[-1]
        reach, beyond = self._reach(), max(low - median, median - high)
        gap = max(low - most, least - high)
        if rows < _SOME_ROWS:
            apart = beyond > 3 * reach
        else:
            apart = beyond > reach or gap > reach / 2 or 0 <= least <= most < low / 10
        if apart or (rows >= _MANY_ROWS and gap > 0) or self._fractions(least, most, rows):
            return (
                f"the scores run from about {least:.3g} to {most:.3g}, and the policy was fitted "
                f"on scores that mostly ran from {low:.3g} to {high:.3g}"
            )
        return None

    def _reach(self) -> float:
        """How far past its ends the fitted population may go: further for a long or unseen tail."""
        low, high = self.scores[0], self.scores[-1]
        first, third = np.interp([0.25, 0.75], self.shares, self.scores)
        # The range of a normal sample is about four times that of its middle half.
        tail = (high - low) / (4 * (third - first)) if third > first else 1.0
        covered = max(2 * self.shares[-1] - 1, 0.25)
        return float((high - low) * np.clip(tail, 1, 10) / covered**4)

    def _fractions(self, least: float, most: float, rows: int) -> bool:
        """Whether these are probabilities, and the fitted scores were points or log odds."""
        low, high = self.scores[0], self.scores[-1]
        at_0, at_1 = np.interp([0, 1], self.scores, self.shares, left=0)
        if not (0 <= least < 1 and 0 < most <= 1 and (high > 1.5 or low < -0.5)):
            return False
        if at_1 - at_0 >= 0.5:
            return False
        # Rows near a threshold keep to a narrow band. Probabilities spread out towards 0.
        if low >= 0:
            return rows >= _MANY_ROWS or low > 10 or (rows >= _SOME_ROWS and least < most / 3)
        return rows >= _MANY_ROWS or (rows >= 5 * _SOME_ROWS and most - least > 0.5)
