"""From an expression bound to a tally to the same function of the share.

The tally has two entries for each stratum: its rows decided negative, then decided positive.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.strata import Statistic, Strata
from fairpost.methods.constrain.solver.sublevel import NotConvexError
from fairpost.methods.constrain.solver.terms import (
    Affine,
    Geomean,
    Largest,
    Quotient,
    Smallest,
    Term,
)
from fairpost.metrics import terms as bound
from fairpost.tables.arrays import Floats, Ints


@dataclass(frozen=True)
class Translator:
    strata: Strata
    mass: Floats  # [strata] as counted: 0 where every row has weight 0

    def parts(self, term: bound.Term) -> list[Term]:
        """One term for each part of a bound term that is defined."""
        match term:
            case bound.Total(amount, scope):
                return [_statistic(own, amount, None, name) for own, name in self._members(scope)]
            case bound.Rate():
                return [self._rate(term, own, name) for own, name in self._members(term.scope)]
            case bound.Apply(operator, operands):
                columns = zip(*map(self.parts, operands), strict=True)
                return [self.apply(operator, column) for column in columns]
            case bound.Across(operator, inner):
                groups = self.parts(inner)
                return [self.apply(operator, groups[members]) for members in term.members()]
        return [Affine(float(value)) for value in bound.evaluate(term, np.repeat(self.mass, 2))]

    def _members(self, scope: bound.Scope) -> list[tuple[Ints, str]]:
        part = np.where(self.mass > 0, scope.part[::2], -1)
        order = np.argsort(part, kind="stable")
        ends = np.searchsorted(part[order], np.arange(len(scope) + 1))
        return [(order[ends[i] : ends[i + 1]], name) for i, name in enumerate(scope.names)]

    def _rate(self, rate: bound.Rate, own: Ints, name: str) -> Term:
        negative, positive = _by_decision(rate.denominator, own)
        if np.array_equal(negative, positive):
            return _statistic(own, rate.numerator, negative, name)
        everyone = np.ones(len(own))
        top, bottom = (
            _statistic(own, x, everyone, name) for x in (rate.numerator, rate.denominator)
        )
        return Quotient(top, bottom)

    def apply(self, operator: str, operands: Sequence[Term]) -> Term:
        """An operator of the language, or a comparison of groups, on translated operands."""
        first, last, members = operands[0], operands[-1], tuple(operands)
        match operator:
            case "+":
                return terms.add(*operands)
            case "-":
                return terms.subtract(first, last)
            case "mean":
                return terms.scale(terms.add(*operands), 1 / len(operands))
            case "min" | "max" | "geomean" if len(operands) == 1:
                return first
            case "gap":
                return terms.subtract(Largest(members), Smallest(members))
            case "ratio":
                return self._divide(Smallest(members), Largest(members))
        fixed = [self.fixed(operand) for operand in operands]
        if None not in fixed:
            return Affine(float(bound.OPERATORS[operator](*np.array(fixed)[:, None])[0]))
        match operator, fixed:
            case "abs", _:
                return Largest((first, terms.scale(first, -1.0)))
            case "min" | "max", _:
                return Smallest(members) if operator == "min" else Largest(members)
            case "geomean", _ if all(terms.never_negative(x, self.strata) for x in operands):
                return Geomean(members)
            case "*", [float(factor), None] | [None, float(factor)]:
                return terms.scale(first if fixed[0] is None else last, factor)
            case "/", _:
                return self._divide(first, last)
        raise NotConvexError

    def _divide(self, numerator: Term, denominator: Term) -> Term:
        if divisor := self.fixed(denominator):
            return terms.scale(numerator, 1 / divisor)
        if not terms.never_negative(denominator, self.strata):
            raise NotConvexError
        return Quotient(numerator, denominator)

    def fixed(self, term: Term) -> float | None:
        """The term's value, if no decision moves it."""
        for leaf in terms.leaves(term):
            offset, gains = leaf.line(self.strata)
            if np.abs(gains).max() > 1e-12 * abs(offset):
                return None
        return terms.value(term, self.strata, np.zeros(len(self.strata)))


def _by_decision(values: Floats, own: Ints) -> Floats:
    """[2, own]"""
    return values.reshape(-1, 2)[own].T.astype(np.float64)


def _statistic(own: Ints, numerator: Floats, denominator: Floats | None, name: str) -> Affine:
    return Affine(0.0, {Statistic(own, _by_decision(numerator, own), denominator, name): 1.0})
