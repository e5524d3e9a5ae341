"""Expressions as functions of the share, in a form whose convexity can be read off."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import TypeAlias

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.strata import Statistic, Strata
from fairpost.tables.arrays import Floats, Ints

Variable: TypeAlias = Statistic | int  # an integer names a helper variable of the linear program


@frozen
class Affine:
    constant: float = 0.0
    weights: Mapping[Variable, float] = field(default_factory=dict)

    def __add__(self, other: Affine) -> Affine:
        weights = dict(self.weights)
        for variable, weight in other.weights.items():
            weights[variable] = weights.get(variable, 0.0) + weight
        return Affine(self.constant + other.constant, {v: w for v, w in weights.items() if w})

    def __mul__(self, factor: float) -> Affine:
        weights = {variable: weight * factor for variable, weight in self.weights.items()}
        return Affine(self.constant * factor, weights if factor else {})

    def statistics(self) -> Iterator[tuple[Statistic, float]]:
        return ((v, weight) for v, weight in self.weights.items() if isinstance(v, Statistic))

    def line(self, strata: Strata) -> tuple[float, Ints, Floats]:
        """The part that is not a helper variable, as offset + gains @ share[slots].

        The slots ascend, and are those of whole strata.
        """
        offset = self.constant
        slots: list[Ints] = [np.zeros(0, np.intp)]
        gains: list[Floats] = [np.zeros(0)]
        for statistic, weight in self.statistics():
            own_offset, own_slots, own_gains = statistic.line(strata)
            offset += weight * own_offset
            slots.append(own_slots)
            gains.append(weight * own_gains)
        if len(slots) <= 2:
            return offset, slots[-1], gains[-1]
        distinct, place = np.unique(np.concatenate(slots), return_inverse=True)
        return offset, distinct, np.bincount(place, np.concatenate(gains)).astype(np.float64)


@frozen
class Sum:
    affine: Affine
    parts: tuple[ShareTerm, ...]  # none is an Affine or a Sum


@frozen
class Largest:
    parts: tuple[ShareTerm, ...]


@frozen
class Smallest:
    parts: tuple[ShareTerm, ...]


@frozen
class Quotient:
    numerator: ShareTerm
    denominator: ShareTerm  # never negative


@frozen
class Geomean:
    parts: tuple[ShareTerm, ...]  # never negative
    factor: float = 1.0


ShareTerm: TypeAlias = Affine | Sum | Largest | Smallest | Quotient | Geomean


def add(*terms: ShareTerm) -> ShareTerm:
    affine, parts = Affine(), list[ShareTerm]()
    for term in terms:
        if isinstance(term, Affine):
            affine += term
        elif isinstance(term, Sum):
            affine += term.affine
            parts += term.parts
        else:
            parts.append(term)
    if len(parts) == 1 and affine == Affine():
        return parts[0]
    return Sum(affine, tuple(parts)) if parts else affine


def subtract(left: ShareTerm, right: ShareTerm) -> ShareTerm:
    return add(left, scale(right, -1.0))


def scale(term: ShareTerm, factor: float) -> ShareTerm:
    if factor == 0:
        return Affine()
    match term:
        case Affine():
            return term * factor
        case Sum(affine, parts):
            return Sum(affine * factor, tuple(scale(part, factor) for part in parts))
        case Largest(parts) | Smallest(parts):
            kind = Largest if isinstance(term, Largest) == (factor > 0) else Smallest
            return kind(tuple(scale(part, factor) for part in parts))
        case Quotient(numerator, denominator):
            return Quotient(scale(numerator, factor), denominator)
        case Geomean(parts, own):
            return Geomean(parts, own * factor)


def value(term: ShareTerm, strata: Strata, share: Floats) -> float:
    """The term at one policy; NaN where it divides by zero."""
    if isinstance(term, Affine):
        return term.constant + sum(w * s.value(strata, share) for s, w in term.statistics())
    values = np.array([value(part, strata, share) for part in children(term)])
    match term:
        case Sum():
            return float(values.sum())
        case Largest():
            return float(values.max())
        case Smallest():
            return float(values.min())
        case Quotient():
            return float(values[0] / values[1]) if values[1] > 0 else math.nan
        case Geomean():
            return term.factor * float(values.clip(0).prod() ** (1 / len(values)))


def children(term: ShareTerm) -> tuple[ShareTerm, ...]:
    match term:
        case Affine():
            return ()
        case Sum(affine, parts):
            return (affine, *parts)
        case Quotient(numerator, denominator):
            return (numerator, denominator)
        case _:
            return term.parts


def leaves(term: ShareTerm) -> Iterator[Affine]:
    if isinstance(term, Affine):
        yield term
    for child in children(term):
        yield from leaves(child)


def statistics(term: ShareTerm) -> list[Statistic]:
    return list(dict.fromkeys(s for leaf in leaves(term) for s, _ in leaf.statistics()))


def convex(term: ShareTerm) -> bool:
    match term:
        case Affine() | Sum() | Largest():
            return all(convex(child) for child in children(term))
        case Geomean(parts, factor):
            return factor < 0 and all(convex(scale(part, -1.0)) for part in parts)
        case _:
            return False


def floor(term: ShareTerm, strata: Strata) -> float:
    """A value that the term cannot fall below, whatever the decisions."""
    match term:
        case Affine(constant, weights) if weights and all(
            s.taken_as_positive and weight > 0 for s, weight in term.statistics()
        ):
            return constant
        case Affine():
            offset, _, gains = term.line(strata)
            return offset + float(
                gains.reshape(-1, strata.decisions - 1).min(axis=1, initial=0).sum()
            )
        case Sum():
            return sum(floor(child, strata) for child in children(term))
        case Largest(parts):
            return max(floor(part, strata) for part in parts)
        case Smallest(parts):
            return min(floor(part, strata) for part in parts)
        case Quotient(numerator, _):
            return 0.0 if never_negative(numerator, strata) else -math.inf
        case Geomean(_, factor):
            return 0.0 if factor > 0 else -math.inf


def never_negative(term: ShareTerm, strata: Strata) -> bool:
    return floor(term, strata) > -1e-9
