"""An expression bound to a tally: sums over its entries, and arithmetic on them.

Every term has one value per part of its scope, so a table of a thousand groups is one term.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.membership import Scope
from fairpost.metrics.tally import Tally
from fairpost.tables.arrays import Floats, Ints


@frozen(eq=False)
class Constant:
    value: Fraction
    parts: int


@frozen(eq=False)
class Total:
    """sum(amount * mass)"""

    amount: Any  # [entries]: 0 or 1, or the mean of the entry's rows
    scope: Scope
    among: Any  # [entries]: those that could be counted
    span: tuple[Any, Any] = (0.0, 1.0)  # of one more row's amount: numbers, or each [parts, 1]
    reachable: Any = None  # [entries]: what a subset could hold under other decisions
    summed: str = ""  # as in Rate


@frozen(eq=False)
class Rate:
    """sum(numerator * mass) / sum(denominator * mass)"""

    numerator: Any  # [entries]
    denominator: Any  # [entries]
    scope: Scope
    lacking: str  # why it is undefined where the denominator is 0: "no positive labels"
    span: tuple[Any, Any] | None = (0.0, 1.0)  # of one row's value, where it is known
    summed: str = ""  # the tally's sum that the numerator averages, if any
    name: str = "the figure"


@frozen(eq=False)
class Background:
    """The rows around each part, from which a ranking takes one of its sides."""

    scope: Scope  # the enclosing parts, whose rows include the parts' own
    owner: Ints  # [parts]: the enclosing part of each
    hits: bool = True  # it gives the positives, or else the negatives


@frozen(eq=False)
class Ranked:
    """A function of the positive and the negative masses [bins, ...] in rising score bins."""

    function: Callable[[Floats, Floats], Floats]
    tally: Tally  # its own, with the axes HIT and SCORE_BIN
    scope: Scope  # over that tally's entries
    background: Background | None = None
    score: str = ""  # the one named in `of=`, if any
    coarse: Ranked | None = None  # the same on few bins, whose tally has buckets


@frozen(eq=False)
class Undefined:
    reason: str
    parts: int


@frozen(eq=False)
class Apply:
    operator: str  # a key of OPERATORS
    operands: tuple[Term, ...]
    lacking: str = ""  # why it is undefined where its operands are not
    span: tuple[float, float] | None = None  # of its values, where it is a whole metric


@frozen(eq=False)
class Across:
    """A comparison of groups within each part."""

    operator: str  # gap ratio min max mean geomean
    inner: Term  # one value per group
    groups: Scope
    owner: Ints  # [groups], rising: the part that each group lies in
    parts: int
    text: str  # of the inner expression
    columns: tuple[str, ...]
    small: tuple[int, int]  # the groups left out for their size, and their rows
    strata: str = ""  # the columns of `within=`, in words
    unmatched: Any = None  # [entries]: those in a stratum that lacks a compared group

    def members(self) -> list[slice]:
        """[parts]: each part's groups."""
        ends = np.searchsorted(self.owner, np.arange(self.parts + 1))
        return [slice(*ends[part : part + 2]) for part in range(self.parts)]

    @property
    def fewest(self) -> int:
        return 2 if self.operator in ("gap", "ratio") else 1


@frozen(eq=False)
class Denoised:
    """Another estimate of a term whose own value is biased upward. It has that term's interval."""

    inner: Term
    values: Floats  # [parts]
    alone: Any  # [parts]: those that are above 0 beyond chance


@frozen(eq=False)
class Earlier:
    """A term of another tally, that of the earlier rows. No mass of this one moves it."""

    inner: Term
    place: Ints  # [parts]: each one's among those of `inner`; -1 where it has none
    values: Floats  # [parts]
    names: Sequence[str]  # [parts]
    unmatched: Mapping[str, float]  # by name, the share of its rows in each part that has no place


Term = Constant | Total | Rate | Ranked | Undefined | Apply | Across | Denoised | Earlier
HIT, SCORE_BIN = " hit", " score bin"


def children(term: Term) -> tuple[Term, ...]:
    if isinstance(term, Apply):
        return term.operands
    return (term.inner,) if isinstance(term, Across | Denoised) else ()


def absolute_gaps(term: Term) -> list[Rate]:
    """The signed gap of each bin if the term is a calibration error, else nothing."""
    if not (isinstance(term, Apply) and term.operator == "+" and len(term.operands) > 2):
        return []
    sizes = (x for x in term.operands if isinstance(x, Apply) and x.operator == "abs")
    return [gap for size in sizes for gap in size.operands if isinstance(gap, Rate)]


def walk(term: Term) -> Iterator[Term]:
    yield term
    for child in children(term):
        yield from walk(child)


def _variance(square: Any, mean: Any) -> Any:
    spread = square - mean * mean
    return np.where(spread > 1e-12 * square, spread, 0 * spread)


def _geomean(values: Any) -> Any:
    return np.exp(np.log(np.asarray(values, float)).mean(axis=0))


def _ratio(values: Any) -> Any:
    """Of negative values, the smallest over the largest would grow with their difference."""
    lowest = values.min(axis=0)
    return np.where(lowest < 0, np.nan, lowest / values.max(axis=0))[()]


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype == object and max(len(str(x)) for x in base) < 100 and exponent[0] % 1 == 0:
        return base**exponent
    return base.astype(float) ** exponent.astype(float)


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: reduce(operator.add, terms),
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": _power,
    "abs": abs,
    "min": lambda *terms: reduce(np.minimum, terms),
    "max": lambda *terms: reduce(np.maximum, terms),
    "mean": lambda *terms: reduce(operator.add, terms) / len(terms),
    "geomean": lambda *terms: _geomean(np.broadcast_arrays(*terms)),
    "variance": _variance,
}
REDUCTIONS: dict[str, Callable[[Any], Any]] = {
    "gap": lambda values: values.max(axis=0) - values.min(axis=0),
    "ratio": _ratio,
    "min": lambda values: values.min(axis=0),
    "max": lambda values: values.max(axis=0),
    "mean": lambda values: values.sum(axis=0) / len(values),
    "geomean": _geomean,
}


def evaluate(term: Term, mass: Floats, *, exact: bool = False) -> Any:
    """[parts, ...] for a mass of [entries, ...]; NaN where undefined.

    `exact` gives fractions, for a term that is defined and a mass of [entries].
    """
    with np.errstate(all="ignore"):
        return _evaluate(term, mass, exact)


def _evaluate(term: Term, mass: Floats, exact: bool) -> Any:
    def total(scope: Scope, amount: Any) -> Any:
        sums = scope.total_of(amount, mass)
        return np.array([Fraction(x) for x in sums], object) if exact else sums

    match term:
        case Constant(value, parts):
            return np.full((parts, *mass.shape[1:]), value if exact else float(value))
        case Undefined(_, parts):
            return np.full((parts, *mass.shape[1:]), np.nan)
        case Total(amount, scope):
            return total(scope, amount)
        case Rate(numerator, denominator, scope):
            bottom = total(scope, denominator)
            # Least squares can estimate a group to have less than no rows.
            values = total(scope, numerator) / (bottom if exact else bottom.clip(0))
        case Ranked():
            values = ranked_values(term).reshape(-1, *[1] * (mass.ndim - 1))
        case Denoised() | Earlier():
            values = np.multiply.outer(term.values, np.ones(mass.shape[1:]))
        case Apply(name, operands):
            values = OPERATORS[name](*(_evaluate(operand, mass, exact) for operand in operands))
        case Across(name, inner):
            groups = _evaluate(inner, mass, exact)
            values = np.full((term.parts, *groups.shape[1:]), np.nan, groups.dtype)
            for part, members in enumerate(term.members()):
                if len(groups[members]) >= term.fewest:
                    values[part] = REDUCTIONS[name](groups[members])
    return values if values.dtype == object else np.where(np.isinf(values), np.nan, values)


def ranked_parts(term: Ranked) -> Iterator[tuple[Floats, Floats]]:
    """For each part, the masses and the squared weights: [bins that have rows, miss or hit]."""
    parts = _by_bin(term.tally, term.scope)
    if term.background is None:
        yield from ((mass, squares) for _, mass, squares in parts)
        return
    around, side = list(_by_bin(term.tally, term.background.scope)), int(term.background.hits)
    for owner, (own_bins, *own) in zip(term.background.owner, parts, strict=True):
        bins, *whole = around[owner]
        mass, squares = both = np.zeros((2, len(bins), 2))
        both[:, np.searchsorted(bins, own_bins)] = own
        others = np.array(whole)[..., side] - both[..., side]
        both[..., side] = others * (np.abs(others) > 1e-9 * np.abs(both[..., side]))
        yield mass, np.abs(squares) * (mass != 0)


def _by_bin(tally: Tally, scope: Scope) -> Iterator[tuple[Ints, Floats, Floats]]:
    for entries, weights in scope.members():
        bins, place = np.unique(tally.codes(SCORE_BIN)[entries], return_inverse=True)
        slot = 2 * place + tally.codes(HIT)[entries]
        mass = np.bincount(slot, tally.mass[entries] * weights, 2 * len(bins))
        squares = np.bincount(slot, tally.squares[entries] * weights**2, 2 * len(bins))
        yield bins, mass.reshape(-1, 2).astype(float), squares.reshape(-1, 2).astype(float)


def ranked_values(term: Ranked) -> Floats:
    return np.array([term.function(mass[:, 1], mass[:, 0]) for mass, _ in ranked_parts(term)])
