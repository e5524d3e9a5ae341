"""The masses of the keys, and the bounds that follow from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import Rate
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.categories import Categories, group_by

EXACT_ROWS = 1 << 20
_BUCKET, _BUCKETS = " bucket", 1 << 10
# A count sketch's estimate of V has a relative deviation under sqrt(2 / buckets): allow five.
_SKETCH_MARGIN = 1 + 5 * (2 / _BUCKETS) ** 0.5
_CHEBYSHEV = 1 / 0.05


@dataclass(frozen=True)
class Lots:
    """Rows, or sums of rows that share their groups, label and key."""

    axes: Mapping[str, Categories]
    fingerprints: Hashes  # [rows]
    deviation: Floats  # [rows, outcomes]: weight * sqrt(f (1 - f))
    doubt: Floats  # [rows, outcomes]: weight * min(f, 1 - f)

    @classmethod
    def concatenate(cls, parts: Sequence[Lots]) -> Lots:
        axes = {a: Categories.concatenate([part.axes[a] for part in parts]) for a in parts[0].axes}
        columns = zip(*((p.fingerprints, p.deviation, p.doubt) for p in parts), strict=True)
        return cls(axes, *map(np.concatenate, columns))

    def keys(self) -> Categories:
        distinct, codes = np.unique(self.fingerprints, return_inverse=True)
        return Categories.numbered(codes, len(distinct))

    def summed(self) -> Lots:
        lot, rows = group_by([*self.axes.values(), self.keys()], len(self.fingerprints))
        axes = {name: axis[rows] for name, axis in self.axes.items()}
        deviation, doubt = (_sums(lot, x, len(rows)) for x in (self.deviation, self.doubt))
        return Lots(axes, self.fingerprints[rows], deviation, doubt)


@dataclass(frozen=True)
class Masses:
    lots: Sequence[Lots]  # batch by batch, and none past EXACT_ROWS
    sketch: Tally  # the deviations, with a sign and a bucket from each fingerprint
    few: bool  # whether the keys are clusters, so that summing their rows pays

    @classmethod
    def of(
        cls,
        axes: Mapping[str, Categories],
        fingerprints: Hashes,
        chances: Floats,
        doubt: Floats,
        weights: Floats | None,
        few: bool,
    ) -> Masses:
        """`chances` and their `doubt`, min(f, 1 - f), are [rows, outcomes]."""
        deviation = 1 - chances
        deviation *= chances
        np.sqrt(deviation, out=deviation)
        if weights is not None:
            deviation, doubt = deviation * weights[:, None], doubt * weights[:, None]
        bucket = Categories.numbered(fingerprints.astype(np.int16) & (_BUCKETS - 1), _BUCKETS)
        signed = np.copysign(deviation, fingerprints.view(np.float64)[:, None])
        sketch = Tally.of({**axes, _BUCKET: bucket}, len(chances), sums={"signed": signed})
        lots = Lots(axes, fingerprints, deviation, doubt)
        return cls([lots.summed() if few else lots], sketch, few)

    def __len__(self) -> int:
        return len(self.sketch) + _rows(self.lots)

    @classmethod
    def merge(cls, parts: Sequence[Masses]) -> Masses:
        few, whole = parts[0].few, all(part.lots for part in parts)
        lots = [each for part in parts for each in part.lots] if whole else []
        if few and lots:
            lots = [Lots.concatenate(lots).summed()]
        exact = lots if _rows(lots) <= EXACT_ROWS else []
        return cls(exact, Tally.merge([part.sketch for part in parts]), few)


class Bounds:
    """For rates whose denominators depend on the groups and the label alone."""

    def __init__(self, masses: Masses, tallied: LabelledTally) -> None:
        self._tally = tallied.tally
        self._lots = Lots.concatenate(masses.lots) if masses.lots else None
        if lots := self._lots:
            keys, axes, self._deviation = lots.keys(), lots.axes, lots.deviation
        else:
            axes, self._deviation = masses.sketch.axes, masses.sketch.sums["signed"]
            keys = axes[_BUCKET]
        self._keys = keys if len(keys.levels) < len(keys.codes) else None
        self._twins = tallied.tally.twins(axes)

    @property
    def exact(self) -> bool:
        return self._lots is not None

    def of(self, rate: Rate, outcome: int, doubt: Floats) -> tuple[Floats, Floats]:
        """[parts] each: the lower bound, and the lottery's 95% bound. `doubt` is per entry."""
        scope, tally = rate.scope, self._tally
        part = np.where(rate.denominator, scope.part, -1)[self._twins] + 1
        deviation = self._deviation[:, outcome]
        heaviest = self._lots.doubt[:, outcome] if self._lots else None
        if self._keys:
            parts = Categories.numbered(part, len(scope) + 1)
            lot, rows = group_by([parts, self._keys], len(part))
            part, deviation = part[rows], np.bincount(lot, deviation) * 1.0
            heaviest = None if heaviest is None else np.bincount(lot, heaviest) * 1.0
        variance = np.bincount(part, deviation * deviation, len(scope) + 1)[1:]
        with np.errstate(invalid="ignore", divide="ignore"):
            if heaviest is None:
                # The largest mass is at least the average one.
                rows_in = scope.total(tally.rows * rate.denominator)
                lower, variance = (
                    scope.total(doubt * rate.denominator) / rows_in,
                    variance * _SKETCH_MARGIN,
                )
            else:
                lower = np.zeros(len(scope) + 1)
                np.maximum.at(lower, part, heaviest)
                lower = lower[1:]
            mass = scope.total(tally.mass * rate.denominator)
            return lower / mass, np.minimum(np.sqrt(_CHEBYSHEV * variance) / mass, 1)


def _rows(lots: Sequence[Lots]) -> int:
    return sum(len(each.fingerprints) for each in lots)


def _sums(lot: Ints, values: Floats, size: int) -> Floats:
    return np.stack([np.bincount(lot, column, size) for column in values.T], axis=1) * 1.0
