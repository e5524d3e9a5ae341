"""The one lottery: a key's fingerprint and the seed give a draw, and the draw a decision.

The draw is the top half of a * low + b * high + c modulo 2**64, where low and high are the halves
of the fingerprint and the seed picks a, b and c. That family is pairwise independent
(Dietzfelbinger, 1996). docs/policies.md specifies it in full.
"""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.policies.lowered.evaluation import compute, evaluate, given
from fairpost.policies.lowered.functions import single, total
from fairpost.policies.lowered.nodes import Node, apply, node, whole
from fairpost.tables.arrays import Floats, Hashes, Ints

_HALF = np.uint64(32)
_BUCKET_BITS = 16
_IMPOSSIBLE = 1e-6


def multipliers(seed: int) -> tuple[int, int, int]:
    """The a, b and c of the hash function that this seed picks."""
    digest = hashlib.sha256(f"fairpost lottery {seed}".encode()).digest()
    return struct.unpack("<3Q", digest[:24])


def draws(fingerprints: Hashes, seed: int) -> Floats:
    """[rows]: uniform over the midpoints of 2**32 equal parts of (0, 1)."""
    a, b, c = map(np.uint64, multipliers(seed))
    low, high = fingerprints & np.uint64(0xFFFFFFFF), fingerprints >> _HALF
    low *= a
    high *= b
    low += high
    low += c
    low >>= _HALF
    uniform = low.view(np.int64) + 0.5
    uniform *= 2.0**-32
    return uniform


def draw_of(fingerprint: Node, seed: int) -> Node:
    draw = apply("draw", "real", fingerprint, data=seed)
    return draw.read_by(lambda batch: draws(evaluate(fingerprint, batch), seed))


def picked(chances: Sequence[Node], draw: Node) -> Node:
    """The option that the draw falls on.

    Options take their shares of (0, 1) from the last to the first. Chances count at single
    precision, so that a float32 and its spelling in a CSV decide alike.
    """
    if len(chances) == 2:
        return whole(draw < single(chances[1]))
    *reaches, everything = accumulate(map(single, reversed(chances)))
    point = draw * everything
    return len(reaches) - total([0, *(point >= reach for reach in reaches)])


def pick(chances: Floats, draw: Floats) -> Ints:
    """[rows]: `picked` for chances of [options, rows], or [rows] for the second of two."""
    options = [node(0.0), given(chances)] if chances.ndim == 1 else list(map(given, chances))
    return compute([picked(options, given(draw))], len(draw))[0]


@frozen
class Luck:
    """How the rows that the lottery decided fell, against what their chances promised."""

    expected: Floats  # [options]
    observed: Floats  # [options]
    # [buckets]: rows by a hash of their key. Keys that share a bucket only loosen the bound.
    buckets: Ints

    @classmethod
    def of(cls, chances: Floats, picked: Ints, fingerprints: Hashes) -> Luck:
        drawn = np.asarray(np.atleast_2d((chances > 0) & (chances < 1)).any(axis=0))
        if not drawn.all():
            rows = np.flatnonzero(drawn)
            chances, picked, fingerprints = chances[..., rows], picked[rows], fingerprints[rows]
        if chances.ndim == 1:
            expected, observed = np.array([chances.sum()]), np.array([np.count_nonzero(picked)])
        else:
            expected = (chances / chances.sum(axis=0)).sum(axis=1)
            observed = np.bincount(picked, minlength=len(chances))
        bucket = (fingerprints >> np.uint64(64 - _BUCKET_BITS)).view(np.int64)
        return cls(expected, observed * 1.0, np.bincount(bucket, minlength=1 << _BUCKET_BITS))

    @classmethod
    def merge(cls, parts: Sequence[Luck]) -> Luck:
        columns = zip(*((p.expected, p.observed, p.buckets) for p in parts), strict=True)
        return cls(*(sum(column[1:], column[0]) for column in columns))

    def check(self, seed: int) -> None:
        """Hoeffding's two bounds, with each bucket's rows moving as one."""
        rows = int(self.buckets.sum())
        if not rows:
            return
        squares, most = float(np.square(self.buckets * 1.0).sum()), int(self.buckets.max())
        for expected, observed in zip(self.expected, self.observed, strict=True):
            surprise = max(
                2 * (observed - expected) ** 2 / squares,
                _divergence(observed / rows, expected / rows) * rows / most,
            )
            if surprise > math.log(2 * len(self.expected) / _IMPOSSIBLE):
                raise FairpostError(
                    f"the lottery gave {observed:,.0f} of {rows:,} rows an outcome that about "
                    f"{expected:,.0f} should get. These rows seem to be the winners or losers of "
                    f"an earlier lottery with the same key and seed {seed}. Use another --seed."
                )


def _divergence(share: float, chance: float) -> float:
    pairs = ((share, chance), (1 - share, 1 - chance))
    return sum(p * math.log(p / max(q, 1e-300)) for p, q in pairs if p > 0)
