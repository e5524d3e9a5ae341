"""Folds for holding rows out: each unit falls in one at random, independently of the others.

A unit is a key with all its rows or, where there is no key, one row. Its fold comes from a hash
of the key, or of the row's values and of which copy of them it is, never of its place in the file.

Equal rows are neither kept together, which would hide a common row from the fit that decides it,
nor shared out evenly, which would make each fold a replica of the rows that were fitted.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fairpost.tables.arrays import Hashes, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.keys import chain, fingerprints, mix

HALF = np.uint64(32)  # of a hash's bits


def key_units(batch: Batch, key: Sequence[str]) -> Hashes:
    """[rows]: each key's unit, in the low half of the bits. It is independent of every lottery."""
    return mix(~fingerprints(batch, key)) >> HALF


def row_units(identity: Hashes) -> Hashes:
    """[rows]: a different unit for each row, from a hash that equal rows share.

    Copies are numbered among the rows given. A sample has all of them together, but a batch has
    only its own, so the folds of a repeated row can depend on how a large file falls into batches.
    """
    order, places = np.argsort(identity), np.arange(len(identity))
    rising = identity[order]
    is_first = np.diff(rising, prepend=~rising[:1]) != 0
    copy = np.empty_like(identity)
    copy[order] = places - np.maximum.accumulate(places * is_first)
    return chain([identity, copy])


def batch_units(identity: Hashes, batch: Batch) -> Hashes:
    """[rows]: as `row_units`, but equal rows of different batches get different units too."""
    return row_units(identity + mix(identity.sum(keepdims=True) + np.uint64(batch.start)))


def place_units(batch: Batch) -> Hashes:
    """[rows]: a unit from each row's place, for the later batches of a file too large to hash."""
    return mix(np.arange(batch.start, batch.start + len(batch), dtype=np.uint64))


def folds(units: Hashes, count: int) -> Ints:
    """[rows]: each unit's fold, from 0 to under `count`, which may be as large as 2**32."""
    return ((mix(units) >> HALF) * np.uint64(count) >> HALF).view(np.int64)


def stratified_folds(units: Hashes, strata: Ints, count: int) -> Ints:
    """[rows]: folds that each have their share of every stratum, such as a rare class.

    A unit with rows in several strata counts in the lowest of them.
    """
    shuffled, unit = np.unique(mix(units), return_inverse=True)
    stratum = np.full(len(shuffled), strata.max(initial=0))
    np.minimum.at(stratum, unit, strata)
    turn = np.argsort(np.argsort(stratum, kind="stable"))
    return turn[unit] % count


def rows_by_fold(rows: Ints, count: int) -> Iterator[Ints]:
    """For each fold, how many of each entry's rows [entries] fall in it.

    This is for a normalized tally of rows with no key. With a key, tally by `folds` instead.
    """
    random = np.random.default_rng(0)
    for remaining in range(count, 0, -1):
        inside = random.binomial(rows, 1 / remaining)
        rows = rows - inside
        yield inside
