"""What the bounds need from the rows: each row's outcomes, and the masses of the keys."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.tally import Tally
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.categories import Categories, group_by

EXACT_ROWS = 1 << 20
BOUNDED_CLASSES = 20  # past this many, only accuracy has bounds
BUCKET, BUCKETS = " bucket", 1 << 10
CHANCE, DOUBT, ROUNDING, SIGNED = "chance", "doubt", "rounding", "signed"  # sums of the tallies
_SIGN_BIT = np.uint64(1 << 63)


@frozen
class Outcomes:
    """The events whose chances f the bounded rates average.

    Of two classes there is one: the positive class. Of more: being right, and then each class.
    """

    chances: Floats  # [rows, classes]; of two classes, only the positive one's
    doubt: Floats  # [rows, outcomes]: min(f, 1 - f)
    variance: Floats  # [rows, outcomes]: f (1 - f)
    rounding: Floats | None  # [rows, outcomes]: the threshold's error, where it is not the doubt

    @classmethod
    def of(cls, chances: Floats, labels: Ints) -> Outcomes:
        """`chances` are [rows] for the positive one of two classes, else [classes, rows]."""
        if chances.ndim == 1:
            chances, f, rounding = chances[None], chances[:, None], None
        else:
            chances, classes = chances / chances.sum(axis=0), len(chances)
            likeliest = chances.argmax(axis=0) == np.arange(classes)[:, None]
            label = np.minimum(labels, classes - 1), np.arange(len(labels))
            bounded = classes if classes <= BOUNDED_CLASSES else 0
            f, rounded = (np.vstack([x[label], x[:bounded]]).T for x in (chances, likeliest))
            rounding = np.abs(rounded - f)
        rest = 1 - f
        return cls(chances.T, np.minimum(f, rest), np.multiply(f, rest, out=rest), rounding)

    def sums(self) -> dict[str, Floats]:
        rounding = {} if self.rounding is None else {ROUNDING: self.rounding}
        return {CHANCE: self.chances, DOUBT: self.doubt, **rounding}


@frozen
class Lots:
    """Rows, or sums of rows that share their groups, label and key."""

    axes: Mapping[str, Categories]
    keys: Hashes  # [lots]
    deviation: Floats  # [lots, outcomes]: weight * sqrt(f (1 - f)), with the key's sign
    doubt: Floats  # [lots, outcomes]: weight * min(f, 1 - f)

    @classmethod
    def concatenate(cls, parts: Sequence[Lots]) -> Lots:
        axes = {a: Categories.concatenate([part.axes[a] for part in parts]) for a in parts[0].axes}
        columns = zip(*((part.keys, part.deviation, part.doubt) for part in parts), strict=True)
        return cls(axes, *map(np.concatenate, columns))

    def numbered_keys(self) -> Categories:
        distinct, codes = np.unique(self.keys, return_inverse=True)
        return Categories.numbered(codes, len(distinct))

    def summed(self) -> Lots:
        lot, rows = group_by([*self.axes.values(), self.numbered_keys()], len(self.keys))
        axes = {name: axis[rows] for name, axis in self.axes.items()}
        return Lots(axes, self.keys[rows], _sums(lot, self.deviation), _sums(lot, self.doubt))

    def condensed(self) -> Lots:
        """Lots with the same bounds: if no key repeats, just one for each label and groups."""
        rising = np.sort(self.keys)
        if (rising[1:] == rising[:-1]).any():
            return self
        lot, rows = group_by(list(self.axes.values()), len(self.keys))
        heaviest = np.zeros((len(rows), self.doubt.shape[1]))
        for largest, column in zip(heaviest.T, self.doubt.T, strict=True):
            np.maximum.at(largest, lot, column)
        axes = {name: axis[rows] for name, axis in self.axes.items()}
        return Lots(axes, self.keys[rows], np.sqrt(_sums(lot, self.deviation**2)), heaviest)


@frozen
class KeyMasses:
    lots: Sequence[Lots]  # batch by batch, and none past EXACT_ROWS
    sketch: Tally  # a count sketch: the signed deviations, by a bucket of the key
    clustered: bool  # so the keys are few, and summing their rows pays

    @classmethod
    def of(
        cls,
        axes: Mapping[str, Categories],
        keys: Hashes,
        outcomes: Outcomes,
        weights: Floats | None,
        clustered: bool,
    ) -> KeyMasses:
        deviation, doubt = np.sqrt(outcomes.variance, dtype=np.float64), outcomes.doubt
        if weights is not None:
            deviation, doubt = deviation * weights[:, None], doubt * weights[:, None]
        # This is `copysign` in place, which is faster.
        deviation.view(np.uint64)[...] |= (keys & _SIGN_BIT)[:, None]
        bucket = Categories.numbered(keys.astype(np.int16) & (BUCKETS - 1), BUCKETS)
        sketch = Tally.of({**axes, BUCKET: bucket}, len(keys), sums={SIGNED: deviation})
        lots = Lots(axes, keys, deviation, doubt)
        return cls([lots.summed() if clustered else lots], sketch, clustered)

    def __len__(self) -> int:
        return len(self.sketch) + _count(self.lots)

    @classmethod
    def merge(cls, parts: Sequence[KeyMasses]) -> KeyMasses:
        clustered, whole = parts[0].clustered, all(part.lots for part in parts)
        lots = [each for part in parts for each in part.lots] if whole else []
        if clustered and lots:
            lots = [Lots.concatenate(lots).summed()]
        exact = lots if _count(lots) <= EXACT_ROWS else []
        return cls(exact, Tally.merge([part.sketch for part in parts]), clustered)


def _count(lots: Sequence[Lots]) -> int:
    return sum(len(each.keys) for each in lots)


def _sums(lot: Ints, values: Floats) -> Floats:
    return np.stack([np.bincount(lot, column) for column in values.T], axis=1, dtype=float)
