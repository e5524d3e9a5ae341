"""Rules that take the score as the chance of each class, and fix one decision for it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairpost.policies import inputs
from fairpost.policies.candidates import against_cutoff
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.form import About, Lowered, Reason, Words
from fairpost.policies.lowered.functions import (
    Kernel,
    first,
    items,
    maximum,
    minimum,
    total,
)
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.rules import Rules, ensure
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.features import Feature, feature_names

_DISTANCES_AT_ONCE = 1 << 20
_TIE = 1e-9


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
        ensure(width or not self.centres, "centres need a feature")
        ensure(all(len(c) == width for c in self.centres), "a centre needs a value per feature")

    def inputs(self) -> Sequence[Feature]:
        return self.features

    def columns(self) -> Sequence[str]:
        return [*self.cluster, *(feature.column for feature in self.features)]

    def lower(self, policy: Frame) -> Lowered:
        scores, names = policy.required_scores(), policy.required_classes().names
        chances = (
            inputs.probabilities(scores) if scores.width > 2 else [inputs.positive_chance(scores)]
        )
        likeliest = inputs.likeliest(scores)
        if scores.width > 2:
            words = [f"the likeliest class is {name}, with the probability " for name in names]
            reason = Reason([Words(likeliest, words), About(maximum(*chances))])
        elif self.method == "threshold":
            reason = against_cutoff(scores, likeliest, scores.even)
        else:
            reason = Reason([f"the score gives {names[1]} the probability ", About(chances[0])])
        if self.method == "threshold":
            return Lowered(fixed=likeliest, reasons=[reason])
        if self.method == "hash":
            return Lowered(chances=chances, reasons=[reason])
        if self.cluster:
            shared = Reason([f"its lot is that of every row with its {' and '.join(self.cluster)}"])
            lot = inputs.group_fingerprint(self.cluster)
            return Lowered(chances=chances, fingerprint=lot, reasons=[reason, shared])
        nearest, centres = self._nearest(), self.rule_names(policy)
        return Lowered(
            chances=chances,
            fingerprint=inputs.fingerprint_of(nearest),
            rule=nearest,
            reasons=[reason, Reason(["its lot is that of ", Words(nearest, centres)])],
        )

    def _nearest(self) -> Node:
        point, centres = inputs.matrix_inputs(self.features), np.array(self.centres)

        def spelled_out() -> list[Node]:
            distances = [
                centre @ centre - 2 * total(c * x for c, x in zip(centre, point, strict=True))
                for centre in centres
            ]
            least = minimum(*distances) + _TIE
            return [first([distance <= least for distance in distances[:-1]])]

        search = Kernel(lambda x: nearest_centres(x.T, centres)[None], "clusters", spelled_out)
        return items(search(point, "whole"), 1)[0]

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
        tied = distances <= distances.min(axis=1, keepdims=True) + _TIE
        nearest[start : start + step] = tied.argmax(axis=1)
    return nearest


KIND = Derandomized
