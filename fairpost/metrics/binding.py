"""Binding an expression to a tally: which entries each of its sums runs over."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, replace
from functools import cached_property

import numpy as np

from fairpost.errors import FairpostError, quote, suggestion
from fairpost.frozen import frozen
from fairpost.metrics import language
from fairpost.metrics.amounts import is_amount
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.conditions import (
    Condition,
    OfDecision,
    OneOf,
    Test,
    outcomes,
    tests,
)
from fairpost.metrics.earlier import past, present
from fairpost.metrics.groups import Grouping, everyone, grouping, joined_names
from fairpost.metrics.labelled_tally import DECISION, LabelledTally, other_axis
from fairpost.metrics.membership import Scope
from fairpost.metrics.multicalibration import denoised
from fairpost.metrics.ranges import range_of
from fairpost.metrics.shorthands import for_task
from fairpost.metrics.standardizing import standardized
from fairpost.metrics.subsets import axis_of, categories_if, categories_of
from fairpost.metrics.terms import (
    Across,
    Apply,
    Background,
    Constant,
    Earlier,
    Rate,
    Term,
    Total,
    Undefined,
    evaluate,
    walk,
)
from fairpost.metrics.view import View
from fairpost.names import canonical, column_words
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.categories import Categories


@frozen(eq=False)
class Formula:
    term: Term
    tallied: LabelledTally
    axes: frozenset[str]  # those that it reads
    weighted: Term | None = None  # the weighted estimate, where groups are known by probability
    scores: frozenset[str] = frozenset()  # those that it reads; "" is the model's own
    span: tuple[float, float] = (-np.inf, np.inf)  # of the values that it can take
    earlier: "Formula | None" = None  # all that it reads of the earlier rows, as one formula

    @cached_property
    def amounts(self) -> tuple[str, ...]:
        """The tally's sums of amounts that it reads."""
        leaves = (term for term in walk(self.term) if isinstance(term, Rate | Total))
        return tuple(sorted({leaf.summed for leaf in leaves if is_amount(leaf.summed)}))

    def values(self, mass: Floats | None = None) -> Floats:
        """[parts, ...] under the tally's own mass, or under another of [entries, ...]."""
        return evaluate(self.term, self.tallied.tally.mass if mass is None else mass)

    def value(self, mass: Floats | None = None) -> float:
        """The value of its first part, or NaN where that is undefined."""
        return float(self.values(mass)[0])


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
    expression = for_task(expression, tallied.classes)
    binder, scope = _Binder(tallied, decision, strict), everyone(tallied)
    if by:
        binder, scope = binder.among(by.columns, scope, by.owner), by.pieces
    try:
        term = binder.term(expression.node, scope)
    except FairpostError as error:
        raise FairpostError(f"in {quote(expression.text)}: {error}") from None
    weighted = None
    if tallied.least_squares and tallied.probable(binder.used | binder.used_earlier):
        weighted = bind(expression, tallied.weighted, decision=decision, by=by, strict=False).term
    earlier = None
    if read := past([expression]):
        inner = Apply("+", tuple(t.inner for t in walk(term) if isinstance(t, Earlier)))
        axes = frozenset(binder.used_earlier)
        earlier = Formula(inner, _earlier_rows(tallied), axes, scores=_scores(read[0]))
    scores = _scores(present(expression))
    span = range_of(expression.node, len(tallied.classes) if tallied.classes else None)
    axes = frozenset(binder.used)
    return Formula(term, tallied, axes, weighted, scores, (span.low, span.high), earlier)


def as_ratio(gap: Formula) -> Formula:
    """The ratio of the same groups. Asked for straight after the gap's, its interval is cheap."""

    def turned(term: Term) -> Term:
        assert isinstance(term, Across)
        return replace(term, operator="ratio")

    weighted = gap.weighted and turned(gap.weighted)
    return replace(gap, term=turned(gap.term), weighted=weighted, span=(0, 1))


def _scores(expression: language.Expression) -> frozenset[str]:
    metrics = (n for n in language.walk(expression.node) if isinstance(n, language.Metric))
    scored = (m for m in metrics if CATALOGUE[m.name].reads_score)
    return frozenset(canonical(metric.of_score or "") for metric in scored)


def _earlier_rows(tallied: LabelledTally) -> LabelledTally:
    """Read as these rows are: with the same favorable class, and by the same estimate."""
    earlier = tallied.earlier
    if earlier is None:
        raise FairpostError("before() needs --against FILE.")
    if earlier.classes is not tallied.classes:
        earlier = replace(earlier, classes=tallied.classes)
    return earlier if tallied.least_squares else earlier.weighted


@frozen
class _Binder:
    tallied: LabelledTally
    decision: str
    strict: bool
    used: set[str] = field(default_factory=set)
    conditions: tuple[Condition, ...] = ()  # of the enclosing subsets
    cut: frozenset[str] = frozenset()  # the axes on which the scope has picked its entries
    around: Callable[[], Background] | None = None  # what the scope was last picked from
    steps: tuple[language.Subset | Sequence[str], ...] = ()  # the subsets and groupings so far
    used_earlier: set[str] = field(default_factory=set)

    def among(self, columns: Sequence[str], scope: Scope, owner: Ints) -> "_Binder":
        """The binder for groups of these columns, each within its `owner` among the parts."""
        axes = list(map(canonical, columns))
        self.used.update(axes)
        inside = self._inside(axes, scope, lambda: ~self.tallied.unknown(axes), owner)
        return replace(inside, steps=(*self.steps, columns))

    def _inside(
        self, axes: Iterable[str], scope: Scope, known: Callable[[], Mask], owner: Ints
    ) -> "_Binder":
        def around() -> Background:
            return Background(self.tallied.whole(scope.where(known()), self.cut), owner)

        return replace(self, cut=self.cut.union(axes), around=around)

    def term(self, node: language.Node, scope: Scope) -> Term:
        match node:
            case language.Number(value):
                return Constant(value, len(scope))
            case language.Operation(language.EARLIER, (inner,)):
                return self._earlier(inner, scope)
            case language.Operation(operator, operands):
                return Apply(operator, tuple(self.term(operand, scope) for operand in operands))
            case language.Subset(inner):
                inside, subset = self._subset(node, scope)
                return inside.term(inner, subset)
            case language.ByGroup():
                return self._across(node, scope)
            case language.Metric():
                return self._metric(node, scope)

    def _subset(self, node: language.Subset, scope: Scope) -> tuple["_Binder", Scope]:
        true, false = outcomes(node.condition, self._axis)
        axes = (axis_of(test, self.tallied, self.decision) for test in tests(node.condition))
        inside = self._inside(axes, scope, lambda: true | false, np.arange(len(scope)))
        conditions, steps = (*self.conditions, node.condition), (*self.steps, node)
        subset = scope.where(true).named([joined_names(name, node.text) for name in scope.names])
        return replace(inside, conditions=conditions, steps=steps), subset

    def _earlier(self, node: language.Node, scope: Scope) -> Term:
        """The same subsets and groups of the earlier rows, matched by their values."""
        old = _Binder(_earlier_rows(self.tallied), self.decision, False, self.used_earlier)
        old, old_scope, old_values = old._retraced(self.steps, small=False)
        _, own, values = _Binder(self.tallied, self.decision, False)._retraced(self.steps, True)
        places = {value: place for place, value in enumerate(old_values)}
        by_name = {name: places.get(v, -1) for name, v in zip(own.names, values, strict=True)}
        place = np.array([by_name[name] for name in scope.names], np.intp)
        inner = old.term(node, old_scope)
        found = np.append(evaluate(inner, old.tallied.tally.mass), np.nan)
        sizes = old_scope.total(old.tallied.tally.mass)
        alone = np.setdiff1d(np.flatnonzero(sizes > 0), place).tolist()
        unmatched = {old_scope.names[part]: sizes[part] / sizes.sum() for part in alone}
        return Earlier(inner, place, found[place], scope.names, unmatched)

    def _retraced(
        self, steps: Sequence[language.Subset | Sequence[str]], small: bool
    ) -> tuple["_Binder", Scope, list[tuple[str, ...]]]:
        """Where these steps lead, and each part's canonical group values."""
        binder, scope = self, everyone(self.tallied)
        values: list[tuple[str, ...]] = [()]
        for step in steps:
            if isinstance(step, language.Subset):
                binder, scope = binder._subset(step, scope)
                continue
            groups = grouping(self.tallied, step, scope, binder.cut)
            kept = ~groups.small | small
            values = [
                (*values[groups.owner[group]], *map(canonical, groups.values[group]))
                for group in np.flatnonzero(kept).tolist()
            ]
            binder, scope = (
                binder.among(step, scope, groups.owner[kept]),
                groups.pieces.choose(kept),
            )
        return binder, scope, values

    def _axis(self, test: Test) -> Categories:
        self.used.add(axis_of(test, self.tallied, self.decision))
        axis = categories_of(test, self.tallied, self.decision)
        if isinstance(test, OneOf) and self.strict and axis.levels:
            levels = self.tallied.membership(test.column).names
            known = {"", *map(test.form, levels)}
            if absent := [value for value in test.values if test.form(value) not in known]:
                raise FairpostError(
                    f"no row has {quote(absent[0])} in column {quote(test.column)}. "
                    f"{suggestion(absent[0], levels)}"
                )
        return axis

    def _reachable(self) -> Mask | None:
        """[entries]: those that the enclosing subsets could hold, if they test the decision."""
        if not any(isinstance(t, OfDecision) for c in self.conditions for t in tests(c)):
            return None
        classes = self.tallied.classes

        def holds_if(decision: int) -> Mask:
            def axis(test: Test) -> Categories:
                if isinstance(test, OfDecision):
                    return categories_if(test, self.tallied, decision)
                return self._axis(test)

            return ~np.any([outcomes(c, axis)[1] for c in self.conditions], axis=0)

        return np.any(list(map(holds_if, range(len(classes.decisions) if classes else 1))), axis=0)

    def _across(self, node: language.ByGroup, scope: Scope) -> Term:
        groups = grouping(self.tallied, node.columns, scope, self.cut)
        owner, small = groups.owner[groups.compared], groups.small & ~groups.unknown
        inside = self.among(node.columns, scope, owner)
        across = Across(
            node.operator,
            inside.term(node.inner, groups.pieces.choose(groups.compared)),
            groups.scope.choose(groups.compared),
            owner,
            len(scope),
            node.text,
            groups.columns,
            (int(small.sum()), int(groups.rows[small].sum())),
        )
        if node.denoised:
            return replace(across, inner=denoised(across.inner, owner, self.tallied))
        if not node.within:
            return across
        for column in node.within:
            if canonical(column) in (*self.tallied.pieces, *map(canonical, node.columns)):
                raise FairpostError(
                    f"within= needs a column that puts each row in one stratum and is not "
                    f"compared, which {quote(column)} is not."
                )
        self.used.update(map(canonical, node.within))
        strata = grouping(self.tallied, node.within)
        whole = replace(self, around=inside.around).term(node.inner, scope)
        known, name = strata.scope.choose(~strata.unknown), column_words(strata.columns, ", ")
        return standardized(across, whole, known, self.tallied.tally.mass, name)

    def _metric(self, node: language.Metric, scope: Scope) -> Term:
        definition, classes = CATALOGUE[node.name], self.tallied.classes
        for axis in sorted(self.tallied.pieces.keys() & self.cut):
            if self.tallied.least_squares and (fault := self.tallied.pieces[axis].fault):
                return Undefined(fault, len(scope))
        scope = self.tallied.whole(scope, self.cut)
        view = View(
            self.tallied,
            scope,
            node.name,
            other_axis(node.of_column) if node.of_column else self.decision,
            other_axis(node.against) if node.against else None,
            node.of_class,
            self.used,
            around=self.around,
            score=canonical(node.of_score or ""),
            amount=node.amount,
        )
        term = definition.build(view)
        if isinstance(term, Total):
            term = replace(term, reachable=self._reachable())
        elif isinstance(term, Apply):
            term = replace(term, span=definition.span)
        only = self.tallied.only_labelled_decision(view.axis) if definition.needs_label else None
        if only is None or classes is None:
            return term
        predicted = classes.class_codes[only]
        if (
            definition.within is not None
            and predicted >= 0
            and definition.within == (predicted == view.class_code)
        ):
            return term
        if (self.tallied.tally.codes(view.axis)[scope.entries] == only).all():
            return term
        return Undefined(
            f"only rows decided {quote(classes.decisions.names[only])} have labels", len(scope)
        )
