"""What a report says of its rows against the earlier ones."""

from collections.abc import Sequence
from dataclasses import replace

from fairpost.commands.against.stability import TENTH, BinShares
from fairpost.errors import listing
from fairpost.frozen import frozen
from fairpost.metrics.binding import bind
from fairpost.metrics.earlier import before, change
from fairpost.metrics.groups import Grouping, grouping
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import ByGroup, Expression, reads_earlier
from fairpost.metrics.levels import percent, standard_errors
from fairpost.metrics.verdicts import Figure, figures
from fairpost.names import canonical, shown
from fairpost.reports.audit import Audit
from fairpost.reports.breakouts import can_split
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Account, Cell, Fact, Table
from fairpost.reports.words import named, quantity
from fairpost.tables.classes import Classes

_SIDES = ["old", "new", "difference"]
_SHIFTS = {0.25: "a large shift", 0.1: "a moderate shift", 0: "little shift"}


def earlier_facts(name: str, earlier: LabelledTally) -> list[Fact]:
    tally = earlier.tally
    rows, skipped = earlier.rows + tally.skipped, tally.skipped
    counts = f"{tally.rows_in(~earlier.labelled):,} with no label"
    counts += f", {skipped:,} invalid and skipped" if skipped else ""
    words = f"Against {plural(rows, 'earlier row')} from {name}: {counts}."
    return [Fact("against", name, words), Fact("rows_against", rows)]


def with_earlier(
    account: Account,
    audit: Audit,
    earlier: LabelledTally,
    asked: Sequence[Expression],
    name: str,
    reversal: str | None,
) -> Account:
    """The account of the new rows, opened with what has changed since those of `name`."""
    asked = [expression for expression in asked if not reads_earlier(expression.node)]
    expressions = list({e.text: e for e in [*asked, *audit.main]}.values())
    gaps = [
        Expression(f"gap({e.text}, by={c})", ByGroup("gap", e.node, (c,), e.text))
        for c in audit.groups
        for e in audit.main[:1]
    ]
    overall = [_changes(audit, e)[0] for e in {e.text: e for e in [*expressions, *gaps]}.values()]
    by_group = [_by_group(audit, earlier, column, expressions) for column in audit.groups]
    rows: list[list[Cell]] = [[c.expression.text, c.old, c.new, c.difference] for c in overall]
    title = f"Against {name}, with {percent(audit.intervals.confidence)} intervals"
    tables = [Table("against", title, ["metric", *_SIDES], rows)]
    findings = [_finding(overall, [c for changes, _ in by_group for c in changes], name, audit)]
    if TENTH in earlier.tally.axes:
        finding, table = _stability(audit, earlier)
        findings, tables = [*findings, finding], [*tables, table]
    else:
        tables[0] = replace(tables[0], notes=["No stability index: both need a score column."])
    tables += [table for _, table in by_group]
    unmatched = [note for table in tables if not table.rows for note in table.notes]
    tables[0] = replace(tables[0], notes=[*tables[0].notes, *unmatched])
    if reversal:
        findings.append(f"Warning: {reversal}")
    return replace(
        account,
        findings=[*findings, *account.findings],
        sections=[*(t for t in tables if t.rows or t is tables[0]), *account.sections],
        facts=[*earlier_facts(name, earlier), *account.facts],
    )


@frozen
class _Change:
    expression: Expression
    old: Figure
    new: Figure
    difference: Figure
    where: str = ""  # the group, as in "sex = F"

    def clarity(self) -> float:
        """The difference, in lengths of the arm of its interval that faces 0."""
        value, low, high = self.difference.value, self.difference.low, self.difference.high
        if value is None or low is None or high is None or low <= 0 <= high:
            return 0
        return abs(value) / (abs(value - min(low, high, key=abs)) + 1e-12)

    def words(self, classes: Classes | None) -> str:
        node, old, new = self.expression.node, self.old.value or 0, self.new.value or 0
        return (
            f"{named(self.expression, classes)} {'rose' if new > old else 'fell'} from "
            f"{quantity(node, old, new)} to {quantity(node, new, old)}"
        )


def _changes(audit: Audit, expression: Expression, by: Grouping | None = None) -> list[_Change]:
    """One for each group. Only the difference has an interval."""
    sides = [(before(expression), None), (expression, None), (change(expression), audit.intervals)]
    found = [figures(bind(e, audit.tallied, by=by), intervals) for e, intervals in sides]
    places = [f"{by.columns[0]} = {shown(value)}" for (value,) in by.values] if by else [""]
    return [_Change(expression, *each) for each in zip(*found, places, strict=True)]


def _clear(changes: Sequence[_Change], confidence: float) -> list[_Change]:
    """The clearest first. Of many figures, one would often seem to have changed by chance."""
    of_all = 1 - (1 - confidence) / max(len(changes), 1)
    least = standard_errors(of_all) / standard_errors(confidence)
    return sorted((c for c in changes if c.clarity() > least), key=_Change.clarity, reverse=True)


def _finding(overall: list[_Change], in_groups: list[_Change], name: str, audit: Audit) -> str:
    classes, confidence = audit.tallied.classes, audit.intervals.confidence
    if not (defined := [each for each in overall if each.difference.value is not None]):
        return f"No figure is defined both here and in {name}."
    if clear := _clear(defined, confidence):
        return (
            f"Since {name}, {len(clear)} of {plural(len(defined), 'overall figure')} changed by "
            f"more than sampling error. Most clearly, {clear[0].words(classes)}."
        )
    finding = f"No overall figure has changed since {name} by more than sampling error"
    if clear := _clear(in_groups, confidence):
        return f"{finding}, but where {clear[0].where}, {clear[0].words(classes)}."
    return f"{finding}."


def _matched(new: Grouping, old: Grouping) -> list[tuple[int, int]]:
    """The places of each group that both periods have."""
    places = {canonical(value): place for place, (value,) in enumerate(old.values)}
    values = enumerate(canonical(value) for (value,) in new.values)
    return [(place, places[value]) for place, value in values if value in places]


def _by_group(
    audit: Audit, earlier: LabelledTally, column: str, expressions: Sequence[Expression]
) -> tuple[list[_Change], Table]:
    new, old = grouping(audit.tallied, [column]), grouping(earlier, [column])
    pairs = _matched(new, old)
    rows: list[list[Cell]] = []
    changes: list[_Change] = []
    for expression in (e for e in expressions if pairs and can_split(e, column)):
        found = _changes(audit, expression, new)
        for at, _ in pairs:
            changes.append(each := found[at])
            rows.append(
                [expression.text, shown(new.values[at][0]), each.old, each.new, each.difference]
            )
    notes = []
    for side, (words, groups) in enumerate([("new", new), ("earlier", old)]):
        shared = {pair[side] for pair in pairs}
        if alone := [shown(v) for at, (v,) in enumerate(groups.values) if at not in shared]:
            notes.append(f"Values of {column} only in the {words} rows: {listing(alone)}.")
    moved = sorted(
        (at for at, c in enumerate(changes) if c.clarity()), key=lambda at: -changes[at].clarity()
    )
    title, columns = f"Against the earlier rows, by {column}", ["metric", "group", *_SIDES]
    return changes, Table(f"against:{column}", title, columns, rows, notes, labels=2, notable=moved)


def _stability(audit: Audit, earlier: LabelledTally) -> tuple[str, Table]:
    tallied, intervals = audit.tallied, audit.intervals
    now, then = (BinShares.of(each, None, intervals) for each in (tallied, earlier))
    overall = now.index(0, then, 0, intervals.confidence)
    rows: list[list[Cell]] = [["all", earlier.rows, tallied.rows, overall]]
    by_group: dict[str, Figure] = {}
    for column in audit.groups:
        new, old = grouping(tallied, [column]), grouping(earlier, [column])
        now, then = BinShares.of(tallied, new, intervals), BinShares.of(earlier, old, intervals)
        for at, was in _matched(new, old):
            name = f"{column} = {shown(new.values[at][0])}"
            by_group[name] = now.index(at, then, was, intervals.confidence)
            rows.append([name, int(old.rows[was]), int(new.rows[at]), by_group[name]])
    note = (
        "On the tenths of all the earlier scores. By custom, 0.1 is a moderate shift and 0.25 a "
        "large one. Few rows raise the index by chance: read the interval's lower end."
    )
    title, columns = "Population stability index of the score", ["group", "old rows", "rows", "psi"]
    table = Table("stability", title, columns, rows, [note])
    if overall.value is None:
        return "The score's stability index is undefined.", table
    words = next(words for least, words in _SHIFTS.items() if overall.value >= least)
    if overall.value >= 0.1 and not overall.low:
        words = "no shift that so few rows can tell from chance"
    finding = f"The score shows {words}: its population stability index is {number(overall.value)}"
    noted = max(overall.value, 0.1)
    worst = max(by_group, key=lambda name: by_group[name].low or 0, default=None)
    if worst and by_group[worst].low and (value := by_group[worst].value or 0) > noted:
        finding += f", and {number(value)} where {worst}"
    return f"{finding}.", table
