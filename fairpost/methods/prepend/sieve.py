"""Which rows of a batch can still enter the sample.

A sampled row carries every candidate's loss, so copying all of each batch for the merge to
discard would cost more than the tally. The sieve only saves work: the sample is the same.
"""

from dataclasses import dataclass, field

import numpy as np

from fairpost.tables.arrays import Hashes, Ints


@dataclass
class Sieve:
    """Threads may overwrite each other's `smallest`: any of its states is a valid ceiling."""

    limit: int
    smallest: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))

    def admit(self, hashes: Hashes) -> tuple[Ints, Ints]:
        """By rising hash, one row for each that may be among the smallest, and its copies."""
        known = self.smallest
        ceiling = known[-1] if len(known) == self.limit else np.iinfo(np.uint64).max
        rows = np.flatnonzero(hashes <= ceiling)
        rows = rows[np.argsort(hashes[rows])]
        starts = _starts(hashes[rows])
        first, copies = rows[starts[: self.limit]], np.diff(starts, append=len(rows))
        both = np.sort(np.concatenate([known, hashes[first]]))
        self.smallest = both[_starts(both)[: self.limit]]
        return first, copies[: self.limit]


def _starts(rising: Hashes) -> Ints:
    """Where each run of equal hashes begins."""
    return np.flatnonzero(np.diff(rising, prepend=~rising[:1]))
