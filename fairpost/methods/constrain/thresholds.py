"""Policies made of score thresholds in each --using cell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from fairpost.methods.constrain.draws import count_draws
from fairpost.methods.constrain.family import Choices, Realized
from fairpost.methods.constrain.pooling import Pooling
from fairpost.methods.constrain.solver.cells import Cell, Cutoffs, split
from fairpost.methods.constrain.solver.problem import Problem
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.settle import settings, settle
from fairpost.methods.constrain.solver.strata import Mixture
from fairpost.methods.constrain.survey import Survey
from fairpost.policies.kinds import bands
from fairpost.tables.arrays import Floats
from fairpost.tables.source import Source

MAX_SHARES = 4_000_000  # rungs times strata, past which neighbouring score bins are joined
FINE_ROWS = 2_000_000  # past which the draws are counted coarsely, to keep their tally small
FINE_SETTINGS, COARSE_SETTINGS = 40, 5


class Thresholds:
    attempts = 3
    settles = True
    coverage = 1.0

    def __init__(self, source: Source, survey: Survey, using: Sequence[str], seed: int) -> None:
        self._source, self._survey, self._using, self._seed = source, survey, using, seed
        self.stratum, self.mass = survey.stratum, survey.tally.mass
        self.pooling = Pooling.of(survey.tallied.tally, using)
        cell, self._values = self.pooling.cell, self.pooling.named
        self._pinned: tuple[bands.Band, ...] | None = None
        self._cells = split(cell[self.stratum], self.stratum, survey.score_bin)
        self._width = sum(len(c.bins) * len(c.strata) for c in self._cells) // MAX_SHARES + 1
        if self._width > 1:
            joined = survey.score_bin // self._width * self._width
            self._cells = split(cell[self.stratum], self.stratum, joined)
        self.exact = survey.bins.exact and self._width == 1

    def pinned(self, share: Floats) -> Thresholds:
        """With the rare cells held at the pooled threshold of a policy that has this `share`."""
        everyone, cutoffs = self._pooled(share)
        lowest = np.append(len(self._survey.bins), everyone.bins)[cutoffs.rungs[0]]
        family = copy(self)
        family._cells = [*self._cells[:-1], self._cells[-1].pinned(lowest)]
        family._pinned = self._bands(everyone, cutoffs)
        return family

    def held_out(self) -> Iterator[Floats]:
        return self._survey.held_out()

    def choices(self, problem: Problem, mass: Floats) -> Choices:
        return Choices([cell.ladder(mass) for cell in self._cells], self._chances, self._realize)

    def _cutoffs(self, mixture: Mixture) -> list[Cutoffs]:
        return [Cutoffs.of(mixture, index) for index in range(len(self._cells))]

    def _chances(self, mixture: Mixture) -> Floats:
        chances = np.empty(len(self.mass))
        for cell, cutoffs in zip(self._cells, self._cutoffs(mixture), strict=True):
            chances[cell.entries] = cutoffs.chance(cell.rank)
        return chances

    def _realize(self, mixture: Mixture, program: Program) -> Realized:
        survey, policy = self._survey, self._cutoffs(mixture)
        positive = np.bincount(self.stratum, self.mass * self._chances(mixture))
        share: Floats = positive / survey.strata.mass
        if len(mixture.rung) > len(policy):
            rows = survey.tally.rows.astype(np.float64)
            before = [cell.cumulative(rows).sum(axis=1) for cell in self._cells]
            fine = survey.tallied.rows <= FINE_ROWS
            allowed = settings(policy, before, FINE_SETTINGS if fine else COARSE_SETTINGS)
            cells = (self._using, self._values, self._cells)
            draws = count_draws(self._source, survey, *cells, allowed, self._seed)
            policy, share = settle(program, survey.strata, policy, allowed, draws)
        found = list(map(self._bands, self._cells, policy))
        pooled, rare = self._pinned, self.pooling.rare
        if pooled is None:
            pooled = found[-1] if rare else self._bands(*self._pooled(share))
        rules = tuple(map(bands.Cell, self._values, found))
        return Realized(bands.Bands(rules, pooled, rare), share)

    def _pooled(self, share: Floats) -> tuple[Cell, Cutoffs]:
        """The one threshold that is positive as often as the policy is."""
        nothing = np.zeros(len(self.mass), np.intp)
        (everyone,) = split(nothing, nothing, self._survey.score_bin // self._width * self._width)
        missed = everyone.cumulative(self.mass)[:, 0] - share @ self._survey.tallied.tally.mass
        return everyone, Cutoffs(np.array([np.abs(missed).argmin()]), np.zeros(1))

    def _bands(self, cell: Cell, cutoffs: Cutoffs) -> tuple[bands.Band, ...]:
        sign = -1 if self._survey.plain.scores.lower_is_positive else 1
        found, reached = list[bands.Band](), 0
        for rung, chance in zip(cutoffs.rungs, [1.0, *cutoffs.chances], strict=False):
            if rung == reached or chance == 0:
                continue
            past, reached = None, rung
            if rung < len(cell.bins):
                under = cell.bins[rung] + self._width - 1
                past = sign * self._survey.bins.threshold(under, cell.bins[rung - 1])
            short = float(str(np.float32(chance)))
            if found and found[-1].chance == short:
                found.pop()
            found.append(bands.Band(past, short))
        return tuple(found)
