"""Metrics as smooth functions of the cells' errors, with their derivatives.

The largest of some values v is the best p.v over the probability vectors p. Charging
|p - anchor|^2 / (2 * stiffness) for moving p makes it smooth, and moving the anchor to the best
p after each minimization makes the rounding vanish at the solution. This is the method of
multipliers. Every min, max, gap, ratio, abs and requirement is written with that one maximum.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.regress.solver.problem import MEAN_PREDICTION
from fairpost.metrics.labelled_tally import BEFORE
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import OPERATORS, Across, Apply, Rate, Term, evaluate, walk
from fairpost.tables.arrays import Floats, Ints

# From a derivative by a function's values to the derivative [2, entries] by the sums.
Pullback = Callable[[Floats], Floats]
# From each entry's summed error and squared error [2, entries] to values [parts].
Smooth = Callable[[Floats], tuple[Floats, Pullback]]

# The terms are bound to the score as it is, whose errors the correction then moves.
SIGNED, SQUARED = f"signed{BEFORE}", f"squared{BEFORE}"
_ROWS = {SIGNED: 0, SQUARED: 1, MEAN_PREDICTION: 0}
_STEP = 1e-100


def moves(term: Term) -> bool:
    """Whether it depends on the correction."""
    return any(isinstance(leaf, Rate) and leaf.summed in _ROWS for leaf in walk(term))


def constant(values: Floats) -> Smooth:
    return lambda sums: (values, lambda _: np.zeros_like(sums))


def combined(operation: Callable[..., Floats], *operands: Smooth) -> Smooth:
    """Elementwise arithmetic, differentiated exactly by a complex step."""

    def function(sums: Floats) -> tuple[Floats, Pullback]:
        values, pullbacks = zip(*(operand(sums) for operand in operands), strict=True)

        def pullback(slope: Floats) -> Floats:
            gradient = np.zeros_like(sums)
            for i, value in enumerate(values):
                nudged = operation(*values[:i], value + _STEP * 1j, *values[i + 1 :])
                gradient += pullbacks[i](slope * nudged.imag / _STEP)
            return gradient

        return operation(*values), pullback

    return function


def _negated(inner: Smooth) -> Smooth:
    return combined(operator.neg, inner)


def _averaged(inner: Smooth, owner: Ints) -> Smooth:
    sizes = np.bincount(owner)

    def function(sums: Floats) -> tuple[Floats, Pullback]:
        values, pullback = inner(sums)
        return np.bincount(owner, values) / sizes, lambda slope: pullback((slope / sizes)[owner])

    return function


@dataclass(eq=False)
class RoundedMaximum:
    """The rounded maximum, in each part, of the operands' values laid end to end."""

    operands: Sequence[Smooth]
    owner: Ints  # [values]: their parts
    unit: float | None = None  # the size of the values; measured at the first call if not given
    stiffness: float = 1.0

    def __post_init__(self) -> None:
        sizes = np.bincount(self.owner)
        self._starts = np.cumsum(sizes) - sizes
        self._sorted = np.sort(self.owner)
        self._ranks = np.arange(len(self.owner)) - self._starts[self._sorted] + 1
        self.anchor: Floats = 1 / sizes[self.owner]
        self.chosen: Floats = self.anchor

    def __call__(self, sums: Floats) -> tuple[Floats, Pullback]:
        parts, pullbacks = zip(*(operand(sums) for operand in self.operands), strict=True)
        values = np.concatenate(parts)
        self.unit = self.unit or float(np.abs(values).mean()) or 1.0
        rate = self.stiffness / self.unit
        chosen = self.chosen = self._nearest_probabilities(self.anchor + rate * values)

        def pullback(slope: Floats) -> Floats:
            shares = (slope[self.owner] * chosen).reshape(len(pullbacks), -1)
            return np.sum([back(share) for back, share in zip(pullbacks, shares, strict=True)], 0)

        earned = chosen * values - np.square(chosen - self.anchor) / (2 * rate)
        return np.bincount(self.owner, earned).astype(np.float64), pullback

    def _nearest_probabilities(self, values: Floats) -> Floats:
        """Each part's projection on the simplex."""
        order = np.lexsort((-values, self.owner))
        values = np.maximum(values - values[order[self._starts]][self.owner], -1)
        running = np.cumsum(values[order])
        levels = (running - running[self._starts][self._sorted] - 1) / self._ranks
        return np.asarray((values - np.maximum.reduceat(levels, self._starts)[self.owner]).clip(0))

    def tighten(self, stiffness: float) -> float:
        """Move the anchor to the last choice, and say how far from exact that choice was."""
        slack = float(np.abs(self.chosen - self.anchor).max()) / self.stiffness
        self.anchor, self.stiffness = self.chosen, stiffness
        return slack


@frozen
class Smoother:
    """Turns terms bound to a tally into functions of the coarser entries of the moments."""

    tally: Tally
    examples: Ints  # [entries of the moments]: a tally entry in each, whose groups it shares
    kinks: list[RoundedMaximum] = field(default_factory=list)

    def of(self, term: Term) -> Smooth:
        if moves(term):
            match term:
                case Apply():
                    return self._applied(term.operator, term.operands)
                case Across():
                    return self._across(term.operator, self.of(term.inner), term.owner)
                case Rate():
                    return self._rate(term)
        return constant(evaluate(term, self.tally.mass))

    def largest(self, operands: Sequence[Smooth], owner: Ints) -> RoundedMaximum:
        self.kinks.append(RoundedMaximum(operands, np.tile(owner, len(operands))))
        return self.kinks[-1]

    def _smallest(self, operands: Sequence[Smooth], owner: Ints) -> Smooth:
        return _negated(self.largest([_negated(operand) for operand in operands], owner))

    def _rate(self, term: Rate) -> Smooth:
        row, scope = _ROWS[term.summed], term.scope.take(self.examples)
        weights = term.scope.total(term.denominator * self.tally.mass)
        labels: Floats = np.zeros(len(weights))
        if term.summed == MEAN_PREDICTION:  # a prediction is its label plus its error
            labels = term.scope.total(self.tally.sums[term.summed] - self.tally.sums[SIGNED])

        def function(sums: Floats) -> tuple[Floats, Pullback]:
            def pullback(slope: Floats) -> Floats:
                gradient = np.zeros_like(sums)
                gradient[row] = scope.spread(slope / weights)
                return gradient

            return (labels + scope.total(sums[row])) / weights, pullback

        return function

    def _applied(self, name: str, terms: Sequence[Term]) -> Smooth:
        operands = [self.of(term) for term in terms]
        owner = np.arange(len(evaluate(terms[0], self.tally.mass)))
        match name:
            case "abs":
                return self.largest([*operands, _negated(operands[0])], owner)
            case "max":
                return self.largest(operands, owner)
            case "min":
                return self._smallest(operands, owner)
        return combined(operator.pow if name == "**" else OPERATORS[name], *operands)

    def _across(self, name: str, inner: Smooth, owner: Ints) -> Smooth:
        match name:
            case "mean":
                return _averaged(inner, owner)
            case "geomean":
                return combined(np.exp, _averaged(combined(np.log, inner), owner))
            case "max":
                return self.largest([inner], owner)
            case "min":
                return self._smallest([inner], owner)
        high, low = self.largest([inner], owner), self._smallest([inner], owner)
        if name == "gap":
            return combined(operator.sub, high, low)
        return combined(operator.truediv, low, high)
