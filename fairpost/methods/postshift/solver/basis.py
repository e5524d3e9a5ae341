"""Choosing the basis functions from the oracle's rows, which are what can tell them apart."""

from collections.abc import Mapping, Sequence

import numpy as np

from fairpost.names import reading_order
from fairpost.policies.basis import Clusters, UsingValues
from fairpost.tables.arrays import Floats
from fairpost.tables.features import MIN_ROWS, Feature

_SEPARATE_FEATURES = 4
_CLUSTERS_EACH, _CLUSTERS_TOGETHER = 4, 8


def weighted_values(counts: Mapping[str, Mapping[str, int]], limit: int) -> tuple[UsingValues, ...]:
    """Up to `limit` of the commonest values get weights; `counts` is by column and value."""
    ranked = sorted(
        (-rows, column, value)
        for column, values in counts.items()
        for value, rows in values.items()
        if rows >= MIN_ROWS
    )
    chosen = {(column, value) for _, column, value in ranked[: max(limit, 0)]}
    found = []
    for column, values in counts.items():
        ordered = sorted(values, key=reading_order)
        weighted = tuple(value for value in ordered if (column, value) in chosen)
        found.append(UsingValues(column, weighted, tuple(v for v in ordered if v not in weighted)))
    return tuple(found)


def soft_clusters(
    features: Sequence[Feature], points: Floats, count: int | None
) -> tuple[Clusters, ...]:
    """Clusters of each of a few features; of all together if they are many or `count` is given."""
    widths = [len(feature.names()) for feature in features]
    if count or len(features) > _SEPARATE_FEATURES:
        found = [_clusters(features, points, count or _CLUSTERS_TOGETHER)]
    else:
        columns = np.split(points, np.cumsum(widths), axis=1)
        found = [
            _clusters([f], own, _CLUSTERS_EACH) for f, own in zip(features, columns, strict=False)
        ]
    return tuple(clusters for clusters in found if clusters)


def _clusters(features: Sequence[Feature], points: Floats, count: int) -> Clusters | None:
    """Halve the most scattered cluster again and again; None if the points cannot be split.

    Unlike k-means this needs no random start, and it never makes a cluster of a few outliers,
    whose weights the oracle could not determine.
    """
    open_parts, whole = [points], list[Floats]()
    while open_parts and len(open_parts) + len(whole) < count:
        open_parts.sort(key=_scatter)
        part = open_parts.pop()
        if halves := _halves(part):
            open_parts += halves
        else:
            whole.append(part)
    parts = open_parts + whole
    if len(parts) < 2:
        return None
    centres = sorted(tuple(float(f"{x:.6g}") for x in part.mean(axis=0).round(9)) for part in parts)
    variance = sum(map(_scatter, parts)) / points.size
    # With this softness the bell is close to a Gaussian of that variance.
    return Clusters(tuple(features), tuple(centres), float(f"{max(8 * variance, 1e-6):.6g}"))


def _scatter(points: Floats) -> float:
    return float(np.square(points - points.mean(axis=0)).sum())


def _halves(points: Floats) -> list[Floats]:
    """The sides of the mean or the median along the principal axis, if both are large enough."""
    if len(points) < 2 * MIN_ROWS or not points.size:
        return []
    centred = points - points.mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    for beyond in (along > 1e-9, along > np.median(along) + 1e-9):
        if MIN_ROWS <= beyond.sum() <= len(points) - MIN_ROWS:
            return [points[~beyond], points[beyond]]
    return []
