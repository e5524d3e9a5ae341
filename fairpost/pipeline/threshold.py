"""Refusing a --threshold on another scale than the scores, which would decide every row alike."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fairpost.errors import FairpostError, listing
from fairpost.tables.arrays import Ints
from fairpost.tables.batch import Batch
from fairpost.tables.grid import Distinct
from fairpost.tables.scan import attempt, scan
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source

_CERTAIN = 15  # log odds past which a probability is 0 or 1 to six places
_FACTOR = 5  # between a threshold and the nearest score, past which one has slipped a digit
_SOME_ROWS = 20  # fewer may have been picked for their scores
_NEARLY_ALL = 0.95


def require_on_scale(
    source: Source, scores: Sequence[Scores], threshold: float | None, *, gate: bool = False
) -> None:
    """A `gate` also refuses the very end of the probabilities, which no score is past."""
    if threshold is None or not scores or (scores[0].logits and abs(threshold) < _CERTAIN):
        return
    columns = [column for each in scores for column in each.columns]
    work = partial(_seen, scores, threshold)
    end = float(not scores[0].lower_is_positive) if gate else None

    def fault(ends: Distinct, counts: Ints) -> str | None:
        if scores[0].logits:
            return _beyond(threshold, ends)
        return _fault(threshold, end, ends) or _slip(threshold, ends, counts)

    # Scores on the threshold's scale clear it, so the first rows nearly always save the pass.
    first = attempt(work, source.head(*columns))[1]
    if first and first[0].low <= first[0].high and not fault(*first):
        return
    ends, counts = scan(source, work)
    if problem := fault(ends, counts):
        nearly = "nearly " if 0 < counts[1] < counts[0] else ""
        raise FairpostError(
            f"--threshold {threshold:g} would decide {nearly}every row alike: the scores in "
            f"{listing(columns)} {problem}"
        )


def _seen(scores: Sequence[Scores], threshold: float, batch: Batch) -> tuple[Distinct, Ints]:
    """The lowest and highest score, and how many there are: in all, over the threshold, over 1."""
    values = np.concatenate([each.raw(batch) for each in scores])
    ends = Distinct.of(np.array([values.min(), values.max()]) if len(values) else values, 2)
    return ends, np.array([len(values), (values > threshold).sum(), (values > 1).sum()])


def _fault(threshold: float, end: float | None, seen: Distinct) -> str | None:
    if 0 <= seen.low <= seen.high <= 1 and (threshold == end or not 0 <= threshold <= 1):
        if 1 <= threshold < 100:
            return f"lie from 0 to 1. For {threshold:g}%, write --threshold {threshold / 100:g}."
        return "lie from 0 to 1. Give a threshold between those."
    if 0 < threshold < 1 < seen.low <= seen.high:
        return f"lie from {seen.low:g} to {seen.high:g}. Give a threshold on that scale."
    return None


def _slip(threshold: float, seen: Distinct, counts: Ints) -> str | None:
    """A probability beside percentages or points, or a digit too few or too many."""
    rows, over, over_one = counts
    is_share = (
        0 < threshold < 1 and seen.low >= 0 and over >= _NEARLY_ALL * rows and 2 * over_one > rows
    )
    is_far = 0 < _FACTOR * threshold < seen.low or threshold > _FACTOR * max(seen.high, -seen.low)
    if rows < _SOME_ROWS or not (is_share or (is_far and seen.high > 1)):
        return None
    return f"lie from {seen.low:g} to {seen.high:g}. Give a threshold on that scale."


def _beyond(threshold: float, seen: Distinct) -> str | None:
    if seen.low > seen.high or seen.low <= threshold <= seen.high:
        return None
    return f"are log odds from {seen.low:g} to {seen.high:g}. Give a threshold on that scale."
