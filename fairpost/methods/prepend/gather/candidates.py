"""The candidates that compete: the user's columns, or variants of one score."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from fairpost.methods.prepend.solver.lines import short
from fairpost.names import canonical
from fairpost.policies.candidates import (
    MAX_CANDIDATES,
    Above,
    Candidate,
    Likeliest,
    Predicted,
    Probability,
    Rescaled,
)
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes
from fairpost.tables.grid import Distinct
from fairpost.tables.numbers import ABSENT, looks_numeric
from fairpost.tables.roles import Roles, ScoredRoles
from fairpost.tables.scan import scan
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source
from fairpost.tables.spelling import hashable

_FIRST_ROWS, _FIRST_VALUES = 5_000, 200
_DISTINCT = 4096
_QUANTILES = 10
_BOOSTS = (2.0, 0.5, 5.0, 0.2)
_SCALES = (0.9, 1.1, 0.8, 1.25, 0.67, 1.5, 0.5, 2.0)
# In units of the model's root mean squared error. Steps of √2 leave at most 3% of a squared bias.
_SHIFTS = tuple(sign * 2 ** (step / 2) for step in range(-6, 7) for sign in (1, -1))


def first_values(head: Batch, column: str) -> set[str]:
    """Some canonical values from the column's first rows."""
    cells = hashable(head.flat(column)[:_FIRST_ROWS])
    values = Categories.of(cells.drop_null().unique()[:_FIRST_VALUES])
    return set(map(canonical, values.present())) - set(ABSENT)


def from_columns(
    head: Batch, columns: Sequence[str], classes: Classes | None, loss: str, cut: Above
) -> list[Candidate]:
    """Each column as it stands. `cut` says how a column of scores gives one of two classes."""
    lower, logits = cut.lower_is_positive, cut.logits
    if classes is None:
        return [Rescaled(column=column) for column in columns]
    if loss != "zero-one":
        return [
            Probability(column=column, lower_is_positive=lower, logits=logits) for column in columns
        ]
    return [
        Predicted(column=column)
        if _names_classes(first_values(head, column), classes)
        else Above(column=column, lower_is_positive=lower, logits=logits, threshold=cut.threshold)
        for column in columns
    ]


def _names_classes(values: set[str], classes: Classes) -> bool:
    spellings = classes.spellings()
    if len(classes) > 2:
        return True
    # Such zeros and ones read the same as probabilities, which later rows may turn out to be.
    if values <= {"0", "1"} and spellings.get("1") == 1:
        return False
    return values <= set(spellings) or not any(map(looks_numeric, values))


def from_score(
    source: Source, roles: ScoredRoles, loss: str, threshold: float | None
) -> tuple[list[Candidate], bool, bool]:
    """Variants of the model, mildest first so as to win ties, before any is fitted.

    Then whether the first is the model itself, and whether a line can be fitted to the score.
    """
    score, classes = roles.scores, roles.classes
    if classes is None:
        return _rescalings(source, roles, score.columns[0]), True, True
    if len(classes) > 2:
        boosts = product(_BOOSTS[: (MAX_CANDIDATES - 1) // len(classes)], classes.names)
        return [Likeliest(), *(Likeliest(boosted=name, factor=f) for f, name in boosts)], True, True
    if loss != "zero-one":
        return [Probability()], True, True
    seen = scan(source, partial(_distinct, score))
    has_odds = score.logits or (seen.low >= 0 and seen.high <= 1)
    if threshold is None and has_odds:
        threshold = score.even
    cuts = _thresholds(seen, threshold, score.lower_is_positive) if len(seen.values) else [0.5]
    return [Above(threshold=cut) for cut in cuts], threshold is not None, has_odds


def _thresholds(seen: Distinct, own: float | None, lower_is_positive: bool) -> list[float]:
    """Even steps over the score's range, and quantiles where the scores crowd into part of it."""
    low, high = (0.0, 1.0) if seen.low >= 0 and seen.high <= 1 else (seen.low, seen.high)
    step = (high - low) / 20
    quantiles = np.quantile(seen.values, np.linspace(0, 1, _QUANTILES + 1))
    gaps = np.diff(quantiles)
    crowded = (gaps > 0) & (gaps < step)
    cuts = {short(cut, step) for cut in np.linspace(low, high, 21)}
    cuts |= set(map(short, quantiles[1:][crowded], gaps[crowded]))
    middle = short(quantiles[_QUANTILES // 2], step) if own is None else own
    ordered = sorted(cuts | {middle}, key=lambda cut: (abs(cut - middle), cut))
    if not seen.complete:
        return ordered
    # Of thresholds that split the scores alike, one is enough.
    values, limits = seen.values.astype(np.float32), np.array(ordered, np.float32)
    splits = np.searchsorted(values, limits, "left" if lower_is_positive else "right")
    return [ordered[place] for place in np.sort(np.unique(splits, return_index=True)[1])]


def _distinct(score: Scores, batch: Batch) -> Distinct:
    return Distinct.of(score.raw(batch), _DISTINCT)


def _rescalings(source: Source, roles: Roles, column: str) -> list[Candidate]:
    """Shifts, rescalings about zero, and rescalings about the mean."""
    weight, total, squared_error = scan(source, partial(_score_sums, roles, column))
    if not 0 < squared_error < np.inf:
        return [Rescaled()]
    mean, error = total / weight, np.sqrt(squared_error / weight)
    lines = [(1.0, 0.0), *((1.0, shift * error) for shift in _SHIFTS)]
    lines += [(scale, shift) for scale in _SCALES for shift in (0.0, (1 - scale) * mean)]
    rounded = (Rescaled(scale=scale, shift=short(shift, error / 8)) for scale, shift in lines)
    return list(dict.fromkeys(rounded))


def _score_sums(roles: Roles, column: str, batch: Batch) -> Floats:
    score, label, weights = batch.numbers(column), roles.amounts(batch), roles.weights(batch)
    weight = ~np.isnan(label) * (1.0 if weights is None else weights)
    with np.errstate(over="ignore"):
        errors = np.nansum(weight * (score - label) ** 2)
    return np.array([weight.sum(), (weight * score).sum(), errors])
