"""Rules that give each decision points from the class probabilities, by a table for each cell.

points(j) = offsets[j] + sum over classes i of p_i * weights[i][j]
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import msgspec
import numpy as np

from fairpost.policies import inputs
from fairpost.policies.basis import Bounded
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.form import About, Lowered, Phrase, Reason, Words
from fairpost.policies.lowered.functions import (
    Kernel,
    items,
    largest,
    lookup,
    select,
    single,
    total,
    where,
)
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.rare import Rare
from fairpost.policies.rules import Chance, Rules, cell_names, check_cells, ensure
from fairpost.tables.arrays import Floats

MAX_MEMBERS = 1_000
_NUMBERS_AT_ONCE = 1 << 15
_MEMBERS_IN_WORDS = 3
_TERMS_IN_WORDS = 3


class PointsMember(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    share: Chance
    offsets: tuple[Bounded, ...]  # [decisions]
    weights: tuple[tuple[Bounded, ...], ...]  # [classes, decisions]


class PointsCell(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    values: tuple[str, ...]  # one for each --using column
    members: tuple[PointsMember, ...]


class Points(Rules, frozen=True, omit_defaults=True, tag="points"):
    cells: tuple[PointsCell, ...]
    pooled: tuple[PointsMember, ...]  # for rare cells, and those that the fit never saw
    rare: Rare | None = None

    @property
    def lottery(self) -> bool:
        return any(members[1:] for members in self._all())

    def _all(self) -> list[tuple[PointsMember, ...]]:
        return [*(cell.members for cell in self.cells), self.pooled]

    def check(self, policy: Frame) -> None:
        classes = policy.required_classes()
        ensure(policy.required_scores().width == len(classes), "each class needs a score")
        ensure(self.cells or self.rare, "there must be a cell")
        check_cells(policy.using, [cell.values for cell in self.cells])
        ensure(policy.key or not self.lottery, "a mixture needs a key")
        for members in self._all():
            ensure(0 < len(members) <= MAX_MEMBERS, f"a cell needs 1 to {MAX_MEMBERS:,} members")
            ensure(abs(sum(m.share for m in members) - 1) < 1e-6, "the shares must add up to 1")
            for member in members:
                sizes = set(map(len, (member.offsets, *member.weights)))
                ensure(
                    len(member.weights) == len(classes) and sizes == {len(classes.decisions)},
                    "each decision needs an offset, and a weight for every class",
                )

    def lower(self, policy: Frame) -> Lowered:
        names, cells = policy.required_classes().decisions.names, [c.values for c in self.cells]
        cell = inputs.cell(policy.using, cells)
        probabilities = list(map(single, inputs.probabilities(policy.required_scores())))
        tables = [np.array([(m.offsets, *m.weights) for m in own], float) for own in self._all()]
        votes = [[m.share for m in own] for own in self._all()] if self.lottery else None
        spelled_out = partial(_spelled_out, tables, votes, cell, probabilities)
        kernel = Kernel(partial(_standing, tables, votes), "a table of points", spelled_out)
        standing = items(kernel([cell, *probabilities]), len(names))
        best = largest(standing)
        second = largest([where(best.equals(j), -np.inf, x) for j, x in enumerate(standing)])
        whose = [f" for {name}" if policy.using else "" for name in self.rule_names(policy)]
        reason: list[Phrase] = [
            Words(best, [f"the decision {name}" for name in names]),
            Words(second, [f" leads {name} by " for name in names]),
            About(select(best, standing) - select(second, standing)),
            " of the votes of the tables" if votes else " points in the table",
            Words(cell, whose),
        ]
        return Lowered(
            fixed=None if votes else best,
            chances=standing if votes else (),
            rule=cell,
            unseen=inputs.unseen(policy.using, cells, self.rare),
            reasons=[Reason(reason)],
        )

    def rule_names(self, policy: Frame) -> list[str]:
        return cell_names(policy.using, [cell.values for cell in self.cells], self.rare)

    def describe(self, policy: Frame) -> list[str]:
        classes = policy.required_classes()
        lines = [
            "The decision with the most points is made. The largest terms of each, where p is a "
            "class's probability:"
        ]
        named = list(zip(self.rule_names(policy), self._all(), strict=True))
        for name, members in named if policy.using else named[:-1]:
            for member in members[:_MEMBERS_IN_WORDS]:
                whose = f", for {member.share:.1%} of the keys by lottery" if members[1:] else ""
                lines.append(f"{name}{whose}:")
                table = np.array([member.offsets, *member.weights]).T
                for decision, terms in zip(classes.decisions.names, table, strict=True):
                    lines.append(f"  {decision}: {_sum_words(terms, classes.names)}")
            if rest := members[_MEMBERS_IN_WORDS:]:
                share = sum(member.share for member in rest)
                lines.append(f"{name}, for the other {share:.1%}: {len(rest):,} more like these.")
        return lines


def _standing(
    tables: Sequence[Floats], votes: Sequence[Sequence[float]] | None, arguments: Floats
) -> Floats:
    """[decisions, rows] the points or, with `votes`, the chances.

    `arguments` are the cell, then the probabilities. A table is [members, 1 + classes, decisions].
    No matrix product is used, since its rounding depends on the machine and the batch's size.
    """
    cell, decisions = arguments[0].astype(np.int32), tables[0].shape[2]
    order = np.argsort(cell, kind="stable")
    standing, step = np.empty((decisions, len(cell))), _NUMBERS_AT_ONCE // decisions + 1
    ends = np.searchsorted(cell[order], np.arange(len(tables) + 1)).tolist()
    for index, (start, stop) in enumerate(pairwise(ends)):
        for low in range(start, stop, step):
            rows = order[low : min(low + step, stop)]
            probabilities, chances = (
                arguments[1:].take(rows, axis=1),
                np.zeros((decisions, len(rows))),
            )
            for member, (offsets, *weights) in enumerate(tables[index][..., None]):
                points = offsets + weights[0] * probabilities[0]
                for weight, probability in zip(weights[1:], probabilities[1:], strict=True):
                    points += weight * probability
                if votes:
                    chances[points.argmax(axis=0), np.arange(len(rows))] += votes[index][member]
            standing[:, rows] = chances if votes else points
    return standing


def _spelled_out(
    tables: Sequence[Floats],
    votes: Sequence[Sequence[float]] | None,
    cell: Node,
    probabilities: Sequence[Node],
) -> list[Node]:
    """`_standing`, a node for each product. A cell's missing members have no votes."""
    ballots = []
    for member in range(max(map(len, tables))):
        table = np.array([own[member % len(own)] for own in tables]).T
        points = [
            total(
                [
                    lookup(offset, cell),
                    *(lookup(w, cell) * p for w, p in zip(weights, probabilities, strict=True)),
                ]
            )
            for offset, *weights in table
        ]
        if not votes:
            return points
        share = lookup([float(own[member]) if own[member:] else 0.0 for own in votes], cell)
        ballots.append((share, largest(points)))
    return [total(s * d.equals(j) for s, d in ballots) for j in range(tables[0].shape[2])]


def _sum_words(terms: Floats, classes: Sequence[str]) -> str:
    """`terms` are the offset and then the weights."""
    shown = np.argsort(-np.abs(terms[1:]), kind="stable")[:_TERMS_IN_WORDS]
    words = [f"{terms[1 + i]:+.3g} p({classes[i]})" for i in shown if terms[1 + i]]
    return " ".join([*words, f"{terms[0] + 0:+.3g}"])


KIND = Points
