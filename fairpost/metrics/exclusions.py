"""The rows that a figure leaves out, as shares of the rows that it is about.

A figure is about the rows that its subsets select. One that reads a single decision's labels,
such as precision, is about only the rows so decided.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field, replace

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.metrics import language, terms
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.conditions import outcomes
from fairpost.metrics.contents import group_columns_in
from fairpost.metrics.earlier import past
from fairpost.metrics.groups import Grouping, everyone, grouping
from fairpost.metrics.labelled_tally import DECISION, LabelledTally, other_axis
from fairpost.metrics.membership import Scope
from fairpost.metrics.shorthands import for_task
from fairpost.metrics.subsets import categories_of
from fairpost.names import canonical
from fairpost.tables.arrays import Floats, Mask

_INVALID, _NO_DECISION, _NO_LABEL = "are invalid", "have no decision", "have no label"
_AGAINST_THE_REST = ("bpsn_auc", "bnsp_auc")


@frozen
class Exclusion:
    share: float
    causes: tuple[str, ...]  # each completes "the rows …"
    where: str = ""  # which rows the share is of; "" for all


@frozen(eq=False)
class Reach:
    """The entries that a metric is meant to cover at its place in an expression, and does."""

    wanted: Mask  # [entries] in every enclosing subset
    scope: Scope  # those that it sums, by group
    subsets: tuple[str, ...] = ()
    dropped: Mapping[str, Mask] = field(default_factory=dict)  # by cause: in no compared group
    untested: Mapping[str, float] = field(default_factory=dict)  # by cause: a share of the rows
    around: "Reach | None" = None  # what the innermost step picked from, if that is a subset


def reaches(
    node: language.Node, tallied: LabelledTally, reach: Reach | None = None
) -> Iterator[tuple[language.Metric, Reach]]:
    """Each metric of an expression, with its reach."""
    tally = tallied.tally
    reach = reach or Reach(np.ones(len(tally), bool), everyone(tallied))
    match node:
        case language.Metric():
            yield node, reach
            if reach.around and node.name in _AGAINST_THE_REST:
                yield node, reach.around
        case language.Operation(operator, operands) if operator != language.EARLIER:
            for operand in operands:
                yield from reaches(operand, tallied, reach)
        case language.Subset(inner, condition, text):
            true, false = outcomes(condition, lambda test: categories_of(test, tallied, DECISION))
            share = _shares(tallied, everyone(tallied), reach.wanted, ~true & ~false)[0]
            narrowed = replace(
                reach,
                wanted=reach.wanted & true,
                scope=reach.scope.where(true),
                subsets=(*reach.subsets, text),
                untested={**reach.untested, f"cannot be tested for {text}": share},
                around=reach,
            )
            yield from reaches(inner, tallied, narrowed)
        case language.ByGroup(_, inner, columns):
            groups, reach = grouping(tallied, columns, reach.scope), replace(reach, around=None)
            scope = groups.scope.choose(groups.compared)
            if tallied.pieces.keys() & map(canonical, columns):
                yield from reaches(inner, tallied, _in_pieces(reach, groups, tallied))
                return
            unknown, small = (
                groups.scope.choose(left_out).covered & ~scope.covered
                for left_out in (groups.unknown, groups.small & ~groups.unknown)
            )
            option = tallied.minimum.option(tallied.rows)
            dropped = {
                **reach.dropped,
                f"have no {' or '.join(groups.columns)}": unknown,
                f"are in groups of {', '.join(groups.columns)} under {option}": small,
            }
            yield from reaches(inner, tallied, replace(reach, scope=scope, dropped=dropped))


def _in_pieces(reach: Reach, groups: Grouping, tallied: LabelledTally) -> Reach:
    """The reach of groups that share rows. A row may count once for each small group it is in."""
    tally, names = tallied.tally, ", ".join(groups.columns)
    small = groups.small & ~groups.unknown
    rows = tallied.weighted.whole(groups.pieces.choose(small), map(canonical, groups.columns))
    share = max(
        rows.total(size).sum() / (reach.scope.total(size).sum() or 1)
        for size in (tally.rows * (tally.mass > 0), tally.mass)
    )
    empty = tallied.unknown(groups.columns)
    cause = f"are in groups of {names} under {tallied.minimum.option(tallied.rows)}"
    return replace(
        reach,
        scope=groups.pieces.choose(groups.compared),
        dropped={**reach.dropped, f"have no {' or '.join(groups.columns)}": empty},
        untested={**reach.untested, cause: min(share, 1.0)},
    )


def _unmatched(expression: language.Expression, tallied: LabelledTally) -> dict[str, Mask]:
    """By cause, the entries that `within=` leaves out."""
    found: dict[str, Mask] = {}
    if language.has_strata(expression.node):
        for term in terms.walk(bind(expression, tallied, strict=False).term):
            if isinstance(term, terms.Across) and term.strata:
                cause = f"are in no stratum of {term.strata} that has every compared group"
                found[cause] = term.unmatched | found.get(cause, False)
    return found


def exclusions(expression: language.Expression, tallied: LabelledTally) -> Iterator[Exclusion]:
    """Each cause alone and all together; overall, and in each group that is compared."""
    tally = tallied.tally
    invalid = tally.skipped / max(tallied.rows + tally.skipped, 1)
    unmatched = _unmatched(expression, tallied)
    for metric, reach in reaches(for_task(expression, tallied.classes).node, tallied):
        yield from _of_metric(metric, reach, tallied, invalid, unmatched)
    columns = set(map(canonical, group_columns_in([expression])))
    for (axis, value), rows in tallied.skipped.items():
        if axis in columns and value:
            kept = tally.rows[tally.axes[axis].lookup([value]) == 0].sum()
            where = f"where {tallied.columns[axis]} = {value}"
            yield Exclusion(rows / (rows + kept), (_INVALID,), where)


def earlier_exclusions(expression: language.Expression, formula: Formula) -> Iterator[Exclusion]:
    """Those of the rows that its `before(…)` reads, and their groups that the new rows lack."""
    if formula.earlier:
        yield from exclusions(past([expression])[0], formula.earlier.tallied)
    for term in terms.walk(formula.term):
        if isinstance(term, terms.Earlier) and term.unmatched:
            largest = max(term.unmatched, key=term.unmatched.__getitem__)
            cause = f"are in groups with too few new rows to compare, such as {largest}"
            yield Exclusion(sum(term.unmatched.values()), (cause,))


def require_amounts(expression: language.Expression, tallied: LabelledTally, limit: float) -> None:
    """Refuse a fit that may have counted on rows with an empty amount to cost nothing."""
    amounts = {_no_amount(metric) for metric, _ in reaches(expression.node, tallied)}
    for found in exclusions(expression, tallied) if any(amounts) else ():
        if found.share > limit and len(found.causes) == 1 and found.causes[0] in amounts:
            rows = f"the rows {found.where}".strip()
            raise FairpostError(
                f"{found.share:.1%} of {rows} {found.causes[0]}, and a fit would take them to cost "
                "and earn nothing. Fill those cells in, with 0 if that is meant, or leave the rows "
                "out with a subset such as [not missing(COL)]."
            )


def _no_amount(metric: language.Metric) -> str:
    return f"have no {metric.amount.text}" if metric.amount else ""


def too_many(found: Iterable[Exclusion], limit: float) -> str | None:
    """A sentence on the plainest of those that pass the limit."""
    over = [exclusion for exclusion in found if exclusion.share > limit + 1e-12]
    if not over:
        return None
    worst = min(over, key=lambda e: (len(e.causes), -round(e.share, 9), len(e.where), e.where))
    causes = worst.causes[0]
    for earlier, cause in zip(worst.causes, worst.causes[1:], strict=False):
        causes += f" or {cause.removeprefix('have ') if earlier.startswith('have ') else cause}"
    share = f"{worst.share:.1%}"
    if share == f"{limit:.1%}" or (share == "100.0%" and worst.share < 1):
        share = f"{100 * worst.share:.6g}%"
    rows = f"the rows {worst.where}".strip()
    return f"{share} of {rows} {causes}, and --max-excluded is {limit:g}"


def _of_metric(
    metric: language.Metric,
    reach: Reach,
    tallied: LabelledTally,
    invalid: float,
    unmatched: Mapping[str, Mask],
) -> Iterator[Exclusion]:
    definition, tally, classes = CATALOGUE[metric.name], tallied.tally, tallied.classes
    axis = other_axis(metric.of_column) if metric.of_column else DECISION
    undecided = np.zeros(len(tally), bool)
    if definition.needs_decision or (definition.family == "any" and axis in tally.axes):
        undecided |= tallied.undecided(axis)
    if metric.against:
        undecided |= tallied.undecided(other_axis(metric.against))
    about, side = reach.wanted & ~undecided, ""
    if classes and definition.within is not None:
        name = classes.positive if metric.of_class is None else metric.of_class
        predicted = classes.class_codes[tally.codes(axis)]
        about &= (predicted >= 0) & ((predicted == classes.index(name)) == definition.within)
        side = f"{'decided' if definition.within else 'not decided'} {name}"
    unlabelled = {_NO_LABEL: ~tallied.labelled} if definition.needs_label else {}
    if metric.amount:
        unlabelled[_no_amount(metric)] = tally.codes(metric.amount.axis(DECISION)) == 0
    # A comparison is only as good as its thinnest member, so each group is measured too.
    for scope, elsewhere, lost in (
        (
            everyone(tallied),
            {_INVALID: invalid, **reach.untested},
            {**unmatched, **reach.dropped, **unlabelled},
        ),
        (reach.scope, {}, {**unmatched, **unlabelled}),
    ):
        shares = {cause: _shares(tallied, scope, about, mask) for cause, mask in lost.items()}
        together = np.any([np.zeros(len(tally), bool), *lost.values()], axis=0)
        kept = 1 - _shares(tallied, scope, about, together)
        others = {cause: np.full(len(scope), share) for cause, share in elsewhere.items()}
        others[_NO_DECISION] = _shares(tallied, scope, reach.wanted, undecided)
        kept *= np.prod([1 - share for share in others.values()], axis=0)
        for part in np.flatnonzero(kept < 1).tolist():
            tests = ", ".join(filter(None, [scope.names[part], *reach.subsets]))
            where = f"where {tests}" if tests else ""
            alone = [
                *(Exclusion(s[part], (c,), f"{side} {where}".strip()) for c, s in shares.items()),
                *(
                    Exclusion(s[part], (c,), "" if c in elsewhere else where)
                    for c, s in others.items()
                ),
            ]
            yield from alone
            yield Exclusion(1 - kept[part], tuple(e.causes[0] for e in alone if e.share), where)


def _shares(tallied: LabelledTally, scope: Scope, among: Mask, lost: Mask) -> Floats:
    """[parts]: by rows or by weight, whichever is more. Rows that weigh nothing are no loss."""
    mass = tallied.tally.mass
    # A negative weight leans on a row as much as a positive one does.
    scope, shares = scope.reweighted(np.abs(scope.weights)), np.zeros(len(scope))
    for size in (tallied.tally.rows * (mass > 0), mass):
        whole = scope.total(size * among)
        shares = np.maximum(shares, scope.total(size * (among & lost)) / np.where(whole, whole, 1))
    return shares
