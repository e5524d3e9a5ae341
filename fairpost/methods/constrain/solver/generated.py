"""Policies among named actions or three or more classes, made of the rules in columns/."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.cells import Pooling, drawable
from fairpost.methods.constrain.solver.columns.bands import BandShape
from fairpost.methods.constrain.solver.columns.points import PointShape
from fairpost.methods.constrain.solver.columns.pool import CellRows, Members, Pool, Rule, Shape
from fairpost.methods.constrain.solver.columns.tuning import Tuned, share_of_cells, tune
from fairpost.methods.constrain.solver.family import Choices, Realized
from fairpost.methods.constrain.solver.problem import Problem
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.methods.constrain.solver.strata import FOLDS, Mixture, Strata
from fairpost.policies.kinds.action_bands import ActionBand, ActionBands, ActionCell
from fairpost.policies.kinds.points import Points, PointsCell, PointsMember
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.classes import Classes

PASSES = 8  # over all the rows, to count the decisions of rules that were tuned on a sample
POOLED_ROWS = 10_000  # are enough to match the rates of a policy


@frozen
class SampledScores:
    """All the rows or a sample of them, each with the mass that it stands for."""

    scores: Floats  # [rows, 1] the one score, or [rows, classes] probabilities
    stratum: Ints  # [rows]
    mass: Floats  # [rows]
    fold: Ints  # [rows]
    draws: Floats  # [rows] of the lottery; unread without a key
    coverage: float


@dataclass
class GeneratedFamily:
    rows: SampledScores
    strata: Strata
    label: Ints  # [strata]
    classes: Classes
    pooling: Pooling
    count_decided: Callable[[ActionBands | Points], Floats]  # a pass: the share [slots]
    held: Rule | None = None  # the rule of the rare cells, once they are pinned

    attempts = 3
    repairs = True

    def __post_init__(self) -> None:
        rows = self.rows
        self.stratum, self.mass, self.coverage = rows.stratum, rows.mass, rows.coverage
        self.banded = rows.scores.shape[1] == 1
        self.exact = self.banded and rows.coverage == 1
        cells, later = int(self.pooling.cell.max()) + 1, self.strata.decisions - 1
        self.freedom = cells * later * (1 if self.banded else 2)

    def folds(self) -> Iterator[Floats]:
        return (self.mass * (self.rows.fold == each) for each in range(FOLDS))

    def pinned(self, share: Floats) -> GeneratedFamily:
        """The family with its rare cells held at the pooled rule of a policy's `share`."""
        return replace(self, held=self._pooled(share))

    def choices(self, problem: Problem, mass: Floats) -> Choices:
        pools = []
        for index, (rows, shape) in enumerate(self._cells):
            held = self.held if index == len(self.pooling.named) else None
            weighted = replace(rows, mass=mass[rows.units])
            pools.append(Pool(weighted, self.strata.slots(rows.strata), shape, held))
        return Choices(list(pools), partial(self._chances, pools), partial(self._realize, pools))

    @cached_property
    def _cells(self) -> list[tuple[CellRows, Shape]]:
        cell, count = self.pooling.cell, int(self.pooling.cell.max()) + 1
        cells = []
        for strata, units in zip(
            _split(cell, count), _split(cell[self.stratum], count), strict=True
        ):
            column = np.searchsorted(strata, self.stratum[units])
            rows = CellRows(units, strata, column, self.mass[units], self.strata.decisions)
            cells.append((rows, self._shape(self.rows.scores[units])))
        return cells

    def _shape(self, scores: Floats) -> Shape:
        if self.banded:
            return BandShape(scores, self.strata.decisions)
        return PointShape(scores, self.strata.decisions, self.label, self.classes.decision_codes)

    def _chances(self, pools: Sequence[Pool], mixture: Mixture) -> Floats:
        chances = np.zeros((self.strata.decisions, len(self.mass)))
        for cell, pool in enumerate(pools):
            chances[:, pool.rows.units] = Members.of(mixture, cell, pool).chances(pool)
        return chances[1:]

    def _pooled(self, share: Floats) -> Rule:
        """The one rule that gives each decision as often as the policy does."""
        rates = self.strata.chances(share) @ self.strata.mass / self.strata.mass.sum()
        some = slice(None, None, 1 if self.banded else len(self.mass) // POOLED_ROWS + 1)
        return self._shape(self.rows.scores[some]).matching(rates, self.mass[some])

    def _realize(self, pools: Sequence[Pool], mixture: Mixture, program: Program) -> Realized:
        """While the real decisions break a row, tune the rules on the rows at hand.

        A sample differs from the file by about as much after a small move as before it.
        """
        policy = [Members.of(mixture, cell, pool) for cell, pool in enumerate(pools)]
        pooled = self._pooled(mixture.share(list(pools), self.strata.size))
        sampled = np.bincount(self.stratum, self.mass > 0, len(self.strata)).clip(1)
        steps = program.gains.largest(1 / self.strata.by_slot(sampled)) * (program.owner != NONE)
        for attempt in range(1, PASSES + 1):
            rules = self._rules(policy, pooled)
            share = self.count_decided(rules)
            rows = program.evaluate(share)[0]
            if attempt == PASSES or not program.broken(rows).size:
                break
            cells = [Tuned(*pair, self.rows.draws) for pair in zip(pools, policy, strict=True)]
            shift = program.gains @ (share - share_of_cells(cells, len(share)))
            inside = steps * (attempt / 2 if self.coverage < 1 else 0)
            aim = replace(program, offsets=program.offsets + shift + inside)
            if (moved := tune(aim, cells)) is None:
                break
            policy = moved
        return Realized(rules, share)

    def _rules(self, policy: Sequence[Members], pooled: Rule) -> ActionBands | Points:
        named, rare = self.pooling.named, self.pooling.rare
        fallback = policy[-1] if rare else Members.only(pooled)
        if not self.banded:
            cells = tuple(map(PointsCell, named, map(_points, policy)))
            return Points(cells, _points(fallback), rare)
        bands = partial(_bands, self.classes.decisions.names)
        return ActionBands(tuple(map(ActionCell, named, map(bands, policy))), bands(fallback), rare)


def _split(cell: Ints, count: int) -> list[Ints]:
    """For each cell, its places in `cell`, ascending."""
    order = np.argsort(cell, kind="stable")
    return np.split(order, np.searchsorted(cell[order], np.arange(1, count)))


def _points(members: Members) -> tuple[PointsMember, ...]:
    return tuple(
        PointsMember(float(weight), tuple(rule[-1].tolist()), tuple(map(tuple, rule[:-1].tolist())))
        for rule, weight in zip(members.rules, members.weights, strict=True)
    )


def _bands(actions: Sequence[str], members: Members) -> tuple[ActionBand, ...]:
    cuts, bands = np.array(members.rules), []
    for end in [*np.unique(cuts[np.isfinite(cuts)]).tolist(), np.inf]:
        chances = drawable(members.weights @ np.eye(len(actions))[(cuts < end).sum(axis=1)])
        short = {a: float(str(np.float32(c))) for a, c in zip(actions, chances, strict=True) if c}
        bands.append(ActionBand(end if end < np.inf else None, short))
    return tuple(bands)
