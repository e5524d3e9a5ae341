"""Binding an expression to a tally: which entries each of its sums runs over."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fairpost.errors import FairpostError, quote, suggestion
from fairpost.metrics import language
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.conditions import (
    Condition,
    OfDecision,
    OneOf,
    Test,
    match_form,
    outcomes,
    tests,
)
from fairpost.metrics.labelled_tally import DECISION, LabelledTally, other_axis
from fairpost.metrics.membership import Scope
from fairpost.metrics.subsets import axis_of, categories_of
from fairpost.metrics.terms import Across, Apply, Constant, Term, Total, Undefined, evaluate
from fairpost.metrics.view import View
from fairpost.names import canonical, describe
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.categories import Categories

MAX_GROUPS = 100_000


@dataclass(frozen=True, eq=False)
class Formula:
    term: Term
    tallied: LabelledTally
    axes: frozenset[str]  # those that it reads

    def values(self, mass: Floats | None = None) -> Floats:
        """[parts, ...] under the tally's own mass, or under another of [entries, ...]."""
        return evaluate(self.term, self.tallied.tally.mass if mass is None else mass)

    def value(self, mass: Floats | None = None) -> float:
        """NaN where it is undefined."""
        return float(self.values(mass)[0])


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups that some columns make, including those with an empty cell."""

    columns: tuple[str, ...]
    scope: Scope
    values: Sequence[tuple[str, ...]]  # [groups]
    owner: Ints  # [groups]: the part of the enclosing scope
    rows: Ints  # [groups]
    unknown: Mask  # [groups]: one of the values is missing
    small: Mask  # [groups]: too few rows, all of weight 0, or suppressed

    @property
    def compared(self) -> Mask:
        return ~self.unknown & ~self.small


def everyone(tallied: LabelledTally) -> Scope:
    return Scope.of_codes(np.zeros(len(tallied.tally), np.intp), [""])


def grouping(
    tallied: LabelledTally, columns: Sequence[str], within: Scope | None = None
) -> Grouping:
    within, tally = everyone(tallied) if within is None else within, tallied.tally
    spelled = tuple(tallied.columns[canonical(column)] for column in columns)
    occupied = np.bincount(within.parts, minlength=len(within)) > 0
    scope, owner = within.choose(occupied), np.flatnonzero(occupied)
    levels: list[Categories] = []  # for each column, the value of each group
    for column in columns:
        membership = tallied.membership(column)
        scope, outer, inner = scope.cross(membership)
        owner = owner[outer]
        levels = [*(earlier[outer] for earlier in levels), Categories(inner, membership.names)]
    if len(scope) > MAX_GROUPS:
        raise FairpostError(
            f"{' and '.join(map(quote, spelled))} make {len(scope):,} groups together and the "
            f"limit is {MAX_GROUPS:,}. Use fewer columns, or coarser ones."
        )
    values = [tuple(x.levels[x.codes[group]] for x in levels) for group in range(len(scope))]
    names = [
        _joined(within.names[part], describe(spelled, value) if value else "")
        for part, value in zip(owner.tolist(), values, strict=True)
    ]
    scope = scope.named(names)
    rows = scope.total(tally.rows).round().astype(np.int64)
    unknown = np.array(["" in value for value in values], bool)
    small = (rows < tallied.fewest_rows) | (scope.total(tally.mass) <= 0)
    small |= tallied.hidden(scope)
    return Grouping(spelled, scope, values, owner, rows, unknown, small)


def bind(
    expression: language.Expression,
    tallied: LabelledTally,
    *,
    decision: str = DECISION,
    by: Grouping | None = None,
    strict: bool = True,
) -> Formula:
    """One value for all rows, or one for each group of `by`.

    Unless `strict` is off, a group value that no row has is taken for a slip and refused.
    """
    binder = _Binder(tallied, decision, strict, {canonical(c) for c in by.columns} if by else set())
    try:
        term = binder.term(expression.node, by.scope if by else everyone(tallied))
    except FairpostError as error:
        raise FairpostError(f"in {quote(expression.text)}: {error}") from None
    return Formula(term, tallied, frozenset(binder.used))


@dataclass(frozen=True)
class _Binder:
    tallied: LabelledTally
    decision: str
    strict: bool
    used: set[str] = field(default_factory=set)
    conditions: tuple[Condition, ...] = ()  # of the enclosing subsets

    def term(self, node: language.Node, scope: Scope) -> Term:
        match node:
            case language.Number(value):
                return Constant(value, len(scope))
            case language.Operation(operator, operands):
                return Apply(operator, tuple(self.term(operand, scope) for operand in operands))
            case language.Subset(inner, condition, text):
                subset = scope.where(outcomes(condition, self._axis)[0])
                inside = replace(self, conditions=(*self.conditions, condition))
                return inside.term(inner, subset.named([_joined(n, text) for n in scope.names]))
            case language.ByGroup():
                return self._across(node, scope)
            case language.Metric():
                return self._metric(node, scope)

    def _axis(self, test: Test) -> Categories:
        self.used.add(axis_of(test, self.tallied, self.decision))
        axis = categories_of(test, self.tallied, self.decision)
        if isinstance(test, OneOf) and self.strict and axis.levels:
            known = {"", *map(match_form, axis.levels)}
            if absent := [value for value in test.values if match_form(value) not in known]:
                raise FairpostError(
                    f"no row has {quote(absent[0])} in column {quote(test.column)}. "
                    f"{suggestion(absent[0], axis.levels)}"
                )
        return axis

    def _reachable(self) -> Mask | None:
        """[entries]: those that the enclosing subsets could hold, if they test the decision."""
        if not any(isinstance(t, OfDecision) for c in self.conditions for t in tests(c)):
            return None
        either = Categories.numbered(np.full(len(self.tallied.tally), 2), 3)

        def axis(test: Test) -> Categories:
            return either if isinstance(test, OfDecision) else self._axis(test)

        reachable: Mask = ~np.any([outcomes(c, axis)[1] for c in self.conditions], axis=0)
        return reachable

    def _across(self, node: language.ByGroup, scope: Scope) -> Term:
        self.used.update(map(canonical, node.columns))
        groups = grouping(self.tallied, node.columns, scope)
        members = groups.scope.choose(groups.compared)
        small = groups.small & ~groups.unknown
        return Across(
            node.operator,
            self.term(node.inner, members),
            members,
            groups.owner[groups.compared],
            len(scope),
            node.text,
            groups.columns,
            (int(small.sum()), int(groups.rows[small].sum())),
        )

    def _metric(self, node: language.Metric, scope: Scope) -> Term:
        definition, classes = CATALOGUE[node.name], self.tallied.classes
        view = View(
            self.tallied,
            scope,
            node.name,
            other_axis(node.of_column) if node.of_column else self.decision,
            other_axis(node.against) if node.against else None,
            classes.index(node.of_class) if classes and node.of_class is not None else None,
            self.used,
        )
        term = definition.build(view)
        if isinstance(term, Total):
            term = replace(term, reachable=self._reachable())
        only = self.tallied.only_labelled_decision(view.axis) if definition.needs_label else None
        if only is None or classes is None:
            return term
        if definition.within is not None and definition.within == (only == view.class_code):
            return term
        if (self.tallied.tally.codes(view.axis)[scope.entries] == only).all():
            return term
        return Undefined(f"only rows decided {quote(classes.names[only])} have labels", len(scope))


def _joined(outer: str, inner: str) -> str:
    return f"{outer}, {inner}" if outer and inner else outer or inner
