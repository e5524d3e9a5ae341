"""The folds in which a model scores rows that it was not fitted on."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from fairpost.errors import FairpostError
from fairpost.tables.arrays import Hashes, Ints
from fairpost.tables.folds import stratified_folds

FOLDS = 5


def splits(
    cv: Any, X: Any, labels: Ints, people: Hashes | None, routed: Mapping[str, Any]
) -> Sequence[tuple[Ints, Ints]]:
    """The training and the scored rows of each fold. `people` [rows] is a hash of each key.

    A model that has seen a person's other rows scores them better than it will a stranger's.
    """
    cv = FOLDS if cv is None else cv
    splitter = check_cv(cv, labels, classifier=True)
    takes_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    if "groups" in routed and not takes_groups:
        raise FairpostError(
            "groups would have no effect. Give a cv that takes them, such as GroupKFold."
        )
    if people is not None and isinstance(cv, Integral):
        splitter = PredefinedSplit(stratified_folds(people, labels, int(cv)))
    elif people is not None and takes_groups:
        routed = {"groups": people, **routed}
    found = list(splitter.split(X, labels, **routed))
    if np.bincount(np.concatenate([scored for _, scored in found])).max() > 1:
        raise FairpostError("cv scores some rows twice. Give folds that do not overlap, as cv=5.")
    if people is not None and any(np.isin(people[a], people[b]).any() for a, b in found):
        raise FairpostError(
            "cv puts rows of one key on both sides of a split. Give a number of folds, or a "
            "splitter such as GroupKFold, which is given the key."
        )
    return found
