"""A tally's sums kept apart for random sets of people, so that intervals can vary people, not rows.

Each person is hashed into one of a fixed number of buckets. Buckets are independent whatever the
rows of one person share, so the spread of any sum over them gives its variance (the method of
random groups). Memory is bounded: the more entries there are, the fewer buckets.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.membership import Scope
from fairpost.tables.arrays import Floats, Hashes, Ints

MASS = ""  # the name of the sum of the weights
_MOST, _FEWEST, _CELLS = 1 << 10, 1 << 4, 1 << 19
_WATCHED = 1 << 15
_SURPRISE = 18  # an entry looks uneven by chance with a probability under e to the minus this


def bucket_count(entries: int) -> int:
    """A power of two that never rises with the entries, so that any order of merging agrees."""
    return min(max(_CELLS >> max(entries - 1, 0).bit_length(), _FEWEST), _MOST)


@frozen
class Watched:
    """The hash of each row of some people: of all in a small file, else of a bounded share."""

    hashes: Hashes
    rows: int  # of everyone

    @classmethod
    def of(cls, people: Hashes, rows: int) -> Watched:
        if halvings := (max(rows - 1, 0) // _WATCHED).bit_length():
            people = people.compress(people < np.uint64(1 << (62 - halvings)))
        if len(people) > 4 * _WATCHED:  # only repeats make so many, and two rows of each show them
            people, counts = np.unique(people, return_counts=True)
            people = people.repeat(counts.clip(max=2))
        return cls(people, rows)


@frozen
class Buckets:
    sums: Mapping[str, Floats]  # [entries, buckets]: MASS, and any other sums by their name
    watched: Watched

    @classmethod
    def of(
        cls, entry: Ints, entries: int, people: Hashes, sums: Mapping[str, Floats | None]
    ) -> Buckets:
        """From each row's entry, person and summands [rows]; None counts the rows."""
        count = bucket_count(entries)
        slots = (people & np.uint64(count - 1)).view(np.int64)
        slots += entry * count
        return cls(
            {name: _sum(slots, values, entries, count) for name, values in sums.items()},
            Watched.of(people, len(people)),
        )

    @classmethod
    def merged(cls, parts: Sequence[Buckets], entry: Ints, entries: int) -> Buckets:
        """Sums the entries of one part after another into new ones, which `entry` names."""
        count = min(bucket_count(entries), *(part.count for part in parts))
        sums = {name: np.zeros((entries, count)) for name in parts[0].sums}
        ends = np.cumsum([len(part.mass) for part in parts])
        for part, own in zip(parts, np.split(entry, ends[:-1]), strict=True):
            for name, values in part.at_most(count).sums.items():
                _add_rows(sums[name], own, values)
        hashes = np.concatenate([part.watched.hashes for part in parts])
        return cls(sums, Watched.of(hashes, sum(part.watched.rows for part in parts)))

    @property
    def mass(self) -> Floats:
        return self.sums[MASS]

    @property
    def count(self) -> int:
        return self.mass.shape[1]

    def at_most(self, count: int) -> Buckets:
        """Merges buckets, as if there had been only so many."""
        if count >= self.count:
            return self
        shape = (len(self.mass), self.count // count, count)
        return replace(self, sums={n: x.reshape(shape).sum(axis=1) for n, x in self.sums.items()})

    def regrouped(self, entry: Ints, entries: int) -> Buckets:
        """Sums the entries into new ones, which `entry` names."""
        return Buckets.merged([self], entry, entries)

    def has_repeats(self, squares: Floats) -> bool:
        """Whether anyone has several rows, given each entry's sum of squared weights.

        That is known exactly in a small file. In a large one it shows among the watched people or,
        if a few others have enough rows to matter, in an entry that is spread too unevenly.
        """
        if (np.diff(np.sort(self.watched.hashes)) == 0).any():
            return True
        if self.watched.rows <= _WATCHED:
            return False
        row = squares / np.maximum(self.mass.sum(axis=1), 1e-300)
        # Laurent and Massart's bound on a chi-square, whose tail is long where buckets are few.
        excess = _SURPRISE / (self.count - 1)
        chance = 2 * (excess**0.5 + excess) * squares + 12 * row * row
        return bool((variance(self.mass) > squares + chance).any())


@lru_cache(maxsize=2)
def multipliers(buckets: int, draws: int, confidence: float = 0.95) -> Floats:
    """[buckets, draws], with mean 1: the Bayesian bootstrap, widened as Student's t is."""
    z, freedom = NormalDist().inv_cdf((1 + confidence) / 2), buckets - 1
    t = 1 + (z**2 + 1) / (4 * freedom) + (5 * z**4 + 16 * z**2 + 3) / (96 * freedom**2)
    shape = (freedom / t**2 - 1) / buckets
    return np.random.default_rng(0).standard_gamma(shape, (buckets, draws)) / shape


def variance(by_bucket: Floats) -> Floats:
    """[...]: the variance, over samples of people, of the total of [..., buckets].

    For masses this estimates the sum of each person's squared mass.
    """
    return np.asarray(by_bucket.var(axis=-1, ddof=1) * by_bucket.shape[-1])


def _sum(slots: Ints, values: Floats | None, entries: int, count: int) -> Floats:
    sums = np.zeros((entries, count))
    np.add.at(sums.reshape(-1), slots, 1.0 if values is None else values)
    return sums


def _add_rows(total: Floats, rows: Ints, values: Floats) -> None:
    """As `np.add.at(total, rows, values)`, which is slow on a matrix."""
    if np.array_equal(rows, np.arange(len(total))):
        total += values
        return
    width = total.shape[1]
    step = _CELLS // 8 // width
    for start in range(0, len(rows), step):
        slots = (rows[start : start + step] * width)[:, None] + np.arange(width)
        np.add.at(total.reshape(-1), slots.ravel(), values[start : start + step].ravel())


def sum_by_part(scope: Scope, amount: Floats, values: Floats) -> Floats:
    """[parts, buckets]: as `scope.total` of amount * values, without a copy of wide values."""
    sums = np.zeros((len(scope), values.shape[1]))
    for part, (entries, weights) in enumerate(scope.where(amount != 0).members()):
        sums[part] = (weights * amount[entries]) @ values[entries]
    return sums
