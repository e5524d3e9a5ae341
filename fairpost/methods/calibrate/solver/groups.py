"""The groups on one or two columns in which some figure of the rows is furthest from 0."""

from collections.abc import Iterable, Sequence

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.calibrate.solver.rows import Binned
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.features import MIN_ROWS

_RANGES, _TRIED = 5, 60


@frozen
class StrongGroup:
    spans: Sequence[tuple[int, ...]]  # a column's place, and its first and last code
    rows: Mask
    strength: float  # about the size of the figure's sum, in standard errors


def strongest(
    columns: Sequence[Binned],
    pairs: Iterable[tuple[int, ...]],
    figure: Floats,
    variance: Floats,
    count: int,
) -> list[StrongGroup]:
    """Among the values or ranges of each column and of these pairs of them, strongest first.

    A group counts for less the nearer it is to everyone, and is passed over if stronger ones
    explain half of its sum.
    """
    ranges = list(map(_ranges, columns))
    codes = [own.take(column.codes) for own, column in zip(ranges, columns, strict=True)]
    found = []
    for places in sorted({*((place,) for place in range(len(columns))), *pairs}):
        shape = [int(ranges[place][-1]) + 1 for place in places]
        cell = np.ravel_multi_index([codes[place] for place in places], shape)
        rows, sums, variances = (np.bincount(cell, x) for x in (None, figure, variance))
        errors = np.where(rows >= 2 * MIN_ROWS, sums / np.sqrt(variances + 1e-12), 0)
        strengths = np.abs(errors) * np.sqrt(1 - rows / len(figure))
        for best in np.argsort(-strengths, kind="stable")[:count]:
            found.append((float(strengths[best]), places, np.unravel_index(best, shape)))
    found.sort(key=lambda candidate: -candidate[0])
    groups: list[StrongGroup] = []
    unexplained = figure.copy()
    for strength, places, at in found[: _TRIED * count]:
        if not strength or len(groups) == count:
            break
        sides = list(zip(places, at, strict=True))
        inside = np.all([codes[place] == code for place, code in sides], axis=0)
        if (left := unexplained[inside].sum()) / figure[inside].sum() > 0.5:
            unexplained[inside] -= left * variance[inside] / variance[inside].sum()
            spans = [(p, *np.flatnonzero(ranges[p] == c)[[0, -1]].tolist()) for p, c in sides]
            groups.append(StrongGroup(spans, inside, strength))
    return groups


def _ranges(column: Binned) -> Ints:
    """[size]: each code's range. A number's bins are joined into a few, and a value is its own."""
    if not column.ordered or column.size <= _RANGES + 1:
        return np.arange(column.size)
    rows = np.bincount(column.codes, minlength=column.size)[:-1]
    middle = (np.cumsum(rows) - rows / 2) / max(rows.sum(), 1)
    joined = np.unique((middle * _RANGES).astype(int), return_inverse=True)[1]
    return np.append(joined, joined[-1] + 1)
