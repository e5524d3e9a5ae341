"""Weighted plug-in rules: decide the class that is worth most, given the class probabilities.

worth(j) = sum over basis functions b and classes i of  b(row) * p_i(row) * weights[b][i][j]

The probabilities p are the model's, or a recalibration of them.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from itertools import product

import msgspec
import numpy as np

from fairpost.names import describe
from fairpost.policies import inputs
from fairpost.policies.basis import Basis, Bounded
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.evaluation import evaluate_all
from fairpost.policies.lowered.form import About, Lowered, Reason, Words
from fairpost.policies.lowered.functions import (
    largest,
    lookup,
    select,
    shares,
    single,
    some,
    total,
    where,
)
from fairpost.policies.lowered.nodes import Node, node
from fairpost.policies.recalibration import Recalibration
from fairpost.policies.rules import Chance, Rules, ensure
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature
from fairpost.tables.scores import Scores

MAX_MEMBERS = 16
_CELLS_IN_WORDS = 64


class PlugInMember(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    share: Chance
    weights: tuple[tuple[tuple[Bounded, ...], ...], ...]  # [basis functions, outcomes, decisions]


class PlugIn(Rules, frozen=True, omit_defaults=True, tag="plug_in"):
    basis: Basis
    members: tuple[PlugInMember, ...]
    recalibration: Recalibration | None = None

    def check(self, policy: Frame) -> None:
        policy.required_scores()
        self.basis.check(policy.using)
        ensure(1 <= len(self.members) <= MAX_MEMBERS, f"there must be 1 to {MAX_MEMBERS} members")
        ensure(policy.key or len(self.members) == 1, "a mixture needs a key")
        ensure(abs(sum(m.share for m in self.members) - 1) < 1e-6, "the shares must add up to 1")
        classes = len(policy.required_classes())
        if self.recalibration:
            self.recalibration.check(len(self.basis.names()), classes)
        for member in self.members:
            sizes = {len(part) for matrix in member.weights for part in (matrix, *matrix)}
            ensure(
                len(member.weights) == len(self.basis.names()) and sizes == {classes},
                "each basis function needs a weight for every pair of classes",
            )

    def inputs(self) -> Sequence[Feature]:
        return self.basis.features()

    def lower(self, policy: Frame) -> Lowered:
        scores, names = policy.required_scores(), policy.required_classes().names
        own, members = _probabilities(scores), self.members
        # The worth of each class over the first: [members, basis functions, outcomes, classes].
        weights = np.array([member.weights for member in members], float)
        weights -= weights[..., :1].copy()
        terms = _Terms(self.basis)
        probabilities = self._recalibrated(own, terms)
        worths = [
            [terms.worth(w[..., j], probabilities) for j in range(len(names))] for w in weights
        ]
        decisions, chances = list(map(largest, worths)), []
        if members[1:]:
            votes = list(zip((member.share for member in members), decisions, strict=True))
            chances = shares([total(s * d.equals(j) for s, d in votes) for j in range(len(names))])
        # The reasons set the leading class against the next, by the members' mean weights.
        mean = np.average(weights, axis=0, weights=[member.share for member in members])
        moves = self._moves(terms, mean, own)
        standing = chances or worths[0]
        best = largest(standing)
        second = largest([where(best.equals(j), -np.inf, x) for j, x in enumerate(standing)])
        if len(names) == 2:
            best, second = node(1), node(0)
        lead = select(best, standing) - select(second, standing)
        return Lowered(
            fixed=None if chances else decisions[0],
            chances=chances,
            unseen=some(values.unseen() for values in self.basis.using),
            inputs=[*own, *terms.soft],
            reasons=self._reasons(policy, terms, weights, decisions)
            if len(names) == 2
            else [_leading(names, own, best, second, lead, mixed=bool(chances))],
            moves={
                column: select(best, move := [m[column] for m in moves]) - select(second, move)
                for column in moves[0]
            },
            moved=f"the lead of {names[1]} over {names[0]}" if len(names) == 2 else "its lead",
        )

    def _recalibrated(self, own: list[Node], terms: "_Terms", without: str = "") -> list[Node]:
        """The probabilities that the weights apply to, less the offsets of one column if named."""
        if not self.recalibration:
            return own
        offsets = np.array(self.recalibration.offsets) * terms.outside(without)[:, None]
        return self.recalibration.lower(own, terms.weights(offsets))

    def _moves(self, terms: "_Terms", weights: Floats, own: list[Node]) -> list[dict[str, Node]]:
        """For each class, the worth that each column brings through its weights and offsets."""
        by_class, probabilities = np.moveaxis(weights, 2, 0), self._recalibrated(own, terms)
        moves = [terms.by_column(w, probabilities) for w in by_class]
        if self.recalibration:
            for column in moves[0]:
                plain = self._recalibrated(own, terms, without=column)
                shifts = list(map(operator.sub, probabilities, plain))
                for move, w in zip(moves, by_class, strict=True):
                    move[column] += terms.worth(w * terms.outside(column)[:, None], shifts)
        return moves

    def _reasons(
        self, policy: Frame, terms: "_Terms", weights: Floats, decisions: Sequence[Node]
    ) -> list[Reason]:
        """For two classes, each member has a cut-off for the row, unless it always votes alike."""
        positive = _probabilities(policy.required_scores())[1]
        opening = f"the probability of class {policy.required_classes().names[1]}, "
        sides = [
            f", is {side} this row's cut-off "
            for side in ("not above", "above", "not below", "below")
        ]
        reasons = []
        for member, matrix, decided in zip(self.members, weights, decisions, strict=True):
            at_0, at_1 = terms.weights(matrix[..., 1])
            turns = ((at_0 > 0) & (at_1 <= 0)) | ((at_0 <= 0) & (at_1 > 0))
            cutoff = at_0 / where(turns, at_0 - at_1, 1.0)
            if self.recalibration:
                offsets = terms.weights(np.array(self.recalibration.offsets))
                cutoff = self.recalibration.cutoff(cutoff, offsets)
            side = Words(2 * (at_0 > 0) + decided, sides)
            whose = [f" for {member.share:.1%} of the keys"] if self.members[1:] else []
            reasons += [
                Reason([opening, About(positive), side, About(cutoff), *whose], turns),
                Reason(["this row's weights decide alike at any score", *whose], ~turns),
            ]
        return reasons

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
        plain = not weights[1:].any() and np.array_equal(weights[0], np.eye(len(names)))
        if plain and not self.recalibration:
            return ["The model's own decision: the likeliest class."]
        cells = math.prod(len(v.weighted) + bool(v.others or v.rare) for v in self.basis.using)
        if len(names) == 2 and not self.basis.clusters and cells <= _CELLS_IN_WORDS:
            return self._thresholds(weights[..., 1] - weights[..., 0], policy.required_scores())
        lines = [
            "Decide the class with the most points. A row gets points from each line that it is in."
        ]
        if self.recalibration:
            lines.insert(0, "Recalibrate the probabilities by a logistic regression. Then:")
        for basis, matrix in zip(self.basis.names(), weights, strict=True):
            for name, row in zip(names, matrix, strict=True):
                if np.ptp(row):
                    lines.append(f"{basis}: the probability of {name} gives {_points(row, names)}")
        return lines

    def _thresholds(self, margins: Floats, scores: Scores) -> list[str]:
        """`margins` [basis functions, outcomes] hold the worth of positive over negative."""
        offsets = self.recalibration.offsets if self.recalibration else 0 * margins
        shared, by_column, _ = self.basis.split(np.stack([margins, np.array(offsets)], axis=1))
        options = []
        for values, table in zip(self.basis.using, by_column, strict=True):
            options.append(list(zip(values.weighted, table, strict=True)))
            if values.others or values.rare:
                options[-1].append(("any other", 0 * shared))
        columns, lines = [values.column for values in self.basis.using], []
        for cell in product(*options):
            margin, offset = shared + sum(own for _, own in cell)
            if self.recalibration:
                margin = self.recalibration.margin_before(margin, offset)
            lines.append(
                f"{describe(columns, [value for value, _ in cell])}: {_cut(margin, scores)}"
            )
        return lines


class _Terms:
    """Sums over the basis functions, in an order that no machine or batch's size changes."""

    def __init__(self, basis: Basis) -> None:
        self.basis, self.places = basis, [values.place() for values in basis.using]
        self.soft = [share for clusters in basis.clusters for share in clusters.memberships()]
        self.columns = [values.column for values in basis.using] + [
            " and ".join(feature.column for feature in clusters.features)
            for clusters in basis.clusters
            for _ in clusters.centres
        ]

    def outside(self, column: str) -> Floats:
        """1 for each basis function that is not the column's, else 0."""
        sizes = [len(values.weighted) for values in self.basis.using] + [1] * len(self.soft)
        return np.append(1.0, np.repeat([name != column for name in self.columns], sizes))

    def _parts(self, weights: Floats) -> Iterator[tuple[float, list[Floats], list[float]]]:
        """For each outcome of weights [basis functions, outcomes]: `Basis.split`, with a table
        entry for every place."""
        shared, by_column, soft = self.basis.split(weights)
        tables = [
            np.pad(table, [(0, len(values.others) + 1), (0, 0)]).T
            for values, table in zip(self.basis.using, by_column, strict=True)
        ]
        for outcome, (start, own) in enumerate(zip(shared.tolist(), soft.T.tolist(), strict=True)):
            yield start, [table[outcome] for table in tables], own

    def _terms(self, tables: Sequence[Floats], soft: Sequence[float]) -> list[Node]:
        return [*map(lookup, tables, self.places), *map(operator.mul, soft, self.soft)]

    def weights(self, weights: Floats) -> list[Node]:
        """The row's own weight for each outcome."""
        return [
            total(self._terms([start + tables[0], *tables[1:]], soft))
            if tables
            else total([start, *self._terms(tables, soft)])
            for start, tables, soft in self._parts(weights)
        ]

    def worth(self, weights: Floats, probabilities: Sequence[Node]) -> Node:
        used = _weighted(weights)
        own = self.weights(weights[:, used])
        return total(weight * probabilities[i] for i, weight in zip(used, own, strict=True))

    def by_column(self, weights: Floats, probabilities: Sequence[Node]) -> dict[str, Node]:
        """The part of `worth` that each column brings."""
        used = _weighted(weights[1:])
        terms = [
            (column, term * probabilities[i])
            for i, (_, tables, soft) in zip(used, self._parts(weights[:, used]), strict=True)
            for column, term in zip(self.columns, self._terms(tables, soft), strict=True)
        ]
        return dict.fromkeys(self.columns, node(0.0)) | inputs.by_column(terms)


def _weighted(weights: Floats) -> list[int]:
    return np.flatnonzero(weights.any(axis=0)).tolist()


def _leading(
    names: Sequence[str],
    probabilities: Sequence[Node],
    best: Node,
    second: Node,
    lead: Node,
    *,
    mixed: bool,
) -> Reason:
    return Reason(
        [
            Words(best, [f"the class {name}, with the probability " for name in names]),
            About(select(best, probabilities)),
            Words(second, [f", leads {name} by " for name in names]),
            About(lead),
            " of the votes" if mixed else " points",
        ]
    )


def _probabilities(scores: Scores) -> list[Node]:
    """One for each class, alike for a float32 and its spelling in a CSV."""
    if scores.width > 1 or scores.logits:
        return list(map(single, inputs.probabilities(scores)))
    written = single(inputs.probability(scores.columns[0]))
    return [written, 1 - written] if scores.lower_is_positive else [1 - written, written]


def single_precision(scores: Scores, batch: Batch) -> Floats:
    """The probabilities [classes, rows] as the rules read them."""
    return evaluate_all(_probabilities(scores), batch)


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
