"""An objective and requirements on the errors, posed for the linear solver."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.regress.solver.moments import FEATURES, Coordinates, Moments
from fairpost.metrics.amounts import DECISIONS
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.explain import reason
from fairpost.metrics.groups import grouping
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LabelledTally
from fairpost.metrics.language import ByGroup, Expression, Metric, Requirement, parse_expression
from fairpost.metrics.syntax import column_text
from fairpost.metrics.terms import Term
from fairpost.names import column_sets
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.features import MIN_ROWS

MSE = parse_expression("mse")
MEAN_PREDICTION = DECISIONS.axis(BEFORE)  # the sum behind `average(decision)`


def mse_across(operator: str, groups: Sequence[str]) -> Expression:
    """`gap(mse, by=…)` or the like, over the intersection of the columns."""
    names = list(map(column_text, groups))
    by = f"[{', '.join(names)}]" if names[1:] else names[0]
    node = ByGroup(operator, Metric("mse"), tuple(groups), "mse")
    return Expression(f"{operator}(mse, by={by})", node)


def defined(expression: Expression, tallied: LabelledTally, axis: str = DECISION) -> Formula:
    formula = bind(expression, tallied, decision=axis)
    if math.isnan(formula.value()):
        raise FairpostError(f"{quote(expression.text)} is undefined: {reason(formula)}.")
    return formula


def labelled_rows(tallied: LabelledTally) -> Floats:
    """[entries]: the number of rows that have a label and some weight."""
    return tallied.tally.rows * (tallied.labelled & (tallied.tally.mass > 0)) * 1.0


@frozen
class ErrorLimit:
    """left + margin <= right, in every part."""

    left: Term
    right: Term | Floats  # or fixed values [parts]
    margin: float = 0.0


@frozen
class LinearProblem:
    tallied: LabelledTally  # of the score as it is, on the axis BEFORE; the terms are bound to it
    examples: Ints  # [entries of the moments]: a tally entry in each, whose groups it shares
    moments: Moments
    ridge: float
    pooled: Floats  # [2]: the shift and stretch of the cells that are not free
    objective: Term
    limits: Sequence[ErrorLimit] = ()

    @classmethod
    def least_squares(
        cls, tallied: LabelledTally, examples: Ints, moments: Moments, ridge: float | None
    ) -> LinearProblem:
        """The default ridge is the prior that the features explain as much as the noise."""
        if ridge is None:
            tally, labelled = tallied.tally, tallied.labelled
            effective_rows = tally.mass[labelled].sum() ** 2 / tally.squares[labelled].sum()
            ridge = float(len(moments.products[0, FEATURES]) / effective_rows)
        pooled: Floats = np.zeros(2)
        if not moments.free.all() and moments.rows.sum() >= MIN_ROWS:
            coordinates = Coordinates.of(moments, ridge, pooled)
            pooled = moments.pooled(coordinates.coefficients(coordinates.least_squares()).slopes)
        return cls(tallied, examples, moments, ridge, pooled, defined(MSE, tallied, BEFORE).term)

    def term(self, expression: Expression) -> Term:
        return defined(expression, self.tallied, BEFORE).term

    def posed(self, objective: Expression, requirements: Sequence[Requirement]) -> LinearProblem:
        limits = [
            ErrorLimit(self.term(low), self.term(high)) for low, high in map(ordered, requirements)
        ]
        return replace(self, objective=self.term(objective), limits=limits)

    def sparing(self, groups: Sequence[str]) -> LinearProblem:
        """Adds limits that keep the mse from rising in any group of these columns."""
        limits = list(self.limits)
        for columns in column_sets(groups):
            parts = grouping(self.tallied, columns)
            # A limit on a smaller group would bend everyone's rule to a few people's labels.
            enough = parts.scope.total(labelled_rows(self.tallied)) >= MIN_ROWS
            if (spared := enough & ~parts.small).any():
                now = bind(MSE, self.tallied, decision=BEFORE, by=parts.choose(spared))
                limits.append(ErrorLimit(now.term, now.values()))
        return replace(self, limits=limits)

    def tightened(
        self, requirements: Sequence[Requirement], decided: LabelledTally
    ) -> LinearProblem:
        """Aims further inside each requirement that the decided rows broke."""
        limits = list(self.limits)
        for place, requirement in enumerate(requirements):
            smaller, larger = (bind(side, decided).value() for side in ordered(requirement))
            if smaller >= larger:
                margin = 2 * max(limits[place].margin, smaller - larger)
                limits[place] = replace(limits[place], margin=margin)
        return replace(self, limits=limits)


def ordered(requirement: Requirement) -> tuple[Expression, Expression]:
    """The side that must be the smaller, and the other."""
    sides = requirement.left, requirement.right
    return sides if "<" in requirement.sign else sides[::-1]
