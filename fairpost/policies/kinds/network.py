"""Rules that predict a number with a network of one hidden layer."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Annotated

import msgspec
import numpy as np

from fairpost.policies import inputs
from fairpost.policies.frame import Frame
from fairpost.policies.kinds.linear import CLIPPED, clipping
from fairpost.policies.lowered.form import About, Lowered, Reason
from fairpost.policies.lowered.functions import (
    Kernel,
    clip,
    items,
)
from fairpost.policies.rules import Rules, ensure
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix, feature_names

# Inputs and weights are multiplied as whole numbers of these decimals. Their sums stay under
# 2**53 and so are exact: no batch size, thread count or machine changes a prediction.
INPUT_DECIMALS, WEIGHT_DECIMALS = 4, 5
LARGEST_INPUT = 100
_ROWS_AT_ONCE = 4096  # which the cache holds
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
        ensure(width, "a network needs an input")
        ensure(all(len(u.weights) == width for u in self.units), "a unit needs a weight per input")

    def inputs(self) -> Sequence[Feature]:
        return self.features

    def lower(self, policy: Frame) -> Lowered:
        features = self.features
        if self.score and policy.scores:
            features += (msgspec.structs.replace(self.score, column=policy.scores.columns[0]),)
        weights = np.rint(np.array([unit.weights for unit in self.units]) * 10**WEIGHT_DECIMALS)
        offsets, outputs = np.array([(u.offset, u.output) for u in self.units]).T[..., None]
        starts = np.cumsum([0, *(len(feature.names()) for feature in features)])

        def predict(values: Floats) -> Floats:
            if values.shape[1] > _ROWS_AT_ONCE:
                blocks = np.array_split(values, values.shape[1] // _ROWS_AT_ONCE + 1, axis=1)
                return np.hstack(list(map(predict, blocks)))
            steps = np.rint(values.clip(-LARGEST_INPUT, LARGEST_INPUT) * 10**INPUT_DECIMALS)
            terms = weights @ steps
            terms /= 10 ** (INPUT_DECIMALS + WEIGHT_DECIMALS)
            terms += offsets
            np.maximum(terms, 0, out=terms)
            terms *= outputs
            # In order, which `sum` does not keep to for a single row.
            return reduce(np.add, terms, np.array(self.intercept))[None]

        def without_each(values: Floats) -> Floats:
            """The predictions with each feature in turn at its mean, or of no category."""
            place = np.arange(len(values))[:, None]
            kept = ((place < start) | (place >= end) for start, end in pairwise(starts))
            return np.concatenate([predict(values * mask) for mask in kept])

        values = inputs.matrix_inputs(features)
        (amount,) = items(Kernel(predict, "a network")(values), 1)
        others = items(Kernel(without_each, "a network")(values), len(features))
        return Lowered(
            fixed=clip(amount, 0, 1) if self.clip else amount,
            reasons=[
                Reason(["the network gives ", About(amount)]),
                *([clipping(amount)] if self.clip else []),
            ],
            moves={f.column: amount - other for f, other in zip(features, others, strict=True)},
            moved="the amount",
        )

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
