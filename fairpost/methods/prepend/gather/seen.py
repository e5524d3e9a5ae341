"""The values that a fit saw in the columns that place rows in groups, so `apply` knows others."""

from collections.abc import Sequence
from functools import partial
from itertools import compress

import msgspec
import numpy as np

from fairpost.methods.prepend.gather.losses import GatheredLosses
from fairpost.metrics.conditions import OneOf, parse_condition, tests
from fairpost.metrics.tally import Tally
from fairpost.names import distinct
from fairpost.policies.multigroup import Multigroup
from fairpost.policies.rare import split_rare
from fairpost.tables.batch import Batch
from fairpost.tables.scan import scan
from fairpost.tables.source import Source


def with_seen(rules: Multigroup, gathered: GatheredLosses, source: Source) -> Multigroup:
    """One more pass, if a subgroup of the rules tests the values of a column outside --using."""
    using, rows = gathered.families.using, gathered.losses.by_cell.rows
    found = {column: (axis, rows) for column, axis in zip(using, gathered.axes, strict=False)}
    conditions = (parse_condition(when) for when in rules.groups() if isinstance(when, str))
    tested = [t.column for c in conditions for t in tests(c) if isinstance(t, OneOf)]
    if others := distinct([*using, *tested])[len(using) :]:
        for column, tally in zip(others, scan(source, partial(_count, others)), strict=True):
            merged = tally.normalized()
            # In a column of ids, most new rows are bound to have new values.
            if 2 * len(merged) <= merged.rows.sum():
                found[column] = (merged.axes[column], merged.rows * 1.0)
    seen, rare = {}, {}
    for column, (axis, rows) in found.items():
        counts = np.bincount(axis.codes, rows, len(axis.levels))
        named, digests = split_rare([(value,) for value in axis.levels], counts)
        seen[column] = tuple(compress(axis.levels, named))
        if digests:
            rare[column] = digests
    return msgspec.structs.replace(rules, seen=seen, rare=rare)


def _count(columns: Sequence[str], batch: Batch) -> tuple[Tally, ...]:
    return tuple(Tally.of({column: batch.categories(column)}, len(batch)) for column in columns)
