"""Bounds on an expression that hold whatever the labels of some strata are.

The expression is bound as it stands, and once for each class with those labels all of that class.
A rate is highest when each of those rows takes the label that raises it, given the row's decision.
That is another rate, and arithmetic on rates takes the matching bound of each.

Under such labels the denominator of a rate like recall moves with the decisions. With u rows
selected out of U unlabelled ones, and P labelled positives, there are two linear bounds:

    (tp + u) / (P + u)  <=  (tp + U) / (P + U), exact if u = U
                        <=  (tp + u) / P,       exact if u = 0

and their mirror images from below. Where the quotient itself cannot be solved, the bound that is
tighter at a reference policy stands in for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.program import MAX_PIECES
from fairpost.methods.constrain.solver.sublevel import NotConvexError
from fairpost.methods.constrain.solver.terms import (
    Affine,
    Geomean,
    Largest,
    Quotient,
    ShareTerm,
    Smallest,
)
from fairpost.methods.constrain.solver.translate import Translator
from fairpost.metrics import terms as bound
from fairpost.metrics.membership import Scope
from fairpost.tables.arrays import Floats, Mask

Versions = Sequence[bound.Term]  # as it stands, then with the labels of each class in turn


@frozen
class Bounds:
    low: ShareTerm
    high: ShareTerm

    def scaled(self, factor: float) -> Bounds:
        ends = terms.scale(self.low, factor), terms.scale(self.high, factor)
        return Bounds(*(ends if factor >= 0 else ends[::-1]))


@frozen
class WorstCase:
    translator: Translator
    blind: Mask  # [entries] whose labels may be anything
    reference: Floats | None = None  # [slots] a share; if given, the rates' bounds are linear

    def parts(self, versions: Versions) -> list[Bounds]:
        """One pair for each part of a bound term that is defined."""
        term, own = versions[0], self.translator
        if not _reads_labels(versions):
            return [Bounds(each, each) for each in own.parts(term)]
        if None not in (sums := list(map(_as_total, versions))):
            totals = [total for total in sums if total]
            amounts = np.array([total.amount for total in totals], float)
            ends = (
                own.parts(replace(totals[0], amount=x)) for x in (amounts.min(0), amounts.max(0))
            )
            return list(map(Bounds, *ends))
        if isinstance(term, bound.Rate):
            rates = [rate for rate in versions if isinstance(rate, bound.Rate)]
            return list(map(Bounds, self._rate(rates, -1), self._rate(rates, 1)))
        operands = [self.parts(each) for each in zip(*map(bound.children, versions), strict=True)]
        if isinstance(term, bound.Across):
            return [self._apply(term.operator, operands[0][group]) for group in term.members()]
        assert isinstance(term, bound.Apply)
        return [self._apply(term.operator, column) for column in zip(*operands, strict=True)]

    def _rate(self, versions: Sequence[bound.Rate], way: int) -> list[ShareTerm]:
        """The highest value if `way` is 1, and the lowest if it is -1."""
        plain, *labelled = versions
        tops, bottoms = (
            np.array([getattr(rate, side) for rate in labelled], float)
            for side in ("numerator", "denominator")
        )
        # A row adds all of its denominator to the numerator or none, so one label always wins.
        label = (way * (2 * tops - bottoms)).argmax(axis=0)
        top, bottom = (x[label, np.arange(len(label))] for x in (tops, bottoms))

        def rate(numerator: Floats | float, denominator: Floats | float) -> list[ShareTerm]:
            return self.translator.parts(
                replace(
                    plain,
                    numerator=np.where(self.blind, numerator, plain.numerator),
                    denominator=np.where(self.blind, denominator, plain.denominator),
                )
            )

        exact, reference = rate(top, bottom), self.reference
        under = plain.denominator.reshape(len(self.translator.strata), -1)
        if reference is None or (under != under[:, :1]).any():
            return exact
        linear = zip(rate(float(way > 0), 1), rate(way * bottom, 0), strict=True)
        return [
            own
            if isinstance(own, Affine)
            else min(pair, key=lambda x: way * terms.value(x, self.translator.strata, reference))
            for own, pair in zip(exact, linear, strict=True)
        ]

    def _apply(self, operator: str, operands: Sequence[Bounds]) -> Bounds:
        first, last = operands[0], operands[-1]
        lows, highs = tuple(x.low for x in operands), tuple(x.high for x in operands)
        apply = self.translator.apply
        match operator:
            case "+" | "mean" | "min" | "max":
                return Bounds(apply(operator, lows), apply(operator, highs))
            case "geomean":
                return first if len(operands) == 1 else Bounds(Geomean(lows), Geomean(highs))
            case "-":
                return self._apply("+", [first, last.scaled(-1)])
            case "abs":
                return self._apply("max", [first, first.scaled(-1)])
            case "gap":
                widest = (terms.subtract(high, low) for low, high in _extremes(lows, highs))
                return Bounds(
                    terms.subtract(Largest(lows), Smallest(highs)), _one_of(Largest, widest)
                )
            case "ratio":
                return Bounds(
                    _one_of(Smallest, (Quotient(*pair) for pair in _extremes(lows, highs))),
                    Quotient(Smallest(highs), Largest(lows)),
                )
        left, right = map(self._fixed, (first, last))
        if operator == "*" and (left is not None or right is not None):
            return last.scaled(left) if left is not None else first.scaled(right or 0)
        if operator == "/" and right:
            return first.scaled(1 / right)
        if operator == "/" and (last.low is last.high or self._never_negative(first.low)):
            return Bounds(apply("/", [first.low, last.high]), apply("/", [first.high, last.low]))
        raise NotConvexError

    def _fixed(self, operand: Bounds) -> float | None:
        low, high = map(self.translator.fixed, (operand.low, operand.high))
        return low if low == high else None

    def _never_negative(self, term: ShareTerm) -> bool:
        return terms.never_negative(term, self.translator.strata)


def with_one_scope(versions: Versions, groups: Scope | None = None) -> list[bound.Term]:
    """Moves a subset that tests the label from a total's scope into its amounts.

    `groups` are those of the enclosing comparison. Raises NotConvexError where the label picks out
    the rows of anything else, such as a rate.
    """
    if applied := [term for term in versions if isinstance(term, bound.Apply)]:
        operands = (
            with_one_scope(x, groups) for x in zip(*map(bound.children, applied), strict=True)
        )
        own = zip(applied, zip(*operands, strict=True), strict=True)
        return [replace(term, operands=each) for term, each in own]
    if compared := [term for term in versions if isinstance(term, bound.Across)]:
        if not all(term.groups.same_weights(compared[0].groups) for term in compared):
            raise NotConvexError
        inners = with_one_scope([term.inner for term in compared], compared[0].groups)
        return [replace(term, inner=inner) for term, inner in zip(compared, inners, strict=True)]
    scopes = [term.scope for term in versions if isinstance(term, bound.Total | bound.Rate)]
    if all(scope.same_weights(scopes[0]) for scope in scopes):
        return list(versions)
    totals = [term for term in versions if isinstance(term, bound.Total)]
    if not totals:
        raise NotConvexError
    if groups is None:
        groups = Scope.of_codes(np.zeros(scopes[0].size, np.intp), [""])
    ones = np.ones(len(groups))
    whole = np.where(groups.covered, groups.spread(ones), 1)
    return [
        replace(t, amount=t.amount * t.scope.spread(ones) / whole, scope=groups) for t in totals
    ]


def _extremes(
    lows: tuple[ShareTerm, ...], highs: tuple[ShareTerm, ...]
) -> list[tuple[ShareTerm, ShareTerm]]:
    """Candidates for the lowest and the highest of some groups.

    No group is at both of its ends at once, which a few linear rates can say pair by pair.
    """
    linear = all(isinstance(term, Affine) for term in (*lows, *highs))
    if not linear or len(lows) * (len(lows) - 1) > MAX_PIECES:
        return [(Smallest(lows), Largest(highs))]
    return [(lows[one], highs[other]) for one, other in permutations(range(len(lows)), 2)]


def _one_of(extreme: type[Largest | Smallest], candidates: Iterable[ShareTerm]) -> ShareTerm:
    parts = tuple(candidates)
    return extreme(parts) if parts[1:] else parts[0]


def _reads_labels(versions: Versions) -> bool:
    for one, *others in zip(*map(bound.walk, versions[1:]), strict=True):
        for other, side in product(others, ("amount", "numerator", "denominator")):
            if not np.array_equal(getattr(one, side, 0), getattr(other, side, 0)):
                return True
    return False


def _as_total(term: bound.Term) -> bound.Total | None:
    """A weighted sum of counts of the same rows as one count, since a row has only one label."""
    match term:
        case bound.Total():
            return replace(term, amount=1.0 * term.amount)
        case bound.Apply("*", (bound.Constant(factor), other) | (other, bound.Constant(factor))):
            total = _as_total(other)
            return total and replace(total, amount=float(factor) * total.amount)
        case bound.Apply("+" | "-" as operator, (left, right)):
            first, second = _as_total(left), _as_total(right)
            if first and second and first.scope.same_weights(second.scope):
                return replace(first, amount=bound.OPERATORS[operator](first.amount, second.amount))
    return None
