"""Rules that predict a number with a network of one hidden layer."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from fairpost.policies.frame import Frame
from fairpost.policies.kinds.linear import CLIPPED
from fairpost.policies.rules import Choice, Rules, ensure
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix, feature_names

# Inputs and weights are multiplied as whole numbers of these decimals. Their sums stay under
# 2**53 and so are exact: no batch size, thread count or machine changes a prediction.
INPUT_DECIMALS, WEIGHT_DECIMALS = 4, 5
LARGEST_INPUT = 100
Weight = Annotated[float, msgspec.Meta(ge=-40, le=40)]


class Unit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Adds `output * max(0, offset + weights . inputs)` to the prediction."""

    weights: tuple[Weight, ...]  # [inputs]
    offset: float
    output: float


class Network(Rules, frozen=True, tag="network"):
    features: tuple[Feature, ...]
    score: Feature | None  # how the score, which is the last input, is standardized
    units: Annotated[tuple[Unit, ...], msgspec.Meta(min_length=1, max_length=256)]
    intercept: float
    clip: bool  # to the range from 0 to 1

    def check(self, policy: Frame) -> None:
        ensure(not (policy.classes or policy.using), "a network has no classes and no cells")
        ensure(bool(policy.scores) == bool(self.score), "the score needs a mean and a scale")
        ensure(not self.score or self.score.values is None, "the score is a number")
        width = len(feature_names(self.features)) + bool(self.score)
        ensure(all(len(u.weights) == width for u in self.units), "a unit needs a weight per input")

    def inputs(self) -> Sequence[Feature]:
        return self.features

    def choose(self, batch: Batch, policy: Frame) -> Choice:
        features = self.features
        if self.score and policy.scores:
            features += (msgspec.structs.replace(self.score, column=policy.scores.columns[0]),)
        inputs = np.rint(network_inputs(features, batch) * 10**INPUT_DECIMALS)
        weights = np.rint(np.array([unit.weights for unit in self.units]) * 10**WEIGHT_DECIMALS)
        sums = weights @ inputs.T / 10 ** (INPUT_DECIMALS + WEIGHT_DECIMALS)
        predictions = np.full(len(batch), self.intercept)
        with np.errstate(over="ignore", invalid="ignore"):
            for unit, summed in zip(self.units, sums, strict=True):
                predictions += unit.output * np.maximum(summed + unit.offset, 0)
        return Choice(fixed=predictions.clip(0, 1) if self.clip else predictions)

    def rule_names(self, policy: Frame) -> list[str]:
        return ["network"]

    def describe(self, policy: Frame) -> list[str]:
        inputs = len(self.units[0].weights)
        lines = [f"A network with {inputs} inputs and {len(self.units)} hidden units predicts."]
        return [*lines, CLIPPED] if self.clip else lines


def network_inputs(features: Sequence[Feature], batch: Batch) -> Floats:
    """[rows, inputs]"""
    return feature_matrix(features, batch).clip(-LARGEST_INPUT, LARGEST_INPUT)


KIND = Network
