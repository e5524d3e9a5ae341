"""How well the --feature columns predict the groups, for which they can then stand in."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fairpost.metrics.catalogue import auc
from fairpost.metrics.tally import Tally
from fairpost.names import canonical
from fairpost.reports.model import Cell, Section, Table
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix, feature_names
from fairpost.tables.sample import Sample
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

_ROWS = 10_000
_VALUES = 8
_FEWEST = 20
_REVEALING = 0.98


def proxy_report(
    source: Source, features: Sequence[Feature], groups: Sequence[str], key: Sequence[str] = ()
) -> tuple[list[str], list[Section]]:
    """Findings (only where features all but reveal a group) and a table. One pass."""
    if not (feature_names(features) and groups):
        return [], []
    sample = scan(source, partial(_sample, features, groups, key)).spread()
    points, names = sample[""], feature_names(features)
    findings: list[str] = []
    rows: list[list[Cell]] = []
    for column in groups:
        values = sample[column]
        spellings = Tally.of({column: values}, len(sample)).spellings(column)
        members = {
            same[0].strip(): values.lookup(same[:1]) == 0
            for same in spellings
            if canonical(same[0])
        }
        sized = {v: m for v, m in members.items() if _FEWEST <= m.sum() <= len(m) - _FEWEST}
        largest = sorted(sized, key=lambda value: -sized[value].sum())[:_VALUES]
        if not largest:
            continue
        together = {value: _held_out_auc(points, sized[value]) for value in largest}
        value = max(largest, key=together.__getitem__)
        alone = [abs(_auc(feature, sized[value]) - 0.5) + 0.5 for feature in points.T]
        best = int(np.argmax(alone))
        rows.append([column, value, together[value], names[best], alone[best]])
        if max(together[value], alone[best]) >= _REVEALING:
            teller = (
                f"The feature {names[best]} reveals"
                if alone[best] >= _REVEALING
                else "The features reveal"
            )
            findings.append(
                f"{teller} {column} (auc {max(together[value], alone[best]):.3f} for {column} = "
                f"{value}), so a policy that reads the features in effect decides by {column}."
            )
    note = (
        "The auc of a linear model, on held-out rows, for the value that it predicts best. "
        "0.5 is chance; near 1 the features are a proxy for the group."
    )
    columns = ["column", "value", "auc of all features", "strongest feature", "its auc"]
    table = Table("proxies", "How well the features predict the groups", columns, rows, [note], 2)
    return findings, [table] if rows else []


def _sample(
    features: Sequence[Feature], groups: Sequence[str], key: Sequence[str], batch: Batch
) -> Sample:
    columns = {column: batch.categories(column) for column in groups}
    return Sample.of({"": feature_matrix(features, batch), **columns}, _ROWS, batch, key)


def _held_out_auc(points: Floats, member: Mask) -> float:
    # Alternate rows, since equal rows lie together in a sample and would all fall on one side.
    fitted = np.arange(len(points)) % 2 == 0
    centred = points[fitted] - points[fitted].mean(axis=0)
    ridge = np.eye(points.shape[1])
    weights = np.linalg.solve(centred.T @ centred + ridge, centred.T @ member[fitted])
    return _auc(points[~fitted] @ weights, member[~fitted])


def _auc(scores: Floats, member: Mask) -> float:
    values, place = np.unique(scores, return_inverse=True)
    inside, outside = (np.bincount(place, side, len(values)) * 1.0 for side in (member, ~member))
    return float(auc(inside, outside)) if inside.any() and outside.any() else 0.5
