"""Rewrite `term <= level` as convex conditions, for terms that are not themselves convex.

    N / D <= c       is   N - c D <= 0, with D above zero        precision, F1, a ratio
    max(a, b) <= c   is   a <= c and b <= c                      the worst group's precision
    P + Q <= c       is   P <= t and Q <= c - t, for some t      a precision gap

The last leaves one number, the anchor t, to be searched for outside the linear program.
"""

from dataclasses import dataclass, field

from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.strata import Statistic, Strata
from fairpost.methods.constrain.solver.terms import Affine, Largest, Quotient, ShareTerm, Sum
from fairpost.tables.arrays import Floats


class NotConvexError(Exception):
    """No linear program, nor a search along one number, expresses this condition."""


@dataclass
class Sublevel:
    """Collects the conditions of one inequality."""

    strata: Strata
    anchor: float
    reference: Floats  # [slots] the policy near which each excess is in the term's own units
    excesses: list[ShareTerm] = field(default_factory=list)  # convex; each must be at most 0
    denominators: list[Affine] = field(default_factory=list)  # each must be above 0
    anchored: set[frozenset[Statistic]] = field(default_factory=set)  # what the anchor stands for

    def require(self, term: ShareTerm, level: float) -> None:
        if terms.convex(term):
            self.excesses.append(terms.add(term, Affine(-level)))
            return
        match term:
            case Largest(parts):
                for part in parts:
                    self.require(part, level)
            case Sum(affine, (part,)) if not affine.weights:
                self.require(part, level - affine.constant)
            case Sum(affine, parts):
                varying = (*parts, Affine(0.0, affine.weights)) if affine.weights else parts
                self._split(varying, level - affine.constant)
            case Quotient():
                self._clear_denominator(term, level)
            case _:
                raise NotConvexError

    def _clear_denominator(self, term: Quotient, level: float) -> None:
        # The largest of several rates is above zero just when their sum is.
        self.denominators.append(sum(terms.leaves(term.denominator), Affine()))
        if level >= 0 and terms.never_negative(terms.scale(term.numerator, -1.0), self.strata):
            self.excesses.append(Affine(-level))
            return
        excess = terms.add(term.numerator, terms.scale(term.denominator, -level))
        if terms.convex(excess):
            size = terms.value(term.denominator, self.strata, self.reference)
            excess = terms.scale(excess, 1 / size if size > 0 else 1.0)
        self.require(excess, 0.0)

    def _split(self, parts: tuple[ShareTerm, ...], level: float) -> None:
        positive = [part for part in parts if terms.never_negative(part, self.strata)]
        if len(parts) != 2 or not positive:
            raise NotConvexError
        # The anchor runs from 0 to 1, as a rate does. For an amount, 1 is twice its usual value.
        usual = [terms.value(part, self.strata, self.strata.even) for part in positive]
        units = [1.0 if value <= 1 else 2 * value for value in usual]
        anchored, anchor = positive[units.index(min(units))], self.anchor * min(units)
        self.anchored.add(frozenset(s for part in parts for s in terms.statistics(part)))
        if len(self.anchored) > 1:
            raise NotConvexError
        for part in parts:
            self.require(part, anchor if part is anchored else level - anchor)
