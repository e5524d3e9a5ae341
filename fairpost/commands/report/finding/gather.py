"""The columns to search, and the pass that draws the rows on which groups are chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fairpost.commands.judging import Judged
from fairpost.commands.report.finding.axes import RangeLevels, SearchAxis, ValueLevels
from fairpost.commands.report.finding.target import Target
from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.names import canonical
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.batch import MAX_VALUES, Batch, too_many_values
from fairpost.tables.categories import Categories
from fairpost.tables.folds import folds, key_units, row_units
from fairpost.tables.numbers import ABSENT, looks_numeric
from fairpost.tables.sample import Sample, Sampler, row_identity
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

SAMPLE_ROWS = 200_000  # of which half are searched
MAX_COLUMNS = 200
_FIRST_ROWS, _FEW_VALUES = 5_000, 30
_ROW, _UNIT = " row", " unit"


@frozen
class SearchedColumns:
    numeric: Mapping[str, bool]
    passed_over: Sequence[str]  # those of a glob that have too many values

    @classmethod
    def find(cls, source: Source, patterns: Sequence[str], judged: Judged) -> "SearchedColumns":
        roles = judged.roles
        outcomes = [roles.label or "", judged.column or "", "decision"]
        spared = [*outcomes, roles.weight or "", *roles.key]
        spared += roles.scores.columns if roles.scores else ()
        spared += [field.name for field in source.schema if pa.types.is_nested(field.type)]
        columns = source.columns(patterns, without=spared)
        if len(columns) > MAX_COLUMNS:
            raise FairpostError(
                f"--find-groups names {len(columns):,} columns, and the limit is {MAX_COLUMNS}."
            )
        head, numeric = source.head(*columns), {}
        for column in columns:
            if canonical(column) in map(canonical, outcomes):
                raise FairpostError(
                    f"--find-groups {column}: a label or a decision is what is judged, and makes "
                    "no group. For the errors of one class, pass --metric fpr or fnr."
                )
            if (is_numeric := _is_numeric(head, column)) is not None:
                numeric[column] = is_numeric
            elif canonical(column) in map(canonical, patterns):
                raise too_many_values(column)
        if not numeric:
            raise too_many_values(columns[0])
        return cls(numeric, [column for column in columns if column not in numeric])

    def cells(self, batch: Batch) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            return {
                column: batch.amounts(column).astype(np.float32)
                if is_numeric
                else batch.categories(column)
                for column, is_numeric in self.numeric.items()
            }


def _is_numeric(head: Batch, column: str) -> bool | None:
    """None for text that is too varied to make groups, such as ids."""
    if canonical(column) in head.reading.groupings:
        return False
    if bins := head.reading.bins.get(canonical(column)):
        return not isinstance(bins, str)
    first = head.only(np.arange(len(head)) < _FIRST_ROWS)
    values = set(map(canonical, first.values(column).present())) - {*ABSENT, *head.reading.empty}
    numbers = sum(map(looks_numeric, values))
    if numbers > _FEW_VALUES and 2 * numbers > len(values):
        return True
    if numbers == len(values):
        # With no value yet to go by, only a typed column is known to hold numbers.
        kind = head.flat(column).type
        return bool(values) or pa.types.is_floating(kind) or pa.types.is_integer(kind)
    return None if len(values) > max(len(first) // 2, _FEW_VALUES) else False


@frozen
class Units:
    """What goes whole to one side of the split: a person or, with no key, a row."""

    key: Sequence[str]
    parts: Mapping[str, int]

    def places(self, batch: Batch) -> Hashes:
        """[rows]: a number that no other row has. A row's own cells would keep copies together."""
        rows = np.arange(len(batch)) if batch.kept is None else batch.kept
        return (rows + batch.start + (self.parts[batch.part.name] << 40)).astype(np.uint64)

    def of(self, batch: Batch) -> Hashes:
        return key_units(batch, self.key) if self.key else self.places(batch)


@frozen
class SearchRows:
    axes: Sequence[SearchAxis]
    top: Floats  # [rows]: what each adds to the metric's numerator
    bottom: Floats  # and to its denominator
    people: Ints | None  # [rows]
    units: Hashes  # rising: those that these rows belong to
    share: float  # of all the rows


def gather(
    source: Source,
    judged: Judged,
    plan: TallyPlan,
    target: Target,
    columns: SearchedColumns,
    units: Units,
    fewest: int,
) -> SearchRows:
    """A value that has under `fewest` of the searched rows is never named."""
    source, plan = judged.prepared(source, plan)
    sampler = Sampler(SAMPLE_ROWS, units.key)
    sample = scan(source, partial(_draw, judged, plan, columns, units, sampler))
    meanings = {**source.reading.aliases, **judged.meanings}
    top, bottom = target.ratio(replace(_row_by_row(sample, plan), meanings=meanings))
    cells = {column: sample[f"cell {column}"] for column in columns.numeric}
    # By content, so that a file that fits in the sample splits alike in any order.
    unit = sample[_UNIT] if units.key else row_units(row_identity(top, bottom, *cells.values()))
    rows = np.flatnonzero(folds(unit, 2) == 0)
    rows = rows[np.argsort(unit[rows], kind="stable")]
    axes: list[SearchAxis] = []
    for column, values in cells.items():
        if not isinstance(values, Categories):
            edges: Any = source.reading.bins.get(canonical(column), ())
            axes.append(RangeLevels.of(column, values[rows], edges))
        elif len(values.levels) > MAX_VALUES:
            raise too_many_values(column)
        else:
            axes.append(ValueLevels.of(column, values[rows], fewest))
    searched, people = np.unique(sample[_UNIT][rows], return_inverse=True)
    share = len(rows) / max(sample.population, 1)
    return SearchRows(axes, top[rows], bottom[rows], people if units.key else None, searched, share)


def _draw(
    judged: Judged,
    plan: TallyPlan,
    columns: SearchedColumns,
    units: Units,
    sampler: Sampler,
    batch: Batch,
) -> Sample:
    """The drawn rows' cells, each row with what it would add to a tally."""
    cells = {f"cell {column}": values for column, values in columns.cells(batch).items()}
    cells |= {_ROW: np.arange(len(batch)), _UNIT: units.of(batch)}
    decisions = {DECISION: judged.decisions(batch)}
    sample = sampler.draw(batch, cells, identity=[units.places(batch)])
    place = np.full(len(batch), len(sample))
    place[sample[_ROW]] = np.arange(len(sample))
    own = {_ROW: Categories.numbered(place, len(sample) + 1)}
    tally = plan.count(batch, decisions, axes_too=own)[0]
    entries = np.argsort(tally.codes(_ROW))[: len(sample)]
    counted: dict[str, Mapping[str, Any]] = {
        "axis": tally.axes,
        "sum": tally.sums,
        "peak": tally.peaks,
    }
    parts = {
        f"{kind} {name}": values[entries]
        for kind, named in counted.items()
        for name, values in named.items()
        if name != _ROW
    }
    return replace(sample, columns={**sample.columns, **parts})


def _row_by_row(sample: Sample, plan: TallyPlan) -> LabelledTally:
    """A tally whose entries are the sample's rows, in their order."""

    def named(kind: str) -> dict[str, Any]:
        columns = sample.columns.items()
        return {name.removeprefix(kind): x for name, x in columns if name.startswith(kind)}

    own = {_ROW: Categories.numbered(np.arange(len(sample)), len(sample))}
    tally = Tally(own | named("axis "), sample.copies, named("sum "), named("peak "))
    return plan.finish((tally,))
