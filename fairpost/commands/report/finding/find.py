"""Choosing groups on some rows, and keeping those that the other rows bear out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fairpost.commands.judging import Judged
from fairpost.commands.report.finding.gather import SearchedColumns, Units, gather
from fairpost.commands.report.finding.search import MOST_GROUPS, search
from fairpost.commands.report.finding.target import Target
from fairpost.commands.report.options import ReportOptions
from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.conditions import Condition, OneOf, holds_in, parse_condition, with_decision
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Expression, Node, Operation, Subset
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.verdicts import Figure, figure
from fairpost.names import canonical
from fairpost.tables.arrays import Hashes, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import MIN_ROWS
from fairpost.tables.source import Source

_GROUPS, _HELD, _SIDE = " found groups", " held out", "the found group"


@frozen
class FoundGroup:
    where: str
    rows: int  # in the whole file
    held_out: int
    figure: Figure  # on those
    others: float | None  # on the other held-out rows


@frozen
class FoundGroups:
    groups: Sequence[FoundGroup]
    target: Target
    columns: SearchedColumns
    searched: int  # rows
    held_out: int
    by_key: bool


def find_groups(
    source: Source,
    judged: Judged,
    columns: SearchedColumns,
    expressions: Sequence[Expression],
    options: ReportOptions,
) -> FoundGroups:
    target = Target.among(expressions, judged.roles)
    plan = TallyPlan.of(source, judged.roles, [target.expression], judged=judged.column)
    if shared := [column for column in plan.columns if canonical(column) in plan.groupings]:
        raise FairpostError(
            f"--find-groups cannot search within a subset of {quote(shared[0])}. Put a plain "
            "--metric first."
        )
    units = Units(judged.roles.key, {part.name: n for n, part in enumerate(source.parts)})
    rows = gather(source, judged, plan, target, columns, units, max(MIN_ROWS, options.suppress))
    minimum = GroupMinimum.of(options)
    smallest = minimum.rows(round(len(rows.top) / (rows.share or 1)))
    fewest = max(MIN_ROWS, smallest * rows.share, options.suppress * rows.share)
    chosen = [
        (sign, group)
        for sign in target.signs
        for group in search(rows.axes, sign * rows.top, rows.bottom, rows.people, fewest)
    ]
    chosen = sorted(chosen, key=lambda pair: -pair[1].merit)[:MOST_GROUPS]
    # The rows are placed by the very text that is printed.
    conditions = [with_decision(parse_condition(group.where)) for _, group in chosen]
    marks = {
        _GROUPS: partial(_memberships, columns, conditions),
        _HELD: partial(_held_out, units, rows.units),
    }
    tallied = judged.count(source, replace(plan, marks=marks), last=False)
    held = _HeldOut(tallied, target, options.level)

    groups: list[FoundGroup] = []
    listed: list[Mask] = []
    # Half of the risk that the level allows, shared among all the groups that are tested.
    strict = Intervals(1 - (1 - options.level) / max(len(chosen), 1))
    for number, (sign, group) in enumerate(chosen):
        inside = tallied.tally.codes(_GROUPS) >> number & 1 == 1
        if (
            tallied.tally.rows_in(inside) >= smallest
            and not held.is_copy(inside, listed)
            and held.smallest_part([*listed, inside]) >= options.suppress
            and held.is_worse(inside, True, sign, strict)
            # Nor may it owe that to the rows which it shares with the groups before it.
            and (not listed or held.is_worse(inside, ~np.any(listed, axis=0), sign, strict))
        ):
            listed.append(inside)
            groups.append(held.measured(group.where, inside))
    held_out = tallied.tally.rows_in(held.entries)
    by_key = bool(units.key)
    return FoundGroups(groups, target, columns, tallied.rows - held_out, held_out, by_key)


def _memberships(
    columns: SearchedColumns, conditions: Sequence[Condition], batch: Batch
) -> Categories:
    """Codes each row with a bit for each condition that it meets."""
    if batch.reading.skip_invalid:
        columns.cells(batch)  # so that both passes leave out the same rows
    bits = np.zeros(len(batch), np.int32)
    for number, condition in enumerate(conditions):
        bits |= holds_in(condition, batch).astype(np.int32) << number
    return Categories.numbered(bits, 1 << len(conditions))


def _held_out(units: Units, searched: Hashes, batch: Batch) -> Categories:
    own = units.of(batch)
    nearest = np.append(searched, ~np.uint64(0))[np.searchsorted(searched, own)]
    return Categories.numbered(nearest != own, 2)


@frozen
class _HeldOut:
    """The figures of the rows that the search never saw. Masks are [entries]."""

    tallied: LabelledTally
    target: Target
    level: float

    @property
    def entries(self) -> Mask:
        return self.tallied.tally.codes(_HELD) == 1

    def is_copy(self, inside: Mask, listed: Sequence[Mask]) -> bool:
        """Whether it shares over half of the rows that it and a listed group hold together."""
        rows = self.tallied.tally.rows_in
        return any(2 * rows(inside & other) > rows(inside | other) for other in listed)

    def smallest_part(self, groups: Sequence[Mask]) -> int:
        """The fewest rows under any figure that differences among these groups would give."""
        counted = self.entries & (self.target.ratio(self.tallied)[1] > 0)
        part = np.unique(np.array(groups)[:, counted], axis=1, return_inverse=True)[1]
        rows = np.bincount(part.ravel(), self.tallied.tally.rows[counted])
        return int(rows.min()) if len(rows) else 0

    def is_worse(self, inside: Mask, among: Mask | bool, sign: int, intervals: Intervals) -> bool:
        """Whether the rows `inside` do worse, beyond chance, than the others `among` these."""
        difference = Operation("-", (self._side("in"), self._side("out")))
        low, high = intervals.of(self._bound(difference, inside, among))[:, 0]
        return bool(low > 0 if sign > 0 else high < 0)

    def measured(self, where: str, inside: Mask) -> FoundGroup:
        own, others = (self._bound(self._side(side), inside, True) for side in ("in", "out"))
        rows = self.tallied.tally.rows_in
        found = figure(own, Intervals(self.level))
        held_out = rows(inside & self.entries)
        return FoundGroup(where, rows(inside), held_out, found, figure(others).value)

    def _side(self, side: str) -> Node:
        return Subset(self.target.expression.node, OneOf(_SIDE, (side,)), side)

    def _bound(self, node: Node, inside: Mask, among: Mask | bool) -> Formula:
        side = Categories(np.where(self.entries & among, inside, 2), ["out", "in", "neither"])
        tally = self.tallied.tally
        sided = replace(self.tallied, tally=replace(tally, axes={**tally.axes, _SIDE: side}))
        return bind(Expression(self.target.expression.text, node), sided, strict=False)
