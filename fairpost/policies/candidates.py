"""The predictors among which a `prepend` policy chooses."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from fairpost.policies import inputs
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.evaluation import evaluate
from fairpost.policies.lowered.form import About, Reason, Words
from fairpost.policies.lowered.functions import (
    expit,
    largest,
    logit,
    lookup,
    minimum,
    single,
)
from fairpost.policies.lowered.nodes import Node, whole
from fairpost.policies.rules import ensure
from fairpost.tables.arrays import Ints
from fairpost.tables.batch import Batch
from fairpost.tables.numbers import number_text
from fairpost.tables.scores import Scores

MAX_CANDIDATES = 500
SUREST = float(np.finfo(np.float64).eps)  # how near to 0 and 1 a probability counts, as in log_loss


class _Candidate(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag_field="type",
):
    column: str | None = None  # None stands for the model's score
    lower_is_positive: bool = False  # of `column`
    logits: bool = False  # of `column`

    def scores(self, policy: Frame) -> Scores:
        if self.column is not None:
            return Scores(
                (self.column,), lower_is_positive=self.lower_is_positive, logits=self.logits
            )
        return policy.required_scores()

    def source(self, batch: Batch, policy: Frame) -> Any:
        """The values that the candidate reads: [rows]."""
        return self.scores(policy).raw(batch)

    def lower(self, policy: Frame) -> Node:
        """A class's code, or a number."""
        raise NotImplementedError

    def reason(self, policy: Frame) -> Reason:
        scores, predicted = self.scores(policy), self.lower(policy)
        if policy.classes is None:
            return Reason(["the score ", inputs.score(scores), " gives ", About(predicted)])
        return Reason(["that predicts ", Words(predicted, policy.classes.names)])

    def predict(self, batch: Batch, policy: Frame) -> Any:
        """[rows]"""
        return evaluate(self.lower(policy), batch)


class Above(_Candidate, frozen=True, tag="threshold"):
    """The positive class past a threshold; with none, where its probability is above 0.5."""

    threshold: float | None = None

    def lower(self, policy: Frame) -> Node:
        scores = self.scores(policy)
        if self.threshold is None:
            return inputs.likeliest(scores)
        return whole(inputs.past(scores, self.threshold))

    def reason(self, policy: Frame) -> Reason:
        scores = self.scores(policy)
        cutoff = scores.even if self.threshold is None else self.threshold
        return against_cutoff(scores, self.lower(policy), cutoff)

    def name(self, policy: Frame) -> str:
        scores = self.scores(policy)
        if self.threshold is None:
            return scores.columns[-1]
        sign = "<" if scores.lower_is_positive else ">"
        return f"{scores.name} {sign} {number_text(self.threshold)}"


class Predicted(_Candidate, frozen=True, tag="class"):
    """The class that a column names."""

    def source(self, batch: Batch, policy: Frame) -> Ints:
        classes = policy.required_classes()
        codes = classes.codes(batch, self.name(policy))
        if (empty := codes == len(classes)).any():
            batch.reject(self.name(policy), empty, "is not a predicted class")
        return codes

    def lower(self, policy: Frame) -> Node:
        classes = policy.required_classes()
        spellings = classes.spellings()
        place = inputs.value_of(self.name(policy), list(spellings))
        code = lookup([*spellings.values(), len(classes)], place)
        known = inputs.checked(minimum(code, len(classes) - 1), code < len(classes))
        return known.read_by(lambda batch: self.source(batch, policy))

    def name(self, policy: Frame) -> str:
        return self.scores(policy).columns[0]


class Likeliest(_Candidate, frozen=True, tag="likeliest"):
    """The likeliest class, once the probability of `boosted` is multiplied by `factor`."""

    boosted: str | None = None
    factor: float = 1.0

    def lower(self, policy: Frame) -> Node:
        if self.boosted is None:
            return inputs.likeliest(self.scores(policy))
        # In single precision, so that a float32 and its spelling in a CSV tie alike.
        chances = list(map(single, inputs.probabilities(self.scores(policy))))
        boosted = policy.required_classes().index(self.boosted)
        chances[boosted] = single(chances[boosted] * float(np.float32(self.factor)))
        return largest(chances)

    def name(self, policy: Frame) -> str:
        boost = f" with p({self.boosted}) * {number_text(self.factor)}" if self.boosted else ""
        return f"the likeliest class{boost}"


class Rescaled(_Candidate, frozen=True, tag="amount"):
    """scale * column + shift."""

    scale: float = 1.0
    shift: float = 0.0

    def lower(self, policy: Frame) -> Node:
        return self.scale * inputs.score(self.scores(policy)) + self.shift

    def name(self, policy: Frame) -> str:
        return _line(self.scores(policy).columns[0], self.scale, self.shift)


class Probability(_Candidate, frozen=True, tag="probability"):
    """The positive class's probability, with its log odds multiplied by scale, plus shift."""

    scale: float = 1.0
    shift: float = 0.0

    def lower(self, policy: Frame) -> Node:
        scores = self.scores(policy)
        chance = inputs.positive_chance(scores)
        if (self.scale, self.shift) == (1, 0):
            return chance
        log_odds = logit(chance, SUREST)
        # A fit tries many lines on the same log odds.
        kept = log_odds.read_by(
            lambda b: b.once((scores, "log odds"), lambda: evaluate(log_odds, b))
        )
        return expit(self.scale * kept + self.shift)

    def name(self, policy: Frame) -> str:
        scores = self.scores(policy)
        if scores.logits:
            margin = ("-" if scores.lower_is_positive else "") + scores.name
            return f"expit({_line(margin, self.scale, self.shift)})"
        chance = ("1 - " if scores.lower_is_positive else "") + scores.name
        if (self.scale, self.shift) == (1, 0):
            return chance
        return f"expit({_line(f'logit({chance})', self.scale, self.shift)})"


Candidate = Above | Predicted | Likeliest | Rescaled | Probability


def check_candidates(candidates: Mapping[str, Candidate], policy: Frame) -> None:
    ensure(0 < len(candidates) <= MAX_CANDIDATES, f"there must be 1 to {MAX_CANDIDATES} candidates")
    classes = policy.classes
    for candidate in candidates.values():
        ensure(candidate.column is not None or policy.scores, "a candidate needs a column")
        number = isinstance(candidate, Rescaled | Probability)
        ensure(number == (classes is None), "candidates must all give classes, or all numbers")
        if classes and isinstance(candidate, Above):
            ensure(len(classes) == 2, "a threshold decides between two classes")
        if classes and isinstance(candidate, Likeliest):
            ensure(candidate.scores(policy).width == len(classes), "each class needs a score")
            ensure(candidate.boosted in (None, *classes.names), "the boosted class must be a class")
            ensure(0 <= candidate.factor <= 1e30, "a factor must be from 0 to 1e30")


def against_cutoff(scores: Scores, positive: Node, cutoff: float) -> Reason:
    past = "below" if scores.lower_is_positive else "above"
    sides = [f" is {not_}{past} the cut-off {number_text(cutoff)}" for not_ in ("not ", "")]
    return Reason(["the score ", inputs.score(scores, "spelled"), Words(positive, sides)])


def _line(name: str, scale: float, shift: float) -> str:
    scaled = name if scale == 1 else f"{number_text(scale)} * {name}"
    return f"{scaled} {'-' if shift < 0 else '+'} {number_text(abs(shift))}" if shift else scaled
