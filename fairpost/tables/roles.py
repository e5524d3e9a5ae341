"""Which column plays which part. The narrower types say that a part is filled."""

from __future__ import annotations

import numpy as np

from fairpost.errors import FairpostError, listing
from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Classes
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source


@frozen
class Roles:
    scores: Scores | None
    label: str | None
    weight: str | None
    key: tuple[str, ...]
    classes: Classes | None  # None in a regression
    indicator: Classes | None = None  # two classes that a regression counts as 0 and 1

    def labels(self, batch: Batch) -> Ints:
        """[rows]: class codes, with `len(classes)` for a row whose label is no class."""
        if self.label is None or self.classes is None:
            return np.full(len(batch), len(self.classes or ()), np.int16)
        return self.classes.codes(batch, self.label)

    def amounts(self, batch: Batch) -> Floats:
        """[rows]: a regression's labels, NaN for a row that has none."""
        if self.label is None:
            return np.full(len(batch), np.nan)
        if self.indicator:
            return np.array([0.0, 1.0, np.nan]).take(self.indicator.codes(batch, self.label))
        return batch.numbers(self.label, optional=True)

    def weights(self, batch: Batch) -> Floats | None:
        return batch.weights(self.weight)

    def masses(self, batch: Batch) -> Floats:
        """[rows]: the weights, or ones where there are none."""
        weights = self.weights(batch)
        return np.ones(len(batch)) if weights is None else weights

    def with_scores(self, scores: Scores) -> ScoredRoles:
        return ScoredRoles(scores, self.label, self.weight, self.key, self.classes, self.indicator)


@frozen
class ScoredRoles(Roles):
    scores: Scores

    def with_classes(self, classes: Classes) -> ClassifierRoles:
        return ClassifierRoles(self.scores, self.label, self.weight, self.key, classes)


@frozen
class ClassifierRoles(ScoredRoles):
    classes: Classes


def require_score(source: Source, roles: Roles) -> ScoredRoles:
    """The roles of a run that decides by the score, which must then cover every class."""
    scores = roles.scores or Scores((role_column(source, "score", "--score"),))
    if roles.classes and len(roles.classes) > max(scores.width, 2):
        raise FairpostError(
            f"the classes are {listing(roles.classes.names)}, and one score cannot choose among "
            "them. Name a column for each, as in --score 'p_*'."
        )
    return roles.with_scores(scores)


def role_column(source: Source, name: str, option: str) -> str:
    """As `Source.column`, with an error that names the option for choosing another."""
    try:
        return source.column(name)
    except FairpostError as error:
        raise FairpostError(f"{error} Name it with {option}.") from None
