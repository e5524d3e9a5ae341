"""Plug-in rules: each decision gets points that are linear in the class probabilities.

A rule is a matrix [classes + 1, decisions] whose last row holds the offsets, and the decision with
the most points is made. If a row's stratum s had the chance q[s], decision d would be expected to
earn the sum of q[s] * worth[s, d] / mass[s]. Two estimates of q are linear in the probabilities p:

    trusting    p[label of s] * s's share of the rows with that label: right if the model is
                calibrated within the cell, and the label says all that the scores do about s
    regressed   by least squares from p, shrunk toward the first: this also sees a model that is
                overconfident, and a group or an earlier decision that the policy may not read

Narasimhan, "Learning with Complex Loss Functions and Constraints" (2018), mixes such rules.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.bins import between
from fairpost.methods.constrain.solver.columns.pool import CellRows, Rule
from fairpost.tables.arrays import Floats, Ints

SHRINKAGE = 30  # rows, certain of their class, that speak for the trusting estimate of each class
SMOOTHING = 0.8  # the worth swings from round to round, and its running mean prices better
_MATCHING_SWEEPS = 3
_TRACE = 1e-3


@frozen
class Standing:
    best: Ints  # [n] each row's decision
    second: Ints  # [n]
    lead: Floats  # [n] in points, of the one over the other


class PointShape:
    noise = 1.0

    def __init__(self, scores: Floats, decisions: int, label: Ints, plain: Ints) -> None:
        """`scores` is [n, classes]. `label` [all strata] holds `classes` for none.

        `plain` [classes] is the decision that has each class's name.
        """
        self.inputs = np.vstack([scores.T, np.ones(len(scores))])  # [classes + 1, n]
        self._single = np.ascontiguousarray(scores.T, np.float32)  # enough to rank candidates
        self._decisions, self._label, self._plain = decisions, label, plain

    def always(self, decision: int) -> Rule:
        rule = np.zeros((len(self.inputs), self._decisions))
        rule[-1, decision] = 1.0
        return rule

    def decide(self, rule: Rule) -> Ints:
        return (self.inputs.T @ rule).argmax(axis=1)

    def standing(self, rule: Rule) -> Standing:
        points = self.inputs.T @ rule
        best, most = _best(points)
        points[np.arange(len(best)), best] = -np.inf
        second, next_most = _best(points)
        return Standing(best, second, most - next_most)

    def pricer(self, rows: CellRows) -> Callable[[Floats], Iterator[tuple[Rule, Ints]]]:
        chances, label = self.inputs[:-1], self._label[rows.strata]
        total, classes = rows.mass.sum() or 1.0, len(self.inputs) - 1
        # Both estimates are [classes, k], and already divided by the strata's masses.
        of_label = np.bincount(label, rows.whole, classes + 1).clip(total * 1e-12)
        trusting = (label == np.arange(classes)[:, None]) / of_label[label]
        trusting *= 1 - of_label[-1] / total
        trusting[:, label == classes] = 1 / total
        prior = SHRINKAGE * total / (np.count_nonzero(rows.mass) or 1)
        means = np.array([np.bincount(rows.column, x * rows.part, len(label)) for x in chances])
        squares = (chances * rows.mass) @ chances.T + prior * np.eye(classes)
        regressed = np.linalg.solve(squares, means + prior * trusting)
        smooth: Floats | None = None

        def price(worth: Floats) -> Iterator[tuple[Rule, Ints]]:
            nonlocal smooth
            worth = worth / np.abs(worth).max()
            smooth = worth if smooth is None else SMOOTHING * smooth + (1 - SMOOTHING) * worth
            for each in (smooth, (smooth + worth) / 2, worth):
                for estimate in (trusting, regressed):
                    rule = _tidy(np.vstack([estimate @ each, np.zeros(self._decisions)]))
                    yield rule, _winners(rule[:-1].T.astype(np.float32) @ self._single)

        return price

    def matching(self, rates: Floats, mass: Floats, like: Rule | None = None) -> Rule:
        rule = np.zeros((len(self.inputs), self._decisions))
        rule[np.arange(len(self._plain)), self._plain] = 1.0
        if like is not None:  # the model's own order settles what it leaves tied
            rule = _TRACE * rule + like / (np.abs(like[:-1]).max() or np.inf)
        dials = self.dials(_tidy(rule))
        for decision in [*range(self._decisions)] * _MATCHING_SWEEPS:
            position = dials.read(decision)[1]
            order = np.argsort(position)
            edges = np.concatenate([[position.min() - 1], position[order], [position.max() + 1]])
            reached = np.append(0, mass[order].cumsum())
            place = np.abs(reached - rates[decision] * reached[-1]).argmin()
            dials.turn(decision, between(*edges[place : place + 2]))
        return dials.rule

    def dials(self, rule: Rule) -> "_Weights":
        return _Weights(self.inputs, rule.copy(), self._plain)


def _best(points: Floats) -> tuple[Ints, Floats]:
    """Each row's decision and its points, from [n, decisions]."""
    best = points.argmax(axis=1)
    return best, points.take(np.arange(0, points.size, points.shape[1]) + best)


def _winners(points: NDArray[np.float32]) -> Ints:
    """`argmax(axis=0)` of [decisions, n], in a third of the time that it takes on either axis."""
    count = len(points)
    precedence = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))[:, None]
    leading = (points == points.max(axis=0)).view(np.uint8)
    return count - np.asarray((leading * precedence).max(axis=0), np.intp)


def _tidy(rule: Rule) -> Rule:
    """The same decisions but for rounding, from weights of at most 1 that are mostly near 0."""
    rule = rule - np.sort(rule, axis=1)[:, (rule.shape[1] - 1) // 2, None]
    return (rule / (np.abs(rule[:-1]).max() or 1.0)).round(6) + 0.0


class _Weights:
    """Each decision's offset, and then the weight of each class's probability for that class."""

    def __init__(self, inputs: Floats, rule: Rule, plain: Ints) -> None:
        self.rule, self._inputs, self._points = rule, inputs, inputs.T @ rule
        self._places = [*((-1, d) for d in range(rule.shape[1])), *enumerate(plain.tolist())]
        self._decided, self._most = _best(self._points)

    def __len__(self) -> int:
        return len(self._places)

    def _rivals(self, decision: int) -> tuple[Ints, Floats]:
        """[n] each row's best other decision, and its points."""
        rival, points = self._decided.copy(), self._most.copy()
        own = np.flatnonzero(rival == decision)
        others = self._points[own]
        others[:, decision] = -np.inf
        rival[own], points[own] = _best(others)
        return rival, points

    def read(self, dial: int) -> tuple[float, Floats, Ints, Ints]:
        source, decision = place = self._places[dial]
        rival, points = self._rivals(decision)
        behind, slope = points - self._points[:, decision], self._inputs[source]
        position = np.divide(behind, slope, out=np.full(len(slope), np.inf), where=slope > 0)
        value = float(self.rule[place])
        return value, value + position, rival, np.full(len(rival), decision)

    def turn(self, dial: int, value: float) -> None:
        source, decision = place = self._places[dial]
        rival, points = self._rivals(decision)
        self._points[:, decision] += (value - self.rule[place]) * self._inputs[source]
        self.rule[place] = value
        own = self._points[:, decision]
        wins = (own > points) | ((own == points) & (decision < rival))
        self._decided, self._most = np.where(wins, decision, rival), np.maximum(own, points)
