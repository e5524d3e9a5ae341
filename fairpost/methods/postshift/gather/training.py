"""The one pass that fitting makes over the training rows."""

from collections import Counter
from functools import partial
from itertools import compress

import numpy as np

from fairpost.errors import FairpostError
from fairpost.methods.postshift.solver.rows import ScoredRows
from fairpost.names import canonical, distinct, reading_order
from fairpost.policies.basis import Basis, BasisRows, UsingValues
from fairpost.policies.kinds.plug_in import single_precision
from fairpost.policies.rare import split_rare
from fairpost.tables.batch import Batch
from fairpost.tables.categories import rows_by_value
from fairpost.tables.features import MIN_ROWS
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan
from fairpost.tables.source import Source


def read_training(
    source: Source, roles: ClassifierRoles, basis: Basis, limit: int
) -> tuple[ScoredRows, Basis]:
    """A sample of at most `limit` rows, and the basis with the values that only these rows have."""
    sample, counts = scan(source, partial(_gather, roles, basis, Sampler(limit, roles.key)))
    mass = sample["mass"] * sample.copies
    if not mass.any():
        raise FairpostError(f"{source.name} has no rows to fit on.")
    places = [sample[f"using {values.column}"] for values in basis.using]
    functions = basis.matrix(BasisRows(places, sample["soft"].T))
    rows = ScoredRows.of(np.ascontiguousarray(sample["scores"].T), functions, mass)
    using = tuple(map(_with_others, basis.using, counts))
    return rows.with_labels(sample["labels"]), Basis(using, basis.clusters)


def _gather(
    roles: ClassifierRoles, basis: Basis, sampler: Sampler, batch: Batch
) -> tuple[Sample, tuple[Counter[str], ...]]:
    functions, weights = basis.evaluate(batch), roles.weights(batch)
    columns = {
        "scores": single_precision(roles.scores, batch).T,
        "labels": roles.labels(batch),
        "mass": np.broadcast_to(1.0, len(batch)) if weights is None else weights,
        "soft": functions.soft.T,
    }
    counts = []
    for values, place in zip(basis.using, functions.places, strict=True):
        columns[f"using {values.column}"] = place
        others = batch.categories(values.column)[(place < 0) | (place >= len(values.weighted))]
        counts.append(others.rows_by_spelling())
    return sampler.draw(batch, columns), tuple(counts)


def _with_others(values: UsingValues, spellings: Counter[str]) -> UsingValues:
    """`spellings` counts the training rows that have none of the weighted values."""
    found = rows_by_value(spellings)
    rows = {canonical(value): count for value, count in found.items()}
    others = sorted(distinct([*values.others, *found]), key=reading_order)
    counts = [rows.get(canonical(value), 0) for value in others] + [MIN_ROWS] * len(values.weighted)
    named, rare = split_rare([(value,) for value in (*others, *values.weighted)], counts)
    return UsingValues(values.column, values.weighted, tuple(compress(others, named)), rare)
