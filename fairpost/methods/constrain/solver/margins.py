"""Move each limit inward until all hold on new rows, or as far as is sensible.

Margins depend on the policy, so they are found by turns: solve, measure the risk, pad the rows.
Where the padded rows leave no policy, a part of the padding is taken. A problem that may settle
also stops short of the best value that a figure has, and of deciding nearly everyone alike.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.problem import Problem, Solution
from fairpost.methods.constrain.solver.risk import Risk, UncertainRows
from fairpost.methods.constrain.solver.steadying import Solve, can_steady, steadied
from fairpost.methods.constrain.solver.strata import Mixture, Statistic, Strata, share_of
from fairpost.tables.arrays import Floats

ROUNDS = 6
HALVINGS = 4
UNSTEADY = 8  # times as much do thresholds flatter when they are not steadied, at the most
NEARLY = 0.98  # of the way to a figure's best value leaves the solver some room
KEPT, PLENTY = 0.5, 0.1  # each decision keeps this part of its rows, or this share of all
# Of the objective's range, what a margin that falls short anyway may cost: with the limits at their
# best values, where they cannot reach those, and for doing without a lottery.
BEST_WORTH, SHORT_WORTH, PURE_WORTH = 0.25, 0.1, 0.03
_RESTORED = 6  # requirements, at the most, are each tried at their whole margin

Step = Callable[[Floats, Solution], Solution]  # from margins [rows] and the last solution


def with_margins(problem: Problem, solve: Solve, start: Mixture | None) -> Solution:
    """The best mixture that holds on new rows."""
    exact = solve(replace(problem, confidence=None), start)
    if problem.confidence is None or not exact.feasible:
        return exact
    uncertain = UncertainRows.of(exact.problem)
    if uncertain is None or _is_loose(uncertain, exact, problem.confidence):
        return exact
    if problem.anchor is None and exact.problem.anchor is not None:
        exact = _anchored_anew(uncertain, exact, problem.confidence, solve)
        uncertain = UncertainRows.of(exact.problem) or uncertain
    tightening = _Tightening(uncertain, exact, problem.confidence, problem.may_settle)

    def step(margins: Floats, near: Solution) -> Solution:
        return steadied(exact.problem.padded(uncertain.padding(margins)), near, solve)

    found, is_cut = tightening.run(step, exact, least=2 if can_steady(problem) else 1)
    if found.settled and is_cut:
        found = tightening.cheaper(step, found, exact, exact, SHORT_WORTH)
    elif found.settled:
        found = tightening.short_of_best(step, found)
    return replace(found, exact=False, unpadded=exact, confidence=problem.confidence)


def pure_with_margins(
    mixed: Solution, search: Callable[[Problem, Mixture], Solution], plain: Callable[[], Solution]
) -> Solution:
    """The same without a lottery. `plain` gives the best single rungs with no margin."""
    exact, confidence = mixed.unpadded, mixed.confidence
    uncertain = UncertainRows.of(mixed.problem)
    assert exact and confidence and uncertain
    may_settle = exact.problem.may_settle

    def step(margins: Floats, near: Solution) -> Solution:
        padding = exact.problem.padded(uncertain.padding(margins)).padding
        found = search(replace(mixed.problem, padding=padding), mixed.mixture)
        return replace(found, pull=mixed.pull, guide=mixed.guide)

    tightening = _Tightening(uncertain, exact, confidence, may_settle)
    found, _ = tightening.run(step, mixed, least=1)
    if found.mixture is mixed.mixture:
        found = replace(plain() if may_settle else replace(mixed, feasible=False), settled=True)
    elif found.settled and may_settle and not _costs_under(found, mixed, PURE_WORTH):
        # Single thresholds close a gap only where curves happen to cross, which can be far off.
        unpadded = plain()
        if unpadded.feasible:
            worse = max(mixed, unpadded, key=lambda each: exact.problem.value(each.share))
            found = tightening.cheaper(step, found, unpadded, worse, PURE_WORTH)
    growth = mixed.growth or found.growth
    return replace(found, exact=False, unpadded=exact, confidence=confidence, growth=growth)


def _costs_under(solution: Solution, reference: Solution, worth: float) -> bool:
    """`worth` is a part of the distance from `reference` to deciding everyone alike."""
    problem, strata = solution.problem, solution.problem.strata
    alike = (share_of(np.outer(one, np.ones(len(strata)))) for one in np.eye(strata.decisions))
    value = problem.value(reference.share)
    distance = np.fmin.reduce([abs(problem.value(share) - value) for share in alike])
    return not problem.value(solution.share) - value > worth * distance


def _anchored_anew(
    uncertain: UncertainRows, exact: Solution, confidence: float, solve: Solve
) -> Solution:
    """The exact solution, with the anchor that suits its margins."""
    margins = Risk.of(uncertain, exact).margins(confidence)
    found = solve(replace(exact.problem, anchor=None).padded(uncertain.padding(margins)), None)
    if not found.feasible:
        return exact
    return replace(exact, problem=replace(exact.problem, anchor=found.problem.anchor))


def _is_loose(uncertain: UncertainRows, exact: Solution, confidence: float) -> bool:
    return Risk.of(uncertain, exact, UNSTEADY).within(confidence)


@frozen
class _Tightening:
    uncertain: UncertainRows
    exact: Solution  # the best mixture with no margin
    confidence: float
    may_settle: bool

    def run(self, step: Step, start: Solution, least: int) -> tuple[Solution, bool]:
        """The solution after at least `least` rounds, and whether its margins had to be cut.

        If no margin can be had, its mixture is that of `start`.
        """
        solution, cuts = start, 0
        asked: Floats = np.zeros(len(self.uncertain.rows))
        for attempt in range(ROUNDS + 1):
            risk = Risk.of(self.uncertain, solution)
            if attempt >= least and risk.within(self.confidence):
                return solution, False
            margins = risk.margins(self.confidence)
            if self.may_settle:
                margins = np.minimum(margins, self._room)
            if attempt >= least:
                if attempt == ROUNDS or cuts > 1 or np.all(margins <= 1.001 * asked):
                    break
                margins = np.maximum(margins, asked)
            if self._is_sound(found := step(margins, solution)):
                solution, asked = found, margins
            else:
                # A policy further in may call for less, so the whole is tried once more.
                solution = self._part_way(step, margins, solution, self._is_sound) or solution
                asked, cuts = 0 * asked, cuts + 1
        growth = risk.error.growth_needed(risk.slack, self.confidence)
        return replace(solution, feasible=self.may_settle, settled=True, growth=growth), cuts > 0

    def cheaper(
        self, step: Step, found: Solution, unpadded: Solution, reference: Solution, worth: float
    ) -> Solution:
        """The most of a settled solution's margins that costs no more than `worth`."""

        def is_cheap(solution: Solution) -> bool:
            return self._is_sound(solution) and _costs_under(solution, reference, worth)

        if not found.feasible or is_cheap(found):
            return found
        margins = found.problem.padding[self.uncertain.rows]
        best = self._part_way(step, margins, unpadded, is_cheap) or unpadded
        return replace(best, settled=True, growth=found.growth)

    def short_of_best(self, step: Step, found: Solution) -> Solution:
        """Limits at their best values give way if that is dear. The others keep their margins."""
        if not found.feasible or _costs_under(found, self.exact, BEST_WORTH):
            return found
        rows = self.uncertain.rows
        margins, owner = found.problem.padding[rows], self.uncertain.program.owner[rows]
        kept = margins * ~np.isin(owner, owner[margins >= NEARLY * self._room])
        base = step(kept, found) if kept.any() else self.exact

        def above_kept(margins: Floats, near: Solution) -> Solution:
            return step(np.maximum(margins, kept), near)

        return self.cheaper(above_kept, found, base, base, BEST_WORTH) if base.feasible else found

    def _part_way(
        self, step: Step, margins: Floats, near: Solution, allows: Callable[[Solution], bool]
    ) -> Solution | None:
        """The largest part of all the margins, and then the whole of any, that is allowed."""
        low, high, best = 0.0, 1.0, None
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            found = step(middle * margins, best or near)
            low, high, best = (middle, high, found) if allows(found) else (low, middle, best)
        owner, given = self.uncertain.program.owner[self.uncertain.rows], low * margins
        if self.may_settle and 1 < len(owners := np.unique(owner)) <= _RESTORED:
            for each in owners:
                tried = np.where(owner == each, margins, given)
                if allows(found := step(tried, best or near)):
                    best, given = found, tried
        return best

    def _is_sound(self, solution: Solution) -> bool:
        if not (solution.feasible and self.may_settle):
            return solution.feasible
        strata = solution.problem.strata
        now, then = (strata.chances(s.share) @ strata.mass for s in (solution, self.exact))
        return bool(np.all(now >= np.minimum(KEPT * then, PLENTY * strata.mass.sum()) - 1e-9))

    @cached_property
    def _room(self) -> Floats:
        """[rows] the margin that takes a figure to its best: a rate of 1, a gap of 0, a ratio of 1.

        Two rows that weigh the same statistics in opposite ways have only so much room together.
        """
        uncertain, strata = self.uncertain, self.exact.problem.strata
        slack = uncertain.slack(self.exact.share, np.zeros(0))[0]
        room = np.full(len(slack), np.inf)
        seen: dict[tuple[int, frozenset[tuple[Statistic, bool]]], int] = {}
        for at, row in enumerate(uncertain.rows):
            piece, owner = uncertain.program.pieces[row], int(uncertain.program.owner[row])
            uses = list(piece.statistics())
            if len(uses) == len(piece.weights):
                room[at] = -piece.constant - sum(_least(s, weight, strata) for s, weight in uses)
            other = seen.get((owner, frozenset((s, weight < 0) for s, weight in uses)))
            if other is not None:
                room[[at, other]] = room[[at, other]].clip(max=NEARLY * slack[[at, other]].mean())
            seen[owner, frozenset((s, weight > 0) for s, weight in uses)] = at
        return room.clip(0)


def _least(statistic: Statistic, weight: float, strata: Strata) -> float:
    """The least that `weight * statistic` can be, whatever the decisions."""
    each = (weight * statistic.numerator).min(axis=0)
    return float(each @ strata.mass[statistic.strata]) / statistic.divisor(strata)
