"""Rules that take the score as the chance of each class, and fix one decision for it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairpost.policies.frame import Frame
from fairpost.policies.rules import Choice, Rules, ensure
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix, feature_names
from fairpost.tables.keys import chain, group_fingerprints

_DISTANCES_AT_ONCE = 1 << 20


class Derandomized(Rules, frozen=True, omit_defaults=True, tag="derandomized"):
    method: Literal["threshold", "hash", "cluster"]
    cluster: tuple[str, ...] = ()  # columns whose values are the clusters
    features: tuple[Feature, ...] = ()
    centres: tuple[tuple[float, ...], ...] = ()  # [clusters, width]

    def check(self, policy: Frame) -> None:
        policy.required_classes()
        policy.required_scores()
        ensure(policy.key or self.method != "hash", "the hash method needs a key")
        sources = bool(self.cluster) + bool(self.centres)
        ensure(sources == (self.method == "cluster"), "clusters come from columns or from centres")
        width = len(feature_names(self.features))
        ensure(all(len(c) == width for c in self.centres), "a centre needs a value per feature")

    def inputs(self) -> Sequence[Feature]:
        return self.features

    def columns(self) -> Sequence[str]:
        return [*self.cluster, *(feature.column for feature in self.features)]

    def choose(self, batch: Batch, policy: Frame) -> Choice:
        scores = policy.required_scores()
        if self.method == "threshold":
            return Choice(fixed=scores.likeliest(batch))
        chances = scores.chances(batch)
        if self.method == "hash":
            return Choice(chances=chances)
        if self.cluster:
            return Choice(chances=chances, fingerprints=group_fingerprints(batch, self.cluster))
        nearest = nearest_centres(feature_matrix(self.features, batch), np.array(self.centres))
        lots = chain([nearest.astype(np.uint64)])
        return Choice(chances=chances, rule=nearest, fingerprints=lots)

    def rule_names(self, policy: Frame) -> list[str]:
        return [f"cluster {number}" for number in range(len(self.centres))] or [self.method]

    def describe(self, policy: Frame) -> list[str]:
        binary = len(policy.classes or ()) == 2
        if self.method == "threshold":
            return [
                "Positive where its probability is above 0.5." if binary else "The likeliest class."
            ]
        drawer = "key" if self.method == "hash" else "cluster"
        outcome = (
            "A row is positive where its probability is above that number."
            if binary
            else "The classes share that range by their probabilities, and it falls on one."
        )
        lines = [f"Each {drawer} draws one number from 0 to 1, with seed {policy.seed}. {outcome}"]
        if self.cluster:
            lines.append(f"The clusters are the values of {', '.join(self.cluster)}.")
        elif self.centres:
            columns = ", ".join(self.columns())
            lines.append(
                f"A row's cluster is the nearest of {len(self.centres)} centres in {columns}."
            )
        return lines


def nearest_centres(points: Floats, centres: Floats) -> Ints:
    """[rows] for points [rows, width] and centres [clusters, width]."""
    nearest, step = np.empty(len(points), np.intp), _DISTANCES_AT_ONCE // len(centres) + 1
    for start in range(0, len(points), step):
        distances = (centres * centres).sum(axis=1) - 2 * points[start : start + step] @ centres.T
        # A tie goes to the first centre, however the machine rounded the sums.
        tied = distances <= distances.min(axis=1, keepdims=True) + 1e-9
        nearest[start : start + step] = tied.argmax(axis=1)
    return nearest


KIND = Derandomized
