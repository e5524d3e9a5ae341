"""The one pass that fitting makes over the training rows."""

from functools import partial
from itertools import compress

import numpy as np

from fairpost.errors import FairpostError
from fairpost.methods.postshift.solver.elicit import Training
from fairpost.methods.postshift.solver.rows import Rows
from fairpost.metrics.tally import Tally
from fairpost.names import canonical, distinct, reading_order
from fairpost.policies.basis import Basis, Membership, Values
from fairpost.policies.kinds.plug_in import single_precision
from fairpost.policies.rare import split_rare
from fairpost.tables.arrays import Mask
from fairpost.tables.batch import Batch
from fairpost.tables.features import MIN_ROWS
from fairpost.tables.roles import Roles
from fairpost.tables.sample import Sample
from fairpost.tables.scan import scan
from fairpost.tables.source import Source


def read_training(source: Source, roles: Roles, basis: Basis, limit: int) -> tuple[Training, Basis]:
    """A sample of at most `limit` rows, and the basis with the values that only these rows have."""
    sample, tallies = scan(source, partial(_gather, roles, basis, limit))
    mass = sample["mass"] * sample.copies
    if not mass.any():
        raise FairpostError(f"{source.name} has no rows to fit on.")
    scores, labels = np.ascontiguousarray(sample["scores"].T), sample["labels"]
    places = [sample[f"using {values.column}"] for values in basis.using]
    rows = Rows.of(scores, basis.matrix(Membership(places, sample["soft"].T)), mass)
    outcomes = np.where(
        labels < len(scores), labels == np.arange(len(scores))[:, None], rows.scores
    )
    using = tuple(map(_with_others, basis.using, tallies))
    return Training(rows, outcomes), Basis(using, basis.clusters)


def _gather(
    roles: Roles, basis: Basis, limit: int, batch: Batch
) -> tuple[Sample, tuple[Tally, ...]]:
    assert roles.scores
    membership, weights = basis.membership(batch), roles.weights(batch)
    columns = {
        "scores": single_precision(roles.scores, batch).T,
        "labels": roles.labels(batch),
        "mass": np.broadcast_to(1.0, len(batch)) if weights is None else weights,
        "soft": membership.soft.T,
        **{
            f"using {v.column}": place
            for v, place in zip(basis.using, membership.places, strict=True)
        },
    }

    sample = Sample.of(columns, limit, batch, roles.key)
    return sample, tuple(
        _counted(batch, values.column, (place < 0) | (place >= len(values.weighted)))
        for values, place in zip(basis.using, membership.places, strict=True)
    )


def _counted(batch: Batch, column: str, rows: Mask) -> Tally:
    return Tally.of({"": batch.categories(column)[rows]}, int(np.count_nonzero(rows)))


def _with_others(values: Values, tally: Tally) -> Values:
    """`tally` counts the training rows that have none of the weighted values."""
    tally = tally.normalized()
    found = tally.axes[""]
    rows = {
        canonical(found.levels[code]): n for code, n in zip(found.codes, tally.rows, strict=True)
    }
    others = sorted(distinct([*values.others, *found.levels]), key=reading_order)
    counts = [rows.get(canonical(value), 0) for value in others] + [MIN_ROWS] * len(values.weighted)
    named, rare = split_rare([(value,) for value in (*others, *values.weighted)], counts)
    return Values(values.column, values.weighted, tuple(compress(others, named)), rare)
