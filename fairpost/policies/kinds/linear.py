"""Rules that correct a regression's score: a line for each cell, plus weighted features."""

from collections.abc import Sequence

import msgspec
import numpy as np

from fairpost.policies.frame import Frame
from fairpost.policies.rare import Rare, never_seen
from fairpost.policies.rules import Choice, Rules, cell_index, cell_names, check_cells, ensure
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix, feature_names

CLIPPED = "The result is kept from 0 to 1."
_FEATURES_NAMED = 5


class Line(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    cell: tuple[str, ...]
    intercept: float
    slope: float


class Linear(Rules, frozen=True, omit_defaults=True, tag="linear"):
    lines: tuple[Line, ...]
    pooled: Line  # for rare cells, and those that the fit never saw
    features: tuple[Feature, ...]
    weights: tuple[float, ...]  # [width]
    clip: bool  # to the range from 0 to 1
    rare: Rare | None = None

    def check(self, policy: Frame) -> None:
        ensure(policy.scores and not policy.classes, "linear rules need a score and no classes")
        check_cells(policy.using, self._cells())
        ensure(len(self.weights) == len(feature_names(self.features)), "a feature needs a weight")

    def inputs(self) -> Sequence[Feature]:
        return self.features

    def choose(self, batch: Batch, policy: Frame) -> Choice:
        cell, predictions = self.unclipped(batch, policy)
        fixed = predictions.clip(0, 1) if self.clip else predictions
        unseen = never_seen(batch, policy.using, cell, self.rare)
        return Choice(fixed=fixed, rule=cell, unseen=unseen)

    def unclipped(self, batch: Batch, policy: Frame) -> tuple[Ints, Floats]:
        """Each row's cell and prediction [rows]."""
        cell = cell_index(batch, policy.using, self._cells())
        intercepts, slopes = np.array(
            [(x.intercept, x.slope) for x in (*self.lines, self.pooled)]
        ).T
        scores = batch.numbers(policy.required_scores().columns[0])
        with np.errstate(over="ignore", invalid="ignore"):
            predictions = intercepts.take(cell) + slopes.take(cell) * scores
            # A matrix product would round differently with the batch's size and the machine.
            inputs = feature_matrix(self.features, batch).T
            for weight, values in zip(self.weights, inputs, strict=True):
                predictions += weight * values
        return cell, predictions

    def rule_names(self, policy: Frame) -> list[str]:
        return [name or "all rows" for name in cell_names(policy.using, self._cells(), self.rare)]

    def describe(self, policy: Frame) -> list[str]:
        rest = " + features" if self.weights else ""
        lines = [
            f"{name}: {line.slope:.5g} * {policy.required_scores().columns[0]} "
            f"{'-' if line.intercept < 0 else '+'} {abs(line.intercept):.5g}{rest}"
            for name, line in zip(self.rule_names(policy), (*self.lines, self.pooled), strict=True)
        ]
        if not policy.using:
            lines.pop()  # with one cell, no row takes the pooled line
        if self.weights:
            named = zip(feature_names(self.features), self.weights, strict=True)
            largest = sorted(named, key=lambda pair: -abs(pair[1]))[:_FEATURES_NAMED]
            lines.append(
                f"features: a weighted sum of {len(self.weights)}, with numbers standardized. "
                f"The largest weights: {', '.join(f'{n} {w:+.3g}' for n, w in largest)}."
            )
        return [*lines, CLIPPED] if self.clip else lines

    def _cells(self) -> list[tuple[str, ...]]:
        return [line.cell for line in self.lines]


KIND = Linear
