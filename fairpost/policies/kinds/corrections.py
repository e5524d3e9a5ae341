"""Rules that mix a few thresholds on linearly corrected scores."""

from collections.abc import Sequence

import msgspec
import numpy as np

from fairpost.names import describe
from fairpost.policies.frame import Frame
from fairpost.policies.rare import Rare, never_seen
from fairpost.policies.rules import Chance, Choice, Rules, cell_index, check_cells, ensure
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Scores
from fairpost.tables.features import Feature, feature_matrix, feature_names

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

    def choose(self, batch: Batch, policy: Frame) -> Choice:
        scores = policy.required_scores()
        raw = scores.raw(batch)
        if self.log_odds:
            raw = batch.as_probabilities(scores.columns[-1], raw)
        score = (base_score(scores, raw, log_odds=self.log_odds) - self.mean) / self.scale
        cell = cell_index(batch, policy.using, self.cells)
        features = feature_matrix(self.features, batch)
        width, chance = features.shape[1], np.zeros(len(batch))
        for member in self.members:
            corrected = member.bias + np.append(member.weights[width:], 0.0).take(cell)
            if self.max_shift is None:
                corrected += score
            # Term by term, so that a row's sum does not depend on its place in a batch.
            for weight, column in zip(member.weights, features.T, strict=False):
                corrected += weight * column
            if self.max_shift is not None:
                corrected = score + corrected.clip(-self.max_shift, self.max_shift)
            chance += member.share * (corrected > member.cut)
        unseen = never_seen(batch, policy.using, cell, self.rare) if policy.using else None
        if self.lottery:
            return Choice(chances=chance.round(8).clip(0, 1), unseen=unseen)
        return Choice(fixed=(chance > 0).view(np.int8), unseen=unseen)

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


def base_score(scores: Scores, raw: Floats, *, log_odds: bool) -> Floats:
    """[rows] what a shift is added to. Higher is more positive."""
    # Through single precision, so that a float32 and its spelling in a CSV give one number.
    base = raw.astype(np.float32).astype(np.float64)
    if log_odds:
        chance = base.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
        # And again, since the last digit of a logarithm differs between machines.
        base = np.log(chance / (1 - chance)).astype(np.float32).astype(np.float64)
    return -base if scores.lower_is_positive else base


KIND = Corrections
