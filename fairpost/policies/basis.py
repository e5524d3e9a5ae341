"""The basis functions of plug-in rules: all rows, each weighted value, each soft cluster."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from fairpost.frozen import frozen
from fairpost.names import canonical, describe, distinct
from fairpost.policies import inputs
from fairpost.policies.lowered.evaluation import evaluate_all
from fairpost.policies.lowered.functions import (
    minimum,
    shares,
    total,
)
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.rare import Rare, never_seen
from fairpost.policies.rules import ensure
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_names

Bounded = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]


class UsingValues(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The values that the fit saw in one --using column."""

    column: str
    weighted: tuple[str, ...]  # each is a basis function
    others: tuple[str, ...]  # too rare in the oracle for weights of their own
    rare: Rare | None = None  # too rare to be listed

    def place(self) -> Node:
        """The row's place among the weighted values and then the others."""
        return inputs.value_of(self.column, self.weighted + self.others)

    def unseen(self) -> Node:
        cells = [(value,) for value in self.weighted + self.others]
        return inputs.unseen([self.column], cells, self.rare)

    def places(self, batch: Batch) -> Ints:
        """Each row's place among the weighted values, past them if otherwise seen, else -1."""
        place = batch.categories(self.column).lookup(self.weighted + self.others)
        if self.rare:
            is_rare = (place < 0) & ~never_seen(batch, [self.column], place, self.rare)
            place[is_rare] = len(self.weighted)
        return place


class Clusters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Memberships that add up to 1 and fall with the distance from each centre."""

    features: tuple[Feature, ...]
    centres: tuple[tuple[Bounded, ...], ...]  # [clusters, width]
    softness: Annotated[float, msgspec.Meta(ge=1e-30, le=1e30)]

    def memberships(self) -> list[Node]:
        """How far a row belongs to each cluster.

        The bell curve is made of the four operations, which every machine rounds alike.
        """
        point = inputs.matrix_inputs(self.features)
        distances = [
            total(_square(x - c) for x, c in zip(point, centre, strict=True))
            for centre in self.centres
        ]
        least = minimum(*distances)
        closeness = [1 / (1 + (distance - least) / self.softness) for distance in distances]
        return shares([_square(_square(close)) for close in closeness])

    def names(self) -> list[str]:
        return [self._name(np.array(centre)) for centre in self.centres]

    def _name(self, centre: Floats) -> str:
        """A cluster is named by the two inputs in which its centre stands out most."""
        named = [(name, feature) for feature in self.features for name in feature.names()]
        words = []
        for place in np.argsort(-np.abs(centre), kind="stable")[:2]:
            name, feature = named[place]
            if feature.values is None:
                words.append(f"{name} near {centre[place] * feature.scale + feature.mean:.3g}")
            elif centre[place] > 0.5:
                words.append(f"near {name}")
        return ", ".join(words) or f"a mix of {self.features[0].column} values"


def _square(value: Node) -> Node:
    return value * value


@frozen
class BasisRows:
    """A batch's basis functions, with each column's values in place of their indicators."""

    places: Sequence[Ints]  # per --using column, [rows]: see `UsingValues.places`
    soft: Floats  # [clusters, rows]


class Basis(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    using: tuple[UsingValues, ...] = ()
    clusters: tuple[Clusters, ...] = ()

    def names(self) -> list[str]:
        values = [describe([v.column], [value]) for v in self.using for value in v.weighted]
        return ["all rows", *values, *(name for c in self.clusters for name in c.names())]

    def features(self) -> list[Feature]:
        return [feature for clusters in self.clusters for feature in clusters.features]

    def check(self, using: Sequence[str]) -> None:
        own = [canonical(values.column) for values in self.using]
        ensure(own == list(map(canonical, using)), "the basis must list the columns of `using`")
        for values in self.using:
            listed = values.weighted + values.others
            ensure(len(distinct(listed)) == len(listed), "a value is listed twice")
        for clusters in self.clusters:
            widths = {len(centre) for centre in clusters.centres}
            width = len(feature_names(clusters.features))
            ensure(width and widths == {width}, "a centre needs a value per feature")

    def evaluate(self, batch: Batch) -> BasisRows:
        places = [values.places(batch) for values in self.using]
        soft = [share for clusters in self.clusters for share in clusters.memberships()]
        return BasisRows(places, evaluate_all(soft, batch))

    def matrix(self, rows: BasisRows) -> Floats:
        """The value of each basis function on each row [basis functions, rows]."""
        indicators = [
            place == np.arange(len(values.weighted))[:, None]
            for values, place in zip(self.using, rows.places, strict=True)
        ]
        return np.vstack([np.ones(rows.soft.shape[1]), *indicators, rows.soft])

    def split(self, weights: Floats) -> tuple[Floats, list[Floats], Floats]:
        """Weights [basis functions, ...] as those of all rows, of each column, of the clusters."""
        ends = np.cumsum([1, *(len(values.weighted) for values in self.using)])
        shared, *by_column, soft = np.split(weights, ends)
        return shared[0], by_column, soft
