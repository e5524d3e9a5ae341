"""From an expression bound to a tally to the same function of the share.

The tally has an entry for each stratum and decision: the first stratum under each, and so on.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.strata import Statistic, Strata
from fairpost.methods.constrain.solver.sublevel import NotConvexError
from fairpost.methods.constrain.solver.terms import (
    Affine,
    Geomean,
    Largest,
    Quotient,
    ShareTerm,
    Smallest,
)
from fairpost.metrics import terms as bound
from fairpost.metrics.membership import Scope
from fairpost.tables.arrays import Floats, Ints


@frozen
class Translator:
    strata: Strata
    mass: Floats  # [strata] as counted: 0 where every row has weight 0

    def parts(self, term: bound.Term) -> list[ShareTerm]:
        """One term for each part of a bound term that is defined."""
        match term:
            case bound.Total(amount, scope):
                return [part.statistic(amount, None) for part in self._members(scope)]
            case bound.Rate():
                return [part.rate(term) for part in self._members(term.scope)]
            case bound.Apply(operator, operands):
                columns = zip(*map(self.parts, operands), strict=True)
                return [self.apply(operator, column) for column in columns]
            case bound.Across(operator, inner):
                groups = self.parts(inner)
                return [self.apply(operator, groups[members]) for members in term.members()]
        mass = np.repeat(self.mass, self.strata.decisions)
        return [Affine(float(value)) for value in bound.evaluate(term, mass)]

    def _members(self, scope: Scope) -> Iterator[_Part]:
        decisions = self.strata.decisions
        members = scope.where(np.repeat(self.mass > 0, decisions)).members()
        for name, (entries, weights) in zip(scope.names, members, strict=True):
            strata, place = np.unique(entries // decisions, return_inverse=True)
            by_decision = np.zeros((decisions, len(strata)))
            by_decision[entries % decisions, place] = weights
            yield _Part(name, strata, by_decision)

    def apply(self, operator: str, operands: Sequence[ShareTerm]) -> ShareTerm:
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

    def _divide(self, numerator: ShareTerm, denominator: ShareTerm) -> ShareTerm:
        if divisor := self.fixed(denominator):
            return terms.scale(numerator, 1 / divisor)
        if not terms.never_negative(denominator, self.strata):
            raise NotConvexError
        return Quotient(numerator, denominator)

    def fixed(self, term: ShareTerm) -> float | None:
        """The term's value, if no decision moves it."""
        for leaf in terms.leaves(term):
            offset, _, gains = leaf.line(self.strata)
            if np.abs(gains).max(initial=0) > 1e-12 * abs(offset):
                return None
        return terms.value(term, self.strata, np.zeros(self.strata.size))


@frozen
class _Part:
    name: str
    strata: Ints  # [own]
    weights: Floats  # [decisions, own]: the membership of a stratum's rows under each decision

    def rate(self, rate: bound.Rate) -> ShareTerm:
        under = self._weighted(rate.denominator)
        among = {"under": under, "among": rate.lacking.removeprefix("no "), "rate": rate.name}
        if (under == under[0]).all():
            return self.statistic(rate.numerator, under[0], **among)
        everyone = np.ones(len(self.strata))
        sides = (rate.numerator, rate.denominator)
        return Quotient(*(self.statistic(side, everyone, **among) for side in sides))

    def statistic(self, numerator: Floats, denominator: Floats | None, **among: Any) -> Affine:
        estimate = bool((self.weights < 0).any() and (numerator >= 0).all())
        statistic = Statistic(
            self.strata, self._weighted(numerator), denominator, self.name, estimate, **among
        )
        return Affine(0.0, {statistic: 1.0})

    def _weighted(self, values: Floats) -> Floats:
        """[decisions, own] from [entries]."""
        return values.reshape(-1, len(self.weights))[self.strata].T * self.weights
