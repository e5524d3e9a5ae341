"""Policies made of score thresholds in each --using cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from fairpost.methods.constrain.solver.bins import BinnedRows
from fairpost.methods.constrain.solver.cells import Cutoffs, Pooling, RankedCell, split
from fairpost.methods.constrain.solver.family import Choices, Optimum, Realized
from fairpost.methods.constrain.solver.generated import GeneratedFamily
from fairpost.methods.constrain.solver.problem import Problem
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.repair import (
    AllowedCutoffs,
    CutoffDraws,
    allowed_cutoffs,
    repair_cutoffs,
)
from fairpost.methods.constrain.solver.smoothing import Profiles, SmoothRows
from fairpost.methods.constrain.solver.strata import Mixture, Strata
from fairpost.policies.kinds import bands
from fairpost.tables.arrays import Floats
from fairpost.tables.features import MIN_ROWS

MAX_SHARES = 4_000_000  # rungs times strata, past which neighbouring score bins are joined
FINE_ROWS = 2_000_000  # past which the draws are counted coarsely, to keep their tally small
FINE_SETTINGS, COARSE_SETTINGS = 40, 5
_PINNING_COST = 0.01  # of the objective may be lost, beyond what the rare rows can explain


class ThresholdFamily:
    attempts = 5
    repairs = True
    coverage = 1.0

    def __init__(
        self,
        binned: BinnedRows,
        strata: Strata,
        pooling: Pooling,
        sign: int,
        folds: Callable[[], Iterator[Floats]],
        count_draws: Callable[[list[RankedCell], list[AllowedCutoffs]], list[CutoffDraws]],
        profiles: Profiles | None,
    ) -> None:
        """`sign` is -1 if low scores are positive. `count_draws` is a pass over the rows.

        With no `profiles`, the rows are not to be smoothed.
        """
        self._binned, self._strata, self.pooling = binned, strata, pooling
        self._sign, self._count_draws, self._profiles = sign, count_draws, profiles
        self.stratum, self.mass, self.folds = binned.stratum, binned.mass, folds
        self._pinned: tuple[bands.Band, ...] | None = None
        cell = pooling.cell[self.stratum]
        self._cells = split(cell, self.stratum, binned.score_bin)
        self._width = sum(len(c.bins) * len(c.strata) for c in self._cells) // MAX_SHARES + 1
        self._joined_bin = binned.score_bin // self._width * self._width
        if self._width > 1:
            self._cells = split(cell, self.stratum, self._joined_bin)
        self.freedom = 0 if profiles else len(self._cells)
        self.exact = binned.bins.exact and self._width == 1

    def pinned(self, share: Floats) -> ThresholdFamily:
        """The family with its rare cells held at the pooled threshold of a policy's `share`."""
        everyone, cutoffs = self._pooled(share)
        lowest = np.append(len(self._binned.bins), everyone.bins)[cutoffs.rungs[0]]
        family = copy(self)
        family._cells = [*self._cells[:-1], self._cells[-1].pinned(lowest)]
        family._pinned = self._bands(everyone, cutoffs)
        return family

    def choices(self, problem: Problem, mass: Floats) -> Choices:
        ladders = [cell.ladder(mass) for cell in self._cells]
        if self._profiles and problem.takes_margins:
            rows = SmoothRows(self._profiles, self.stratum, self._joined_bin, mass, self._strata)
            ladders = [
                replace(ladder, smooth=rows.ladder(cell)) if len(cell.bins) else ladder
                for cell, ladder in zip(self._cells, ladders, strict=True)
            ]
        return Choices(ladders, self._chances, self._realize)

    def _cutoffs(self, mixture: Mixture) -> list[Cutoffs]:
        return [Cutoffs.of(mixture, index) for index in range(len(self._cells))]

    def _chances(self, mixture: Mixture) -> Floats:
        chances = np.empty(len(self.mass))
        for cell, cutoffs in zip(self._cells, self._cutoffs(mixture), strict=True):
            chances[cell.entries] = cutoffs.chance(cell.rank)
        return chances

    def _realize(self, mixture: Mixture, program: Program) -> Realized:
        policy = self._cutoffs(mixture)
        positive = np.bincount(self.stratum, self.mass * self._chances(mixture))
        share: Floats = positive / self._strata.mass
        if len(mixture.rung) > len(policy):
            rows = self._binned.rows.astype(np.float64)
            before = [cell.cumulative(rows).sum(axis=1) for cell in self._cells]
            density = FINE_SETTINGS if rows.sum() <= FINE_ROWS else COARSE_SETTINGS
            allowed = allowed_cutoffs(policy, before, density)
            draws = self._count_draws(self._cells, allowed)
            policy, share = repair_cutoffs(program, self._strata, policy, allowed, draws)
        found = list(map(self._bands, self._cells, policy))
        pooled, rare = self._pinned, self.pooling.rare
        if pooled is None:
            pooled = found[-1] if rare else self._bands(*self._pooled(share))
        rules = tuple(map(bands.BandCell, self.pooling.named, found))
        return Realized(bands.Bands(rules, pooled, rare), share)

    def _pooled(self, share: Floats) -> tuple[RankedCell, Cutoffs]:
        """The one threshold that is positive as often as the policy is."""
        nothing = np.zeros(len(self.mass), np.intp)
        (everyone,) = split(nothing, nothing, self._joined_bin)
        positive = share @ np.bincount(self.stratum, self.mass)
        missed = everyone.cumulative(self.mass)[:, 0] - positive
        return everyone, Cutoffs(np.array([np.abs(missed).argmin()]), np.zeros(1))

    def _bands(self, cell: RankedCell, cutoffs: Cutoffs) -> tuple[bands.Band, ...]:
        found, reached = list[bands.Band](), 0
        for rung, chance in zip(cutoffs.rungs, [1.0, *cutoffs.chances], strict=False):
            if rung == reached or chance == 0:
                continue
            past, reached = None, rung
            if rung < len(cell.bins):
                under = cell.bins[rung] + self._width - 1
                past = self._sign * self._binned.bins.threshold(under, cell.bins[rung - 1])
            short = float(str(np.float32(chance)))
            if found and found[-1].chance == short:
                found.pop()
            found.append(bands.Band(past, short))
        return tuple(found)


def pin_rare_cells(free: Optimum) -> tuple[Optimum, bool]:
    """Hold the rare cells, which `free` fits as one, at the threshold that is fitted on all rows.

    The second result says that this bends everyone's decisions to those of a handful of rows.
    """
    family, problem = free.family, free.problem
    if not (isinstance(family, ThresholdFamily | GeneratedFamily) and free.chosen.feasible):
        return free, False
    if not (family.pooling.rare and family.pooling.named):
        return free, False
    held = Optimum.of(family.pinned(free.chosen.share), problem, lottery=free.lottery)
    best, value = problem.value(free.chosen.share), problem.value(held.chosen.share)
    own_part = 2 * family.pooling.rows / problem.strata.rows.sum()
    if held.chosen.feasible and not value - best > (_PINNING_COST + own_part) * max(1, abs(best)):
        return held, False
    if family.pooling.rows >= MIN_ROWS:
        return free, False
    return held, held.chosen.feasible
