"""Rules that correct a regression's score: a line for each cell, plus weighted features."""

from collections.abc import Sequence

import msgspec

from fairpost.policies import inputs
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.evaluation import evaluate
from fairpost.policies.lowered.form import About, Lowered, Reason, Words
from fairpost.policies.lowered.functions import clip, lookup, total
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.rare import Rare
from fairpost.policies.rules import Rules, cell_names, check_cells, ensure
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_names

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

    def _sum(self, cell: Node, score: Node) -> tuple[Node, Node, list[tuple[str, Node]]]:
        """The amount before any clipping, then its parts: the cell's line and the features."""
        lines = (*self.lines, self.pooled)
        intercept = lookup([float(line.intercept) for line in lines], cell)
        line = intercept + lookup([float(line.slope) for line in lines], cell) * score
        terms = inputs.feature_terms(self.features, self.weights)
        return total([line, *(term for _, term in terms)]), line, terms

    def lower(self, policy: Frame) -> Lowered:
        cell = inputs.cell(policy.using, self._cells())
        score = inputs.score(policy.required_scores())
        amount, line, terms = self._sum(cell, score)
        whose = [f" on the line for {name}" for name in self.rule_names(policy)]
        return Lowered(
            fixed=clip(amount, 0, 1) if self.clip else amount,
            rule=cell,
            unseen=inputs.unseen(policy.using, self._cells(), self.rare),
            reasons=[
                Reason(["the score ", score, " gives ", About(line), Words(cell, whose)]),
                *([clipping(amount)] if self.clip else []),
            ],
            moves=inputs.by_column(terms),
            moved="the amount",
        )

    def unclipped(self, batch: Batch, policy: Frame) -> Floats:
        """Each row's amount [rows] before any clipping."""
        cell = inputs.cell(policy.using, self._cells())
        amount, _, _ = self._sum(cell, inputs.score(policy.required_scores()))
        return evaluate(amount, batch)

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


def clipping(amount: Node) -> Reason:
    return Reason(
        ["the amount ", About(amount), " is kept from 0 to 1"], (amount < 0) | (amount > 1)
    )


KIND = Linear
