"""Weighted plug-in rules: decide the class that is worth most, given the class probabilities.

worth(j) = sum over basis functions b and classes i of  b(row) * p_i(row) * weights[b][i][j]
"""

import math
from collections.abc import Sequence
from itertools import product

import msgspec
import numpy as np

from fairpost.names import describe
from fairpost.policies.basis import Basis, BasisRows, Bounded
from fairpost.policies.frame import Frame
from fairpost.policies.rules import Chance, Choice, Rules, ensure
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Scores
from fairpost.tables.features import Feature

MAX_MEMBERS = 16
_CELLS_IN_WORDS = 64
_NUMBERS_AT_ONCE = 1 << 16


class PlugInMember(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    share: Chance
    weights: tuple[tuple[tuple[Bounded, ...], ...], ...]  # [basis functions, outcomes, decisions]


class PlugIn(Rules, frozen=True, tag="plug_in"):
    basis: Basis
    members: tuple[PlugInMember, ...]

    def check(self, policy: Frame) -> None:
        policy.required_scores()
        self.basis.check(policy.using)
        ensure(1 <= len(self.members) <= MAX_MEMBERS, f"there must be 1 to {MAX_MEMBERS} members")
        ensure(policy.key or len(self.members) == 1, "a mixture needs a key")
        ensure(abs(sum(m.share for m in self.members) - 1) < 1e-6, "the shares must add up to 1")
        classes = len(policy.required_classes())
        for member in self.members:
            sizes = {len(part) for matrix in member.weights for part in (matrix, *matrix)}
            ensure(
                len(member.weights) == len(self.basis.names()) and sizes == {classes},
                "each basis function needs a weight for every pair of classes",
            )

    def inputs(self) -> Sequence[Feature]:
        return self.basis.features()

    def choose(self, batch: Batch, policy: Frame) -> Choice:
        scores = single_precision(policy.required_scores(), batch)
        functions = self.basis.evaluate(batch)
        decisions = [self._decide(np.array(m.weights), scores, functions) for m in self.members]
        if len(decisions) == 1:
            return Choice(fixed=decisions[0], unseen=functions.unseen())
        chances, classes = np.zeros(scores.shape), np.arange(len(scores))[:, None]
        for member, decided in zip(self.members, decisions, strict=True):
            chances += member.share * (decided == classes)
        return Choice(chances=chances / sum(chances), unseen=functions.unseen())

    def _decide(self, weights: Floats, scores: Floats, functions: BasisRows) -> Ints:
        """Uses no matrix product, whose rounding depends on the machine and the batch's size."""
        # The worth of each later class over the first: [basis functions, outcomes, classes - 1].
        shared, by_column, soft = self.basis.split(weights[..., 1:] - weights[..., :1])
        # [outcomes, classes - 1, values]; unseen and unweighted values are clipped to the zeros.
        tables = [np.pad(table.transpose(1, 2, 0), [(0, 0), (0, 0), (1, 1)]) for table in by_column]
        decisions, step = np.empty(scores.shape[1], np.int16), _NUMBERS_AT_ONCE // len(scores)
        for start in range(0, len(decisions), step):
            rows = slice(start, start + step)
            places = [np.add(place[rows], 1, dtype=np.intp) for place in functions.places]
            worth = np.zeros(scores[:, rows].shape)
            for outcome, chance in enumerate(scores[:, rows]):
                weight = shared[outcome][:, None]
                for table, place in zip(tables, places, strict=True):
                    weight = weight + table[outcome].take(place, axis=1, mode="clip")
                for matrix, belonging in zip(soft, functions.soft[:, rows], strict=True):
                    weight = weight + matrix[outcome][:, None] * belonging
                worth[1:] += weight * chance
            decisions[rows] = worth[1] > 0 if len(worth) == 2 else worth.argmax(axis=0)
        return decisions

    def rule_names(self, policy: Frame) -> list[str]:
        return ["weighted plug-in" if len(self.members) == 1 else "mixture of weighted plug-ins"]

    def describe(self, policy: Frame) -> list[str]:
        if len(self.members) == 1:
            return self._describe(np.array(self.members[0].weights), policy)
        lines = []
        for member in self.members:
            lines.append(f"For {member.share:.1%} of the keys, by lottery:")
            lines += [f"  {line}" for line in self._describe(np.array(member.weights), policy)]
        return lines

    def _describe(self, weights: Floats, policy: Frame) -> list[str]:
        names = policy.required_classes().names
        if not weights[1:].any() and np.array_equal(weights[0], np.eye(len(names))):
            return ["The model's own decision: the likeliest class."]
        cells = math.prod(len(v.weighted) + bool(v.others or v.rare) for v in self.basis.using)
        if len(names) == 2 and not self.basis.clusters and cells <= _CELLS_IN_WORDS:
            return self._thresholds(weights[..., 1] - weights[..., 0], policy.required_scores())
        lines = [
            "Decide the class with the most points. A row gets points from each line that it is in."
        ]
        for basis, matrix in zip(self.basis.names(), weights, strict=True):
            for name, row in zip(names, matrix, strict=True):
                if np.ptp(row):
                    lines.append(f"{basis}: the probability of {name} gives {_points(row, names)}")
        return lines

    def _thresholds(self, margins: Floats, scores: Scores) -> list[str]:
        """`margins` [basis functions, outcomes] hold the worth of positive over negative."""
        shared, by_column, _ = self.basis.split(margins)
        options = []
        for values, table in zip(self.basis.using, by_column, strict=True):
            options.append(list(zip(values.weighted, table, strict=True)))
            if values.others or values.rare:
                options[-1].append(("any other", 0 * shared))
        columns, lines = [values.column for values in self.basis.using], []
        for cell in product(*options):
            margin = shared + sum(own for _, own in cell)
            lines.append(
                f"{describe(columns, [value for value, _ in cell])}: {_cut(margin, scores)}"
            )
        return lines


def single_precision(scores: Scores, batch: Batch) -> Floats:
    """The probabilities [classes, rows], alike for a float32 and its spelling in a CSV."""
    if scores.width > 1 or scores.logits:
        return scores.probabilities(batch).astype(np.float32).astype(np.float64)
    chances, written = np.empty((2, len(batch))), int(not scores.lower_is_positive)
    chances[written] = batch.probabilities(scores.columns[0]).astype(np.float32)
    np.subtract(1, chances[written], out=chances[1 - written])
    return chances


def _cut(margin: Floats, scores: Scores) -> str:
    """Where a margin that runs from margin[0] to margin[1] with the probability is above 0."""
    at_0, at_1 = margin[::-1] if scores.lower_is_positive else margin
    if (at_0 > 0) == (at_1 > 0):
        return "always positive" if at_0 > 0 else "never positive"
    with np.errstate(divide="ignore"):
        cut = np.log(abs(at_0)) - np.log(abs(at_1)) if scores.logits else at_0 / (at_0 - at_1)
    return f"positive {'above' if at_1 > 0 else 'below'} {cut + 0:.4g}"


def _points(row: Floats, names: Sequence[str]) -> str:
    """The weights that stand out, measured from the middle one, which changes no decision."""
    points = row - (np.median(row) if len(row) > 2 else row[0])
    largest = np.argsort(-np.abs(points), kind="stable")[:3]
    shown = [j for j in largest if abs(points[j]) >= 0.1 * np.abs(points).max()]
    return ", ".join(f"{points[j]:+.3g} to {names[j]}" for j in shown)


KIND = PlugIn
