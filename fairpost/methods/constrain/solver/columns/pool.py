"""A cell's rules so far, as a ladder that grows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.bins import between
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.tables.arrays import Floats, Ints

Rule: TypeAlias = Floats  # its numbers, laid out as its shape likes
MAX_RULES = 1_000
_WORTHWHILE = 1e-9
_AMPLE = 40  # rules


@frozen
class CellRows:
    """The rows of one cell."""

    units: Ints  # [n] their places among all the rows
    strata: Ints  # [k]
    column: Ints  # [n] each row's position in `strata`
    mass: Floats  # [n]
    decisions: int

    @cached_property
    def whole(self) -> Floats:
        """[k] the mass of each stratum's rows."""
        return np.bincount(self.column, self.mass, len(self.strata)).astype(np.float64)

    @cached_property
    def counts(self) -> Floats:
        """[k] the rows that count in each stratum, and at least 1."""
        return np.bincount(self.column, self.mass > 0, len(self.strata)).clip(1).astype(np.float64)

    @cached_property
    def part(self) -> Floats:
        """[n] each row's share of its stratum."""
        return self.mass / np.where(self.whole > 0, self.whole, 1)[self.column]

    def share(self, decided: Ints) -> Floats:
        """[slots] of the decisions [n]. A stratum with no rows here goes as the whole cell does."""
        size = len(self.strata) * self.decisions
        parts = np.bincount(self.column * self.decisions + decided, self.part, size)
        shares = parts.reshape(-1, self.decisions).astype(np.float64)
        if not self.whole.all():
            shares[self.whole == 0] = self.whole @ shares / (self.whole.sum() or 1)
        return shares[:, 1:].ravel()


class Dials(Protocol):
    """The numbers of a rule that can be moved, the most useful first."""

    rule: Rule

    def __len__(self) -> int: ...

    def read(self, dial: int) -> tuple[float, Floats, Ints, Ints]:
        """Its value, each row's position, and the row's decisions with the dial under and over it.

        All but the first are [n]. A row that the dial cannot reach has an infinite position.
        """

    def turn(self, dial: int, value: float) -> None: ...


class Shape(Protocol):
    """A kind of rule, on the scores of one cell's rows."""

    noise: float  # a new rule must gain this many rows' worth

    def always(self, decision: int) -> Rule: ...

    def decide(self, rule: Rule) -> Ints: ...

    def pricer(self, rows: CellRows) -> Callable[[Floats], Iterable[tuple[Rule, Ints]]]:
        """Gives rules that earn much at a worth [k, decisions], each with its decisions."""

    def matching(self, rates: Floats, mass: Floats, like: Rule | None = None) -> Rule:
        """A rule that gives each decision about as often as `rates` [decisions] says."""

    def dials(self, rule: Rule) -> Dials: ...


class Pool(Ladder):
    """Its first rungs each give everyone one decision. A `pinned` rule is its only rung."""

    def __init__(self, rows: CellRows, slots: Ints, shape: Shape, pinned: Rule | None) -> None:
        super().__init__(slots, np.zeros((0, len(slots))), np.zeros(0))
        self.rows, self.shape, self.pinned = rows, shape, pinned is not None
        self.rules: list[Rule] = []
        self._price = shape.pricer(rows)
        if pinned is not None:
            self.add(pinned)
            return
        for decision in range(rows.decisions):
            self.add(shape.always(decision), rows.share(np.full(len(rows.units), decision)))

    def add(self, rule: Rule, share: Floats | None = None) -> int:
        """Adds a rule, and returns its rung."""
        share = self.rows.share(self.shape.decide(rule)) if share is None else share
        self.rules.append(rule)
        self.shares, self.costs = np.vstack([self.shares, share]), np.append(self.costs, 0.0)
        return len(self) - 1

    def grow(self, worth: Floats, *, needed: bool) -> None:
        if self.pinned or len(self) >= MAX_RULES or not worth.any():
            return
        best = (self.shares @ worth).max()
        by_decision = np.insert(worth.reshape(len(self.rows.strata), -1), 0, 0.0, axis=1)
        of_a_row = by_decision.std(axis=1).sum() / self.rows.counts.sum()
        # The gains dwindle long before they end, so each further rule must bring more.
        least = self.shape.noise * of_a_row * max(1, len(self) / _AMPLE) ** 3
        bar = best + max(least / 100 if needed else least, _WORTHWHILE)
        for rule, decided in self._price(by_decision):
            if (share := self.rows.share(decided)) @ worth > bar:
                self.add(rule, share)
                return
        if needed and self.shape.noise:
            rule = self._climbed(rule, by_decision)
            if (share := self.rows.share(self.shape.decide(rule))) @ worth > bar:
                self.add(rule, share)

    def _climbed(self, rule: Rule, worth: Floats) -> Rule:
        """With each offset in turn where the real rows earn most, whatever the scores promise."""
        dials, rows = self.shape.dials(rule), self.rows
        for dial in range(rows.decisions):
            _, position, under, over = dials.read(dial)
            levels, rank = np.unique(position, return_inverse=True)
            gain = (worth[rows.column, over] - worth[rows.column, under]) * rows.part
            place = int(np.bincount(rank + 1, gain).cumsum().argmax())
            edges = np.concatenate([[levels[0] - 1], levels, [levels[-1] + 1]])
            dials.turn(dial, between(*edges[place : place + 2]))
        return dials.rule


@frozen
class Members:
    """The rules that one cell mixes, the heaviest first."""

    rules: list[Rule]
    weights: Floats  # [rules] adding up to 1

    @classmethod
    def of(cls, mixture: Mixture, cell: int, pool: Pool) -> Members:
        rungs, weights = mixture.of(cell)
        order = np.argsort(-weights, kind="stable")
        return cls([pool.rules[rung] for rung in rungs[order]], weights[order].round(9))

    @classmethod
    def only(cls, rule: Rule) -> Members:
        return cls([rule], np.ones(1))

    def chances(self, pool: Pool) -> Floats:
        """[decisions, n]"""
        size = len(pool.rows.units)
        chances = np.zeros((pool.rows.decisions, size))
        for rule, weight in zip(self.rules, self.weights, strict=True):
            chances[pool.shape.decide(rule), np.arange(size)] += weight
        return chances
