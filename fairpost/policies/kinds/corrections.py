"""Rules that mix a few thresholds on linearly corrected scores."""

from collections.abc import Sequence

import msgspec

from fairpost.names import describe
from fairpost.policies import inputs
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.evaluation import compute, given
from fairpost.policies.lowered.form import About, Lowered, Phrase, Reason, Words
from fairpost.policies.lowered.functions import (
    clip,
    expit,
    logit,
    lookup,
    rounded,
    single,
    total,
)
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.rare import Rare
from fairpost.policies.rules import Chance, Rules, check_cells, ensure
from fairpost.tables.arrays import Floats
from fairpost.tables.features import Feature, feature_names
from fairpost.tables.scores import Scores

_TERMS_SHOWN = 6
LEAST_CHANCE = 1e-7  # keeps the log odds of 0 and 1 finite


class Member(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Votes positive where the standardized score + its shift is above `cut`."""

    share: Chance  # of the vote
    cut: float
    weights: tuple[float, ...]  # [inputs]: the features' columns, then one for each cell
    bias: float = 0.0  # the shift is bias + weights @ inputs


class Corrections(Rules, frozen=True, omit_defaults=True, tag="corrections"):
    features: tuple[Feature, ...]
    cells: tuple[tuple[str, ...], ...]  # none without --using; a rare or unseen one adds nothing
    members: tuple[Member, ...]
    rare: Rare | None = None
    log_odds: bool = False  # the score is a probability, and its log odds are shifted
    max_shift: float | None = None  # either way
    mean: float = 0.0  # of the score, negated where lower is positive
    scale: float = 1.0

    @property
    def lottery(self) -> bool:
        return len(self.members) > 1

    def check(self, policy: Frame) -> None:
        policy.required_scores()
        ensure(len(policy.required_classes()) == 2, "corrections need two classes")
        ensure(self.scale > 0, "the scale must be above 0")
        ensure((self.max_shift or 0) >= 0, "max_shift cannot be negative")
        ensure(
            bool(self.cells or self.rare) == bool(policy.using),
            "cells and --using columns go together",
        )
        check_cells(policy.using, self.cells)
        width = len(self._names(policy))
        ensure(all(len(m.weights) == width for m in self.members), "each input needs a weight")
        ensure(abs(sum(m.share for m in self.members) - 1) < 1e-6, "the shares must sum to 1")
        ensure(policy.key or not self.lottery, "a lottery needs a key")

    def inputs(self) -> Sequence[Feature]:
        return self.features

    def lower(self, policy: Frame) -> Lowered:
        scores, cell = policy.required_scores(), inputs.cell(policy.using, self.cells)
        is_chance = self.log_odds and scores.width == 1
        raw = inputs.probability(scores.columns[0]) if is_chance else inputs.score(scores)
        score = (_base(scores, raw, log_odds=self.log_odds) - self.mean) / self.scale
        sign, width = -1 if scores.lower_is_positive else 1, len(feature_names(self.features))
        votes, cutoffs, moves = [], [], []
        for member in self.members:
            own = lookup([*member.weights[width:], 0.0], cell)
            terms = inputs.feature_terms(self.features, member.weights)
            start, shifts = member.bias + own, [term for _, term in terms]
            if self.max_shift is None:
                corrected = total([start + score, *shifts])
            else:
                corrected = score + clip(total([start, *shifts]), -self.max_shift, self.max_shift)
            votes.append(corrected > member.cut)
            # For the reasons: the score at which this row's vote would turn.
            turn = sign * ((member.cut - (corrected - score)) * self.scale + self.mean)
            cutoffs.append(About(expit(turn) if self.log_odds else turn))
            terms += [(" and ".join(policy.using), own)] if policy.using else []
            moves += [(name, sign * self.scale * member.share * term) for name, term in terms]
        chance = total(m.share * vote for m, vote in zip(self.members, votes, strict=True))
        return Lowered(
            fixed=None if self.lottery else votes[0],
            chances=[clip(rounded(chance, 8), 0, 1)] if self.lottery else (),
            unseen=inputs.unseen(policy.using, self.cells, self.rare) if policy.using else None,
            reasons=[_against(scores, total(votes), cutoffs)],
            moves=inputs.by_column(moves),
            moved="the log-odds score" if self.log_odds else "the score",
        )

    def rule_names(self, policy: Frame) -> list[str]:
        return ["mixture of corrected scores" if self.lottery else "corrected score"]

    def _names(self, policy: Frame) -> list[str]:
        return [*feature_names(self.features), *(describe(policy.using, c) for c in self.cells)]

    def describe(self, policy: Frame) -> list[str]:
        score = "the score's log odds" if self.log_odds else "the score"
        if policy.required_scores().lower_is_positive:
            score = f"minus {score}"
        lines = [f"Numbers are standardized; a category counts 1. Each sum starts from {score}."]
        if held := [
            f"{f.column} {f.within[0]:g} to {f.within[1]:g}" for f in self.features if f.within
        ]:
            lines.append(f"A number outside its range counts as the nearer end: {'; '.join(held)}.")
        if self.max_shift is not None:
            lines.append(f"The other terms together add or take at most {self.max_shift:g}.")
        if self.lottery:
            lines.append("The members that vote positive add their shares to a row's chance.")
        for number, member in enumerate(self.members, 1):
            pairs = zip(member.weights, self._names(policy), strict=True)
            terms = sorted((pair for pair in pairs if pair[0]), key=lambda pair: -abs(pair[0]))
            words = "".join(f" {weight:+.3g} [{name}]" for weight, name in terms[:_TERMS_SHOWN])
            words = f" {member.bias:+.3g}{words}" if member.bias else words
            more = f" and {len(terms) - _TERMS_SHOWN} smaller terms" if terms[_TERMS_SHOWN:] else ""
            who = f"Member {number} ({member.share:.1%}): positive" if self.lottery else "Positive"
            lines.append(f"{who} where score{words}{more} is above {member.cut:.4g}")
        return lines


def _against(scores: Scores, votes: Node, cutoffs: Sequence[About]) -> Reason:
    past, count = "below" if scores.lower_is_positive else "above", len(cutoffs)
    if count == 1:
        sides = [f" is {not_}{past} this row's corrected cut-off " for not_ in ("not ", "")]
    else:
        sides = [
            f" is {past} {passed} of this row's corrected cut-offs: "
            for passed in ["none", *range(1, count), "each"]
        ]
    listed: list[Phrase] = [phrase for cutoff in cutoffs for phrase in (", ", cutoff)]
    return Reason(["the score ", inputs.score(scores, "spelled"), Words(votes, sides), *listed[1:]])


def _base(scores: Scores, raw: Node, *, log_odds: bool) -> Node:
    """What a shift is added to. Higher is more positive."""
    # Through single precision, so that a float32 and its spelling in a CSV give one number.
    base = single(raw)
    if log_odds:
        # And again, since the last digit of a logarithm differs between machines.
        base = single(logit(base, LEAST_CHANCE))
    return -base if scores.lower_is_positive else base


def base_score(scores: Scores, raw: Floats, *, log_odds: bool) -> Floats:
    """What a shift is added to, for raw scores [rows] that a fit holds."""
    return compute([_base(scores, given(raw), log_odds=log_odds)], len(raw))[0]


KIND = Corrections
