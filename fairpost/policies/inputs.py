"""A row's cells as nodes: numbers, cells, scores and features.

A batch gets each from `tables`, which names what is wrong with a cell. The other routes get it
from the few leaves and the `checked` tests here.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fairpost.metrics.conditions import (
    ORDERS,
    Beyond,
    Condition,
    Logic,
    NoNumber,
    OneOf,
    holds_in,
    matching,
)
from fairpost.policies.lowered.functions import (
    clip,
    every,
    largest,
    lookup,
    single,
    softmax,
    some,
    total,
    where,
)
from fairpost.policies.lowered.nodes import Node, Value, apply, node, whole
from fairpost.policies.rare import Rare, never_seen
from fairpost.policies.rules import cell_index
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import ROUNDING, Batch
from fairpost.tables.features import Feature
from fairpost.tables.groupings import SET, UNSET
from fairpost.tables.keys import fingerprints, group_fingerprints
from fairpost.tables.numbers import ABSENT
from fairpost.tables.scores import Scores

# A float32 is read as the number that it holds, or as its spelling in a CSV. Spelling a batch is
# slow, so a number that is only compared stays as it is there, and its `limit` moves instead.
Form = Literal["held", "spelled", "compared"]


def number(column: str, form: Form = "held", *, empty: float | None = None) -> Node:
    """A finite number. An empty cell counts as `empty`; by default the row is refused."""
    read = partial(_numbers, column, form, empty)
    return Node("number", "real", data=(column, form, empty), read=read)


def _numbers(column: str, form: Form, empty: float | None, batch: Batch) -> Floats:
    if empty is None:
        return (batch.as_spelled([column]) if form == "spelled" else batch).numbers(column)
    values = batch.numbers(column, optional=True)
    return np.where(np.isnan(values), empty, values)


def is_empty(column: str) -> Node:
    """Whether a column of numbers has no number in the row."""
    return Node(
        "empty", "test", data=column, read=lambda b: np.isnan(b.numbers(column, optional=True))
    )


def limit(column: str, limits: ArrayLike, place: Value = 0) -> Node:
    """`limits[place]`, to compare with the column's "compared" number."""
    table = np.atleast_1d(np.asarray(limits, np.float64))
    stored = Node("table", "real", data=table, read=lambda batch: batch.as_stored(column, table))
    return apply("entry", "real", stored, place)


def checked(value: Node, test: Node) -> Node:
    """The value, in a row that is refused unless the test holds. Put it under a `read_by`."""
    return apply("checked", value.type, value, test)


def cell(columns: Sequence[str], cells: Sequence[Sequence[str]]) -> Node:
    """Which of the cells (a value for each column) the row is in; `len(cells)` for none."""
    if not columns:
        return node(0)
    known = (tuple(columns), tuple(map(tuple, cells)))
    return Node("cell", "whole", data=known, read=partial(_cell_places, *known))


def _cell_places(columns: Sequence[str], cells: Sequence[Sequence[str]], batch: Batch) -> Ints:
    return batch.once(
        ("cell", columns, cells), lambda: cell_index(batch, columns, cells, otherwise=len(cells))
    )


def value_of(column: str, values: Sequence[str]) -> Node:
    """The place of the row's value among these; `len(values)` for another."""
    return cell([column], [(value,) for value in values])


def unseen(columns: Sequence[str], cells: Sequence[Sequence[str]], rare: Rare | None) -> Node:
    """Whether the row is in none of the cells, and in no rare one either."""
    if not columns:
        return node(False)
    place = cell(columns, cells)
    if rare is None:
        return place >= len(cells)

    def read(batch: Batch) -> Any:
        places = _cell_places(tuple(columns), place.data[1], batch)
        return never_seen(batch, columns, -(places == len(cells)).view(np.int8), rare)

    return apply("unseen", "test", place >= len(cells), data=(tuple(columns), rare)).read_by(read)


def key_fingerprint(columns: Sequence[str]) -> Node:
    """What draws a row's lot. It is good for nothing else."""
    key = tuple(columns)
    return Node("key", "whole", data=key, read=lambda batch: fingerprints(batch, key))


def group_fingerprint(columns: Sequence[str]) -> Node:
    """One that the rows with the same values in these columns share."""
    named = tuple(columns)
    return Node("group key", "whole", data=named, read=lambda b: group_fingerprints(b, named))


def fingerprint_of(place: Node) -> Node:
    return apply("fingerprint", "whole", place)


def holds(condition: Condition) -> Node:
    """Whether a condition of the metric language is true of the row."""
    return _outcomes(condition)[0].read_by(partial(holds_in, condition))


def _outcomes(condition: Condition) -> tuple[Node, Node]:
    """Whether it is true, and whether it is false. A test of an empty cell is neither."""
    if isinstance(condition, Logic):
        true, false = zip(*map(_outcomes, condition.operands), strict=True)
        if condition.operator == "not":
            return false[0], true[0]
        if condition.operator == "and":
            return every(true), some(false)
        return some(true), every(false)
    column = condition.column
    if isinstance(condition, NoNumber):
        return is_empty(column), ~is_empty(column)
    if isinstance(condition, Beyond):
        value = number(column, "compared", empty=0.0)
        test = ORDERS[condition.order](value, limit(column, condition.limit))
        return test & ~is_empty(column), ~(test | is_empty(column))
    assert isinstance(condition, OneOf)
    test, empty = (
        value_of(column, spelled) < len(spelled)
        for spelled in map(matching, (condition.values, [""]))
    )
    return test, ~(test | empty)


def score(scores: Scores, form: Form = "held") -> Node:
    """`Scores.raw`: the one score as it is written, or the positive class's chance or log odds."""
    if scores.width == 1:
        return number(scores.columns[0], form)
    if scores.logits:
        negative, positive = margins(scores)
        return positive - negative
    return probabilities(scores, form)[1]


def ranking(scores: Scores, form: Form = "held") -> Node:
    """`score`, negated under --lower-is-positive, so that higher is more positive."""
    return -score(scores, form) if scores.lower_is_positive else score(scores, form)


def past(scores: Scores, cutoffs: ArrayLike, place: Value = 0) -> Node:
    """Whether the score lies strictly past `cutoffs[place]`, on its positive side."""
    written = scores.width == 1 or not (scores.logits or scores.positions)
    table = np.atleast_1d(np.asarray(cutoffs, np.float64))
    cutoff = limit(scores.columns[-1], table, place) if written else lookup(table, place)
    value = score(scores, "compared")
    return value < cutoff if scores.lower_is_positive else value > cutoff


def probability(column: str, form: Form = "held") -> Node:
    """A number from 0 to 1."""
    return _in_unit(number(column, form)).read_by(
        lambda batch: batch.as_probabilities(column, _numbers(column, form, None, batch))
    )


def _in_unit(value: Node) -> Node:
    off = value - 0.5
    return checked(clip(value, 0.0, 1.0), (off <= 0.5 + ROUNDING) & (off >= -0.5 - ROUNDING))


def positive_chance(scores: Scores) -> Node:
    """The probability of the positive one of two classes."""
    if scores.width > 1 or scores.logits:
        return probabilities(scores)[1]
    written = probability(scores.columns[0])
    return 1 - written if scores.lower_is_positive else written


def probabilities(scores: Scores, form: Form = "held") -> list[Node]:
    """Each class's probability."""
    if scores.logits:
        chances = softmax(margins(scores))
    elif scores.width == 1:
        return [1 - (chance := positive_chance(scores)), chance]
    else:
        written = _listed(scores) or [number(column, form) for column in scores.columns]
        chances = list(map(_in_unit, written))
        off = total(chances) - 1
        adds_up = (off <= scores.sum_rounding) & (off >= -scores.sum_rounding)
        chances = [checked(chance, adds_up) for chance in chances]
    if form == "spelled" and not (scores.logits or scores.positions):
        return _rows_of(chances, lambda b: scores.probabilities(b.as_spelled(scores.columns)))
    return _rows_of(chances, scores.probabilities)


def margins(scores: Scores) -> list[Node]:
    """Each class's margin, for scores that are --logits."""
    written = _listed(scores) or [number(column, "spelled") for column in scores.columns]
    if scores.width == 1:
        written.insert(int(scores.lower_is_positive), node(0.0))
    return _rows_of(written, scores.margins)


def _listed(scores: Scores) -> list[Node]:
    column, places = scores.columns[0], scores.positions or ()
    return [Node("listed", "real", data=(column, place, len(places))) for place in places]


def _rows_of(nodes: Sequence[Node], matrix: Any) -> list[Node]:
    return [x.read_by(lambda batch, i=i: matrix(batch)[i]) for i, x in enumerate(nodes)]  # type: ignore[misc]


def likeliest(scores: Scores) -> Node:
    """The model's own decision. A tie goes to the earlier class."""
    if scores.logits:
        return largest(margins(scores))
    if scores.width > 2:
        return largest(probabilities(scores))
    return whole(positive_chance(scores) > 0.5)


def feature_inputs(feature: Feature) -> list[Node]:
    """A node for each of the feature's columns in `feature_matrix`."""
    if feature.flags:
        return _flags(feature)
    if feature.values is not None:
        place = value_of(feature.column, feature.values)
        return [place.equals(value) for value in range(len(feature.values))]
    optional = feature.empty != "refused"
    written = number(feature.column, empty=0.0 if optional else None)
    value = checked(single(written), (written < 1e38) & (written > -1e38)).read_by(feature.numbers)
    standard = (
        (clip(value, *feature.within) if feature.within else value) - feature.mean
    ) / feature.scale
    if not optional:
        return [standard]
    empty = is_empty(feature.column)
    return [where(empty, 0.0, standard), *([empty] if feature.empty == "own" else [])]


def _flags(feature: Feature) -> list[Node]:
    def flagged(batch: Batch) -> Any:
        return batch.once(feature, partial(feature.flagged, batch))

    column = feature.column
    if feature.flags == "list":
        return _rows_of(
            [Node("lists", "test", data=(column, v)) for v in feature.values or ()], flagged
        )
    spellings = (*SET, *UNSET, *ABSENT)
    place = value_of(column, spellings)
    return _rows_of([checked(place < len(SET), place < len(spellings))], flagged)


def matrix_inputs(features: Sequence[Feature]) -> list[Node]:
    """[width]"""
    return [value for feature in features for value in feature_inputs(feature)]


def feature_terms(features: Sequence[Feature], weights: Sequence[float]) -> list[tuple[str, Node]]:
    """The terms of `weights @ inputs` in their order, each with its column."""
    terms, start = [], 0
    for feature in features:
        own = [float(weight) for weight in weights[start : start + len(feature.names())]]
        start += len(own)
        if feature.values is None or feature.flags:
            products = [w * x for w, x in zip(own, feature_inputs(feature), strict=True)]
        else:
            products = [lookup([*own, 0.0], value_of(feature.column, feature.values))]
        terms += [(feature.column, product) for product in products]
    return terms


def by_column(terms: Sequence[tuple[str, Node]]) -> dict[str, Node]:
    """The sum of each column's terms, for `Lowered.moves`."""
    own: dict[str, list[Node]] = {}
    for column, term in terms:
        own.setdefault(column, []).append(term)
    return {column: total(parts) for column, parts in own.items()}
