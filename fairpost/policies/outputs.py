"""The probabilities that a policy writes, standing in for a score so that metrics can read them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec.structs import astuple

from fairpost.errors import FairpostError
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.contents import metrics_in, names_decision
from fairpost.metrics.language import Expression
from fairpost.policies.candidates import Candidate, Probability
from fairpost.policies.multigroup import Multigroup
from fairpost.policies.policy import Decided, PolicyDefinition
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.roles import Roles
from fairpost.tables.scores import Scores

OF_PROBABILITIES = ("log_loss", "calibration_error", "brier")  # what reports give of them


class PolicyScores(Scores, frozen=True, kw_only=True, eq=False):
    """Its other fields are the model's, which say how a score named in `of=` is read."""

    policy: PolicyDefinition

    @property
    def width(self) -> int:
        return len(self.policy.required_classes())

    def probabilities(self, batch: Batch) -> Floats:
        return batch.once(
            _key(self.policy), lambda: self.policy.decide(batch, unseen="pooled").choice.outputs
        )

    def raw(self, batch: Batch) -> Floats:
        return self.probabilities(batch)[1]

    def ranking(self, batch: Batch) -> Floats:
        return self.raw(batch)


class DecidedChances(PolicyScores, frozen=True, kw_only=True, eq=False):
    """Of a policy whose decision is a number: the chance of the second of two classes."""

    @property
    def width(self) -> int:
        return 2

    def probabilities(self, batch: Batch) -> Floats:
        chance = batch.once(
            _key(self.policy), lambda: self.policy.decide(batch, unseen="pooled").decisions
        )
        return np.stack([1 - chance, chance])


def judged_as_chances(candidates: Iterable[Candidate], asked: Sequence[Expression]) -> bool:
    """Whether they all give probabilities, and a figure such as auc reads those as a score."""
    scoring = [m for m in metrics_in(asked) if CATALOGUE[m.name].reads_score]
    if not (scoring and all(isinstance(candidate, Probability) for candidate in candidates)):
        return False
    if names_decision(asked) or any(
        CATALOGUE[m.name].family == "regression" for m in metrics_in(asked)
    ):
        raise FairpostError(
            f"{scoring[0].name} reads the decisions as a score, and another figure reads them as "
            "amounts. Ask for them in two runs; brier is the mse."
        )
    return True


def counted_decisions(roles: Roles, decisions: Any) -> Any:
    """[rows], as a tally takes them: where chances are the score, the likelier class."""
    return (
        (decisions > 0.5).view(np.int8) if isinstance(roles.scores, DecidedChances) else decisions
    )


def measuring_outputs(
    roles: Roles, policy: PolicyDefinition, asked: Sequence[Expression] = ()
) -> Roles:
    """The roles with the policy's probabilities as the score, if it writes any."""
    rules = policy.rules
    if (
        policy.indicator
        and isinstance(rules, Multigroup)
        and judged_as_chances(rules.candidates.values(), asked)
    ):
        scores = DecidedChances(*astuple(rules.models(policy)[0]), policy=policy)
        return replace(roles, scores=scores, classes=policy.indicator, indicator=None)
    if not policy.writes_probabilities:
        return roles
    return replace(roles, scores=PolicyScores(*astuple(policy.required_scores()), policy=policy))


def remember_outputs(batch: Batch, policy: PolicyDefinition, decided: Decided) -> None:
    """So that `PolicyScores` need not decide the batch again."""
    outputs = decided.choice.outputs
    batch.once(_key(policy), lambda: decided.decisions if outputs is None else outputs)


def _key(policy: PolicyDefinition) -> tuple[str, int]:
    return "outputs", id(policy)
