"""Rows as the optimizer sees them, and the plug-in rules that it builds on them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.policies.kinds.plug_in import PlugInMember
from fairpost.policies.recalibration import Recalibration
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.odds import softmax


@frozen
class ScoredRows:
    """Scored rows, with nothing that only the oracle may know."""

    scores: Floats  # [classes, rows]
    basis: Floats  # [basis functions, rows], within [0, 1]; the first is 1 everywhere
    mass: Floats  # [rows]
    outcomes: Floats  # [classes, rows]: 1 for a row's label, or its scores where none is known
    people: Ints | None = None  # [rows]: numbers that the rows of one key share

    @classmethod
    def of(cls, scores: Floats, basis: Floats, mass: Floats) -> ScoredRows:
        """Makes rows without labels, from probabilities that may add up to 1 only roughly."""
        scores = scores / scores.sum(axis=0)
        return cls(scores, basis, mass, outcomes=scores)

    def with_labels(self, labels: Ints) -> ScoredRows:
        """`labels` [rows] are class codes, with one past the last for a row that has none."""
        classes = np.arange(len(self.scores))[:, None]
        return replace(
            self, outcomes=np.where(labels < len(classes), labels == classes, self.scores)
        )

    def features(self, outcomes: Floats) -> Floats:
        """Each basis function times each outcome's chance: [basis functions * classes, rows]."""
        return (self.basis[:, None] * outcomes).reshape(-1, len(self.mass))

    @cached_property
    def effective_mass(self) -> Floats:
        """The masses, scaled to add up to the effective number of people: [rows]."""
        each = self.mass if self.people is None else np.bincount(self.people, self.mass)
        return self.mass * float(each.sum() / (each @ each))

    def recalibrated(self, by: Recalibration) -> ScoredRows:
        logs, design = regressors(self.scores, self.basis, by.smoothing)
        table = np.array([*by.offsets, *by.logs, *by.linear])
        return replace(self, scores=softmax(by.power * logs + table.T @ design))

    def own_weights(self) -> Floats:
        """The weights whose plug-in rule is the model's own decision."""
        classes = len(self.scores)
        weights = np.zeros((len(self.basis), classes, classes))
        weights[0] = np.eye(classes)
        return weights

    def gains(self, weights: Floats, outcomes: Floats) -> Floats:
        """What each decision is worth, given the chances of each outcome: [classes, rows]."""
        gains = weights[0].T @ outcomes
        for matrix, membership in zip(weights[1:], self.basis[1:], strict=True):
            gains += (matrix.T @ outcomes) * membership
        return gains

    def plug_in(self, weights: Floats) -> Floats:
        """The plug-in rule's decisions, as chances of 0 and 1: [classes, rows]."""
        return likeliest(self.gains(weights, self.scores))

    def normalized(self, weights: Floats) -> Floats:
        """The same rule, scaled so that decisions differ in worth by about 1 on these rows."""
        spread = np.sqrt(
            np.average(self.gains(weights, self.scores).var(axis=0), weights=self.mass)
        )
        return weights / float(spread) if spread > 0 else weights


@frozen
class RuleMixture:
    """Plug-in rules, each followed with the chance of its share."""

    weights: tuple[Floats, ...]  # each [basis functions, classes, classes]
    shares: tuple[float, ...] = (1.0,)
    recalibration: Recalibration | None = None  # of the scores that the rules read

    def chances(self, rows: ScoredRows) -> Floats:
        """The chance of each decision on each row [classes, rows]."""
        if self.recalibration:
            rows = rows.recalibrated(self.recalibration)
        members = [rows.plug_in(weights) for weights in self.weights]
        return np.average(members, axis=0, weights=self.shares)

    def members(self) -> tuple[PlugInMember, ...]:
        """The rules are rounded, so that the order of additions and the machine leave no trace."""
        members = []
        for share, weights in zip(self.shares, self.weights, strict=True):
            rounded = (weights / np.abs(weights).max()).round(9) + 0.0
            matrices = tuple(tuple(map(tuple, matrix)) for matrix in rounded.tolist())
            members.append(PlugInMember(round(share, 9), matrices))
        return tuple(members)


def regressors(scores: Floats, basis: Floats, smoothing: float) -> tuple[Floats, Floats]:
    """What a recalibration reads: the logs [classes, rows], and a row for each of its tables'."""
    logs = np.log(scores + smoothing)
    return logs, np.vstack([basis, logs, scores]) if len(scores) > 2 else basis


def likeliest(values: Floats) -> Floats:
    """1 for each row's largest value, the first of equals, and 0 elsewhere: [classes, rows]."""
    # A loop over classes is several times faster than argmax along a short first axis.
    largest, open_rows = values.max(axis=0), np.ones(values.shape[1], dtype=bool)
    chosen = np.empty(values.shape)
    for index, value in enumerate(values):
        chosen[index] = taken = (value == largest) & open_rows
        open_rows ^= taken
    return chosen
