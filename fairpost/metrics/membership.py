"""Membership as weights: how much each entry of a tally counts in each of some sets of rows.

A scope is a sparse matrix W of entries by parts, and a sum over part p is Σ_e W[e, p] x[e]. A
group column gives each entry a single 1, but nothing may rely on that: an entry can be in several
parts or in none, and a weight can be a fraction or negative.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.categories import Categories, group_by


@frozen(eq=False)
class Scope:
    """The nonzero weights as (entry, part, weight) triples, sorted by entry and then by part."""

    entries: Ints  # [triples]
    parts: Ints  # [triples]
    weights: Floats  # [triples]
    size: int  # the tally's number of entries
    names: Sequence[str]  # [parts]: "sex = Female"; "" for all rows

    @classmethod
    def of_codes(cls, codes: Ints, names: Sequence[str]) -> Scope:
        """Puts each entry wholly in the part that it names, or in none for a negative code."""
        entries = np.flatnonzero(codes >= 0)
        return cls(
            entries, codes[entries].astype(np.intp), np.ones(len(entries)), len(codes), names
        )

    def __len__(self) -> int:
        return len(self.names)

    def total(self, values: Any) -> Floats:
        """Sums values [entries, ...] to [parts, ...]."""
        if not self._is_partition:
            values = (values[self.entries].T * self.weights).T
        if values.ndim == 1:
            return np.bincount(self.parts, values, len(self)).astype(float, copy=False)
        sums = np.zeros((len(self), *values.shape[1:]))
        np.add.at(sums, self.parts, values)
        return sums

    def total_of(self, amount: Any, mass: Floats) -> Floats:
        """Sums amount [entries] times mass [entries, ...] to [parts, ...]."""
        if mass.ndim == 1:
            return self.total(mass * amount)
        # A rate of one class among many reads few entries, and there may be many masses.
        amounts = np.broadcast_to(amount, self.size)[self.entries]
        read = np.flatnonzero(amounts)
        values = mass[self.entries[read]].T * amounts[read] * self.weights[read]
        sums = np.zeros((len(self), *mass.shape[1:]))
        np.add.at(sums, self.parts[read], values.T)
        return sums

    def spread(self, values: Floats | Mask) -> Floats:
        """Gives each entry its parts' values, weighted and summed: the transpose of `total`."""
        weighted = values[self.parts] * self.weights
        return np.bincount(self.entries, weighted, self.size).astype(float, copy=False)

    def largest(self, values: Floats) -> Floats:
        """[parts]: the largest value of any entry in each, ignoring NaN; NaN if there is none."""
        found = np.full(len(self), np.nan)
        np.fmax.at(found, self.parts, values[self.entries])
        return found

    def members(self) -> Iterator[tuple[Ints, Floats]]:
        """Yields each part's entries, rising, and their weights."""
        order = np.argsort(self.parts, kind="stable")
        entries, weights = self.entries[order], self.weights[order]
        for start, end in pairwise(np.searchsorted(self.parts[order], np.arange(len(self) + 1))):
            yield entries[start:end], weights[start:end]

    @property
    def covered(self) -> Mask:
        """[entries]: those that are in some part."""
        return self._counts > 0

    def same_weights(self, other: Scope) -> bool:
        mine, theirs = ((s.entries, s.parts, s.weights) for s in (self, other))
        return all(map(np.array_equal, mine, theirs))

    def named(self, names: Sequence[str]) -> Scope:
        return replace(self, names=names)

    def reweighted(self, weights: Floats) -> Scope:
        """The same triples with other weights, such as the squares that a variance needs."""
        return replace(self, weights=weights)

    def where(self, inside: Mask) -> Scope:
        """Restricts every part to a subset [entries]."""
        return self._keep(inside[self.entries])

    def nonzero(self) -> Scope:
        """Drops the triples whose weight has become 0."""
        return self._keep(self.weights != 0)

    def choose(self, wanted: Mask) -> Scope:
        """Keeps some parts [parts], and numbers them anew in the same order."""
        if wanted.all():
            return self
        kept = self._keep(wanted[self.parts])
        names = [self.names[part] for part in np.flatnonzero(wanted).tolist()]
        return replace(kept, parts=(np.cumsum(wanted) - 1)[kept.parts], names=names)

    def take(self, entries: Ints) -> Scope:
        """The scope over other entries, each of which belongs where the given one of these does."""
        places, triples = self._triples_of(entries)
        taken = np.arange(len(entries))[places]
        return Scope(taken, self.parts[triples], self.weights[triples], len(entries), self.names)

    def cross(self, other: Scope) -> tuple[Scope, Ints, Ints]:
        """One unnamed part for each pair that shares an entry, with the product of the weights.

        Also returns each new part's place in this scope (rising) and in the other.
        """
        mine, theirs = other._triples_of(self.entries)
        outer, inner = self.parts[mine], other.parts[theirs]
        pairs = [Categories.numbered(outer, len(self)), Categories.numbered(inner, len(other))]
        parts, examples = group_by(pairs, len(outer))
        weights, names = self.weights[mine] * other.weights[theirs], [""] * len(examples)
        crossed = Scope(self.entries[mine], parts.astype(np.intp), weights, self.size, names)
        return crossed, outer[examples], inner[examples]

    def axes(self) -> list[Categories]:
        """Axes on which two entries agree if they have the same weight in every part."""
        values, weight = np.unique(self.weights, return_inverse=True)
        pairs = [
            Categories.numbered(self.parts, len(self)),
            Categories.numbered(weight, len(values)),
        ]
        kind, examples = group_by(pairs, len(weight))
        codes = np.zeros((self._counts.max(initial=0), self.size), np.int32)
        codes[np.arange(len(kind)) - self._starts[self.entries], self.entries] = kind + 1
        return [Categories.numbered(axis, len(examples) + 1) for axis in codes]

    @cached_property
    def _counts(self) -> Ints:
        """[entries]: how many triples each has."""
        return np.bincount(self.entries, minlength=self.size)

    @cached_property
    def _starts(self) -> Ints:
        """[entries]: where each one's triples start."""
        return np.cumsum(self._counts) - self._counts

    @cached_property
    def _is_partition(self) -> bool:
        """The common case, in which triple i is entry i with weight 1 and needs no look-up."""
        return len(self.entries) == self.size and bool(
            (self.weights == 1).all() and (self.entries[1:] > self.entries[:-1]).all()
        )

    def _triples_of(self, entries: Ints) -> tuple[Ints | slice, Ints]:
        """For every triple of each of `entries` in turn: the place in `entries`, and the triple."""
        if self._is_partition:
            return slice(None), entries
        counts = self._counts[entries]
        offsets = self._starts[entries] - (np.cumsum(counts) - counts)
        places = np.repeat(np.arange(len(entries)), counts)
        return places, offsets[places] + np.arange(len(places))

    def _keep(self, kept: Mask) -> Scope:
        triples = np.flatnonzero(kept)
        entries, parts, weights = self.entries[triples], self.parts[triples], self.weights[triples]
        return Scope(entries, parts, weights, self.size, self.names)
