"""How likely a solution is to break its limits on new rows, and the margins that it calls for."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.influence import Influence
from fairpost.methods.constrain.solver.problem import Problem, Solution
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.methods.constrain.solver.steadying import flattery
from fairpost.methods.constrain.solver.terms import Affine
from fairpost.methods.sampling_error import SamplingError, common_score, tails
from fairpost.tables.arrays import Floats, Ints, Mask

SPARE = 0.96  # of the risk that is allowed is aimed at, since margins move with the policy
INSTABILITY = 0.5  # the deviation of a row's drift, as a part of it
LUCK = 0.35  # deviations by which the best of many held-out corrections still flatters
_BINDING = 0.05  # of a deviation is as much slack as a binding row has
_ALIKE = 0.25  # scores


@frozen
class Weakest:
    """The rate that limits the evidence."""

    rate: str
    group: str  # empty for all the rows
    among: str  # the rows that it is a share of, in words
    rows: int  # their effective number


@frozen
class UncertainRows:
    """The rows of a problem's program that sampling error can break."""

    program: Program  # with no padding
    rows: Ints
    influence: Influence

    @classmethod
    def of(cls, problem: Problem) -> UncertainRows | None:
        program = problem.unpadded().any_policy().program()
        owners = [index for index, limit in enumerate(problem.requirements) if limit.on_new_rows]
        stated = np.flatnonzero(np.isin(program.owner, owners))
        rows = [row for row in stated if any(program.pieces[row].statistics())]
        if not rows:
            return None
        pieces = [program.pieces[row] for row in rows]
        return cls(program, np.array(rows), Influence(pieces, problem.strata, problem.unevenness))

    def padding(self, margins: Floats) -> Floats:
        """Margins [rows] in their places among all the program's first rows."""
        padding = np.zeros(self.rows[-1] + 1)
        padding[self.rows] = margins
        return padding

    def slack(self, share: Floats, padding: Floats) -> tuple[Floats, Floats]:
        """[rows] the room under each limit, and the part of it beyond the padding."""
        program = self.program
        values = program.tightened(padding).evaluate(share)[0]
        # Two helpers, the largest rate and the least, share the room that their requirement has.
        spare = np.full(program.owner.max() + 2, np.inf)
        limits = program.defines == NONE
        np.minimum.at(spare, program.owner[limits], -values[limits])
        free = (np.where(limits, 0, spare[program.owner] / 2) - values)[self.rows]
        return free + np.pad(padding, (0, len(values) - len(padding)))[self.rows], free


@frozen
class Risk:
    uncertain: UncertainRows
    solution: Solution
    drift: Floats  # [slots] the share to expect on new rows, less the solution's

    @classmethod
    def of(cls, uncertain: UncertainRows, solution: Solution, times: float = 1.0) -> Risk:
        """With the drift that was measured, or else `times` that of steadied thresholds."""
        drift = solution.problem.drift
        return cls(uncertain, solution, times * flattery(solution) if drift is None else drift)

    @cached_property
    def _rooms(self) -> tuple[Floats, Floats]:
        return self.uncertain.slack(self.solution.share, self.solution.problem.padding)

    @property
    def slack(self) -> Floats:
        return self._rooms[0]

    @cached_property
    def error(self) -> SamplingError:
        uncertain, share = self.uncertain, self.solution.share
        error = uncertain.influence.error(share + self.drift)
        drift = (uncertain.program.gains @ self.drift)[uncertain.rows].clip(0)
        deviation = np.hypot(error.deviation, INSTABILITY * drift)
        luck = LUCK * error.deviation if self.solution.problem.held_out else 0
        return SamplingError(error.mean + drift + luck, deviation, error.bend)

    @cached_property
    def scores(self) -> Floats:
        return self.error.scores(self.slack)

    def within(self, confidence: float) -> bool:
        """Whether all the rows hold together with this chance."""
        return bool(tails(self.scores).sum() <= 1 - confidence)

    def margins(self, confidence: float) -> Floats:
        """[rows] those that would give the confidence, to a policy like this one."""
        binding = self._rooms[1] < _BINDING * self.error.deviation
        score = common_score(self.scores, binding, SPARE * (1 - confidence))
        return self.error.margins(score).clip(0)

    def owned_by(self, requirement: int) -> Mask:
        """[rows]"""
        return np.asarray(self.uncertain.program.owner[self.uncertain.rows] == requirement)

    def chance_bounds(self, requirement: int) -> tuple[float, float]:
        """The least and the most that its chance of holding can be, from those of its rows."""
        own, program = self.owned_by(requirement), self.uncertain.program
        failing = tails(self.scores[own])
        # With a helper or an anchor, one row can fail and another make up for it.
        linked = (program.defines[self.uncertain.rows[own]] != NONE).any()
        is_needed = not linked and self.solution.problem.anchor is None
        return max(1 - float(failing.sum()), 0), 1 - float(failing.max(initial=0)) * is_needed

    def weakest(self, among: Mask) -> Weakest:
        """The rate with the most sampling error, in the likeliest of these rows to fail."""
        problem, share = self.solution.problem, self.solution.share
        scores = self.scores[among]
        # Rows that bind are all as likely, and the one with the widest margin costs the most.
        widest = np.where(scores < scores.min() + _ALIKE, self.error.deviation[among], -1).argmax()
        rates: dict[tuple[str, str], Affine] = defaultdict(Affine)
        for each, weight in self.uncertain.program.pieces[
            self.uncertain.rows[among][widest]
        ].statistics():
            rates[each.group, each.among] += Affine(0.0, {each: weight})
        pieces, strata = list(rates.values()), problem.strata
        errors = Influence(pieces, strata, problem.unevenness).error(share).deviation
        rate, _ = next(pieces[errors.argmax()].statistics())
        rows = (strata.chances(share) * strata.rows)[:, rate.strata]
        counted = rows if rate.under is None else rows * (rate.under > 0)
        return Weakest(rate.rate, rate.group, rate.among, round(float(counted.sum())))
