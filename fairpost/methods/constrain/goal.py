"""What the user asked for, and the same as a problem to solve."""

from __future__ import annotations

import json
import keyword
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.problem import Limit, Problem
from fairpost.methods.constrain.solver.sublevel import NotConvexError
from fairpost.methods.constrain.solver.terms import Affine, Largest, Term
from fairpost.methods.constrain.solver.translate import Translator
from fairpost.methods.constrain.survey import Survey
from fairpost.metrics.binding import bind, grouping
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.explain import reason, spoilt_by_some_groups
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.language import (
    Expression,
    Metric,
    Node,
    Number,
    Operation,
    Requirement,
    Subset,
    parse_expression,
    parse_requirements,
)
from fairpost.metrics.plan import metrics_in
from fairpost.reports.audit import column_sets
from fairpost.tables.classes import Classes

ACCURACY = parse_expression("accuracy")
_HARMS = ("error", "fp", "fn", "fpr", "fnr", "fdr", "false_omission_rate", "churn")
_STRICTLY = 1e-7  # well above the solver's tolerance
_NEAREST = {
    "mcc": "gmean, balanced_accuracy or f1",
    "macro_f1": "f1, gmean or balanced_accuracy",
    "gmean": "a floor, such as min(gmean, by=sex) >= 0.7",
    **{name: f"a floor, such as min({name}, by=sex) >= 0.7" for name in ("precision", "npv", "f1")},
    **{
        name: f"a cap, such as max({name}, by=sex) <= 0.3"
        for name in ("fdr", "false_omission_rate")
    },
}


@dataclass(frozen=True)
class Goal:
    objective: Expression
    maximize: bool
    stated: Sequence[Requirement]
    no_harm: Sequence[Expression]
    floors: Sequence[Requirement] = ()  # what --no-harm asks of each group

    @classmethod
    def of(cls, options: ConstrainOptions) -> Goal:
        goal = cls(
            parse_expression(options.maximize or options.minimize or ACCURACY.text),
            not options.minimize,
            parse_requirements(options.require),
            list(map(parse_expression, options.no_harm)),
        )
        for expression in goal.expressions():
            for metric in metrics_in([expression]):
                if CATALOGUE[metric.name].family in ("score", "ranking"):
                    raise FairpostError(
                        f"in {quote(expression.text)}: {metric.name} judges the score, which no "
                        "decision changes. Test it with `fairpost check`."
                    )
        first = goal.stated[0] if goal.stated else None
        if options.sweep and (not first or fixed_limit(first) is None or first.sign == "=="):
            raise FairpostError(
                "--sweep varies the first --require, which must be an inequality that ends in a "
                "number, as in "
                "'demographic_parity(sex) <= 0.05'."
            )
        swept = (f"{first.left.text} {first.sign} {x:.12g}" for x in options.limits() if first)
        refuse_idle([*options.require, *swept], gate=False, classes=2)
        return goal

    @property
    def requirements(self) -> list[Requirement]:
        return [*self.stated, *self.floors]

    def expressions(self) -> list[Expression]:
        return [self.objective, *(r.difference for r in self.stated), *self.no_harm]

    def with_floors(self, survey: Survey, groups: Sequence[str]) -> Goal:
        texts = (text for metric in self.no_harm for text in _floors(metric, survey, groups))
        return replace(self, floors=parse_requirements(texts))

    def problem(self, survey: Survey, confidence: float | None) -> Problem:
        """Without its ladders."""
        objective = terms.scale(_term(self.objective, survey), -1.0 if self.maximize else 1.0)
        limits = [Limit(_excess(r, survey), r in self.stated) for r in self.requirements]
        tiebreak = None
        if self.objective.node != ACCURACY.node and survey.tallied.labelled.any():
            tiebreak = terms.scale(_term(ACCURACY, survey), -1.0)
        problem = Problem(survey.strata, [], objective, tuple(limits), tiebreak, confidence)
        self._require_solvable(problem)
        return problem

    def _require_solvable(self, problem: Problem) -> None:
        """One anchor can be searched for, in a requirement."""
        level, spare = problem.value(np.full(len(problem.strata), 0.5)), 1
        stated = zip(self.requirements, problem.requirements, strict=True)
        cases = [(r.difference, limit.excess, 0.0) for r, limit in stated]
        for expression, term, at in [*cases, (self.objective, problem.objective, level)]:
            try:
                spare -= len(problem.conditions(term, at).anchored) * (
                    1 + (expression is self.objective)
                )
            except NotConvexError:
                spare = -1
            if spare < 0:
                raise _unsolvable(expression)


def fixed_limit(requirement: Requirement) -> float | None:
    node = requirement.right.node
    return float(node.value) if isinstance(node, Number) else None


def direction(requirement: Requirement) -> int:
    """The way in which the right side moves to loosen the requirement."""
    return -1 if requirement.sign.startswith(">") else 1


def benefit(node: Node, classes: Classes | None) -> int | None:
    """1 if more is better for a group, -1 if worse, 0 if neither; None if unclear."""
    match node:
        case Number() | Metric("count" | "base_rate"):
            return 0
        case Metric("selection_rate", of_class) if classes:
            counted = classes.index(of_class or classes.positive)
            return 1 if counted in classes.favored else -1
        case Metric(name):
            return -1 if name in _HARMS else 1
        case Subset(inner):
            return benefit(inner, classes)
        case Operation("+" | "-" | "*" | "/" | "min" | "max" as operator, operands):
            signs = [benefit(operand, classes) for operand in operands]
            if None in signs:
                return None
            ways = [sign or 0 for sign in signs]
            if operator in "-/":
                ways[1] *= -1
            if operator in "*/" and any(isinstance(x, Number) and x.value < 0 for x in operands):
                ways = [-way for way in ways]
            return None if {1, -1} <= set(ways) else max(ways, key=abs)
    return None


def _floors(metric: Expression, survey: Survey, groups: Sequence[str]) -> Iterator[str]:
    if not groups:
        raise FairpostError("--no-harm needs groups to protect. Name their column with --group.")
    if not (way := benefit(metric.node, survey.tallied.classes)):
        raise FairpostError(
            f"--no-harm {quote(metric.text)}: which way is harm? Name a plain metric, "
            "or state each group's limit with --require."
        )
    up = way > 0
    name = metric.text if metric.text.isidentifier() else f"({metric.text})"
    for columns in column_sets(groups):
        found = grouping(survey.crossed, columns)
        began = bind(metric, survey.crossed, by=found).values(survey.masses(survey.plain_share()))
        for group in np.flatnonzero(found.compared & ~np.isnan(began)).tolist():
            tests = map(_test, found.columns, found.values[group])
            limit = (math.floor if up else math.ceil)(round(began[group] * 1e9, 4)) / 1e9
            yield f"{name}[{' and '.join(tests)}] {'>=' if up else '<='} {limit!r}"


def _test(column: str, value: str) -> str:
    column_text, value_text = (json.dumps(text, ensure_ascii=False) for text in (column, value))
    plain = column.isidentifier() and not keyword.iskeyword(column)
    return f"{column if plain else f'col({column_text})'} == {value_text}"


def _excess(requirement: Requirement, survey: Survey) -> Term:
    difference = _term(requirement.difference, survey)
    return excess_of(requirement, difference, difference)


def excess_of(requirement: Requirement, low: Term, high: Term) -> Term:
    """At most 0 where the requirement holds for any difference of its sides from low to high."""
    if requirement.sign == "==":
        return Largest((high, terms.scale(low, -1.0)))
    room = (
        0.0 if "=" in requirement.sign else _STRICTLY * max(1, abs(fixed_limit(requirement) or 0))
    )
    return terms.add(high if direction(requirement) > 0 else terms.scale(low, -1.0), Affine(room))


def _term(expression: Expression, survey: Survey) -> Term:
    formula = bind(expression, survey.crossed)
    # An uneven policy, under which no rate that can be defined lacks rows and no two coincide.
    mass = survey.masses(np.random.default_rng(0).uniform(0.25, 0.75, len(survey.strata)))
    if np.isnan(formula.value(mass)):
        way_out = "Fit on other rows"
        if spoilt_by_some_groups(formula, mass):
            way_out = "Leave small groups out with --min-group-size"
        raise FairpostError(
            f"{quote(expression.text)} is undefined whatever the decisions: "
            f"{reason(formula, mass=mass)}. {way_out}, or use another metric."
        )
    try:
        return Translator(survey.strata, survey.tallied.tally.mass).parts(formula.term)[0]
    except NotConvexError:
        raise _unsolvable(expression) from None


def _unsolvable(expression: Expression) -> FairpostError:
    names = [metric.name for metric in metrics_in([expression])]
    nearest = next(
        (_NEAREST[name] for name in names if name in _NEAREST),
        "a cap on a gap, abs or max; a floor on a ratio or min; or sums of rates",
    )
    return FairpostError(
        f"in {quote(expression.text)}: no linear program expresses this, so its optimum is out of "
        f"reach. The nearest form that works is {nearest}."
    )
