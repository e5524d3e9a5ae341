"""The probabilities that a policy writes, standing in for a score so that metrics can read them."""

from dataclasses import replace

from msgspec.structs import astuple

from fairpost.policies.policy import Decided, PolicyDefinition
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Scores
from fairpost.tables.roles import Roles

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


def measuring_outputs(roles: Roles, policy: PolicyDefinition) -> Roles:
    """The roles with the policy's probabilities as the score, if it writes any."""
    if not policy.writes_probabilities:
        return roles
    return replace(roles, scores=PolicyScores(*astuple(policy.required_scores()), policy=policy))


def remember_outputs(batch: Batch, policy: PolicyDefinition, decided: Decided) -> None:
    """So that `PolicyScores` need not decide the batch again."""
    batch.once(_key(policy), lambda: decided.choice.outputs)


def _key(policy: PolicyDefinition) -> tuple[str, int]:
    return "outputs", id(policy)
