"""What each threshold would decide, were a cell's rows spread smoothly along the score.

The best thresholds for a sample sit where its labels happen to fall well, so that their figures
flatter. A smooth model of the rows has no such luck to find. A profile is a stratum less its label:

    logit P(label | profile, u) = curve(u) + a curve of its own, shrunk toward 0
    logit P(profile | cell, u)  = a curve of its own

where u is the normal score of the row's rank, and curves are linear between knots with a penalty on
their bends. The more rows there are, the more knots, and the less the penalties matter.
"""

from statistics import NormalDist

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.cells import RankedCell
from fairpost.methods.constrain.solver.strata import Ladder, Strata
from fairpost.tables.arrays import Floats, Ints

KNOTS = (9, 41)  # the cube root of the rows, between these
STEPS_PER_KNOT = 6  # of the grid on which the curves are fitted
# Prior deviations of a curve, in log odds: its level, its slope, and its slope's drift over a unit.
SHARED = (10.0, 5.0, 1.0)
OWN = (0.35, 0.15, 0.1)
MEMBERSHIP = (10.0, 1.0, 0.3)
NEWTON_STEPS, LONGEST_STEP, SETTLED = 40, 3.0, 1e-3
_CURVES_AT_ONCE = 200
_LEVELS = (1 - np.cos(np.linspace(0, np.pi, 202)[1:-1])) / 2
_NORMAL = np.array([NormalDist().inv_cdf(level) for level in _LEVELS])


@frozen
class Profiles:
    profile: Ints  # [strata] shared by the two strata that differ only in their label
    label: Ints  # [strata] 0, 1, or 2 for none
    cell: Ints  # [strata]
    kind: Ints  # [strata] shared by the strata that the expressions can tell apart only by label

    def stand_ins(self) -> Ints:
        """[strata] for one whose profile has no rows of the other label, a stratum that has some.

        A small cell that shows no positives will still meet some. The rest have -1.
        """
        of_kind = np.full((self.kind.max() + 1, 3), -1)
        of_kind[self.kind, self.label] = np.arange(len(self.kind))
        alone = (np.bincount(self.profile)[self.profile] == 1) & (self.label < 2)
        return np.where(alone, of_kind[self.kind, 1 - self.label], -1)


class SmoothRows:
    def __init__(
        self, profiles: Profiles, stratum: Ints, score_bin: Ints, mass: Floats, strata: Strata
    ) -> None:
        """From a tally's entries. `strata` say how much mass is worth one row as evidence."""
        squares = strata.mass**2 / strata.rows
        self._profiles, rows = profiles, mass * strata.mass.sum() / squares.sum()
        size = np.bincount(profiles.profile, squares) / np.bincount(profiles.profile, strata.mass)
        worth = (squares.sum() / strata.mass.sum() / size)[:, None]  # of each profile's rows
        self._mass, self._stand_in = mass, profiles.stand_ins()
        self._whole = np.bincount(stratum, mass, len(profiles.cell))
        by_bin = np.bincount(score_bin, rows)
        u = np.interp((by_bin.cumsum() - by_bin / 2) / by_bin.sum(), _LEVELS, _NORMAL)
        count = int(np.clip(np.cbrt(rows.sum()), *KNOTS))
        self._knots = np.linspace(u.min() - 0.01, u.max() + 0.01, count)
        self._place = np.interp(u, self._knots, np.arange(count))  # [bins]
        step = (self._place * STEPS_PER_KNOT).astype(np.intp)[score_bin]
        steps = count * STEPS_PER_KNOT
        places = np.bincount(step, rows * self._place[score_bin], steps)
        middle = places / np.bincount(step, rows, steps).clip(1e-300)
        self._hats = (1 - np.abs(middle[:, None] - np.arange(count))).clip(0)  # [steps, knots]
        flat = np.bincount(stratum * steps + step, rows, len(strata) * steps)
        counts = flat.reshape(-1, steps).astype(np.float64)

        everyone = _summed(counts, profiles.profile)
        positive, labelled = (
            _summed(counts * kept[:, None], profiles.profile)
            for kept in (profiles.label == 1, profiles.label < 2)
        )
        shared = self._curves(positive.sum(axis=0)[None], labelled.sum(axis=0)[None], SHARED)
        self._label = shared + self._curves(
            worth * positive, worth * labelled, OWN, shared @ self._hats.T
        )
        cell = np.zeros(len(everyone), np.intp)
        cell[profiles.profile] = profiles.cell
        self._membership = np.zeros_like(self._label)
        if (rivals := np.bincount(cell)[cell] > 1).any():
            own, trials = worth * everyone, worth * _summed(everyone, cell)[cell]
            self._membership[rivals] = self._curves(own[rivals], trials[rivals], MEMBERSHIP)

    def ladder(self, cell: RankedCell) -> Ladder:
        """The cell's rungs, with the mass of each score bin shared out smoothly among strata."""
        profiles, stand_in = self._profiles, self._stand_in[cell.strata]
        real = np.append(cell.strata, cell.strata[stand_in >= 0])  # whose profile each part has
        hosts = np.append(cell.strata, stand_in[stand_in >= 0])
        own, profile = np.unique(profiles.profile[real], return_inverse=True)
        place = self._place[cell.bins]
        positive = _chances(self._label[own], place)[profile]
        parts = np.where((profiles.label[hosts] == 1)[:, None], positive, 1 - positive)
        parts[np.bincount(profile)[profile] == 1] = 1.0
        if len(own) > 1:
            parts *= _chances(self._membership[own], place)[profile]
        parts *= np.bincount(cell.rank, self._mass[cell.entries], len(place)) / parts.sum(axis=0)
        slots = np.array(list(dict.fromkeys(hosts.tolist())))
        by_slot = parts.T @ (hosts[:, None] == slots) if len(slots) < len(hosts) else parts.T
        shares = np.vstack([np.zeros(len(slots)), by_slot.cumsum(axis=0)])
        whole = self._whole[slots]
        return Ladder(slots, shares / np.where(whole > 0, whole, np.inf), np.zeros(len(shares)))

    def _curves(
        self,
        successes: Floats,
        trials: Floats,
        prior: tuple[float, float, float],
        offset: Floats | float = 0.0,
    ) -> Floats:
        """[curves, knots] penalized logistic regressions, of counts [curves, steps]."""
        if len(trials) > _CURVES_AT_ONCE:
            halves = zip(np.array_split(successes, 2), np.array_split(trials, 2), strict=True)
            return np.vstack([self._curves(*half, prior, offset) for half in halves])
        hats, count = self._hats, len(self._knots)
        penalty = _penalty(self._knots, *prior)
        products = (hats[:, :, None] * hats[:, None, :]).reshape(len(hats), -1)
        near = np.flatnonzero(products.any(axis=0))  # only neighbouring knots share steps
        products, curves = products[:, near], np.zeros((len(trials), count))
        bend = np.tile(penalty.ravel(), (len(trials), 1))
        for _ in range(NEWTON_STEPS):
            chance = _expit(offset + curves @ hats.T)
            slope = (successes - trials * chance) @ hats - curves @ penalty
            bend[:, near] = penalty.ravel()[near] + (trials * chance * (1 - chance)) @ products
            change = np.linalg.solve(bend.reshape(-1, count, count), slope[:, :, None])[:, :, 0]
            longest = np.abs(change).max(axis=1, keepdims=True)
            curves += change / np.maximum(longest / LONGEST_STEP, 1)
            if longest.max() < SETTLED:
                break
        return curves


def _penalty(knots: Floats, level: float, slope: float, bend: float) -> Floats:
    """[knots, knots] the precision of a curve whose level and slope are those at u = 0."""
    width, unit = knots[1] - knots[0], np.eye(len(knots))
    middle = min(int(np.abs(knots).argmin()), len(knots) - 2)
    terms = np.vstack(
        [
            unit[middle] / level,
            (unit[middle + 1] - unit[middle]) / (slope * width),
            np.diff(unit, 2, axis=0) / (bend * width**1.5),
        ]
    )
    return np.asarray(terms.T @ terms)


def _chances(curves: Floats, place: Floats) -> Floats:
    """[curves, places] at places between the knots."""
    knots = np.arange(curves.shape[1])
    return _expit(np.array([np.interp(place, knots, curve) for curve in curves]))


def _expit(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def _summed(counts: Floats, group: Ints) -> Floats:
    """[groups, steps]. No group is empty."""
    order = np.argsort(group, kind="stable")
    return np.add.reduceat(counts[order], np.flatnonzero(np.diff(group[order], prepend=-1)))
