"""Refusing a --threshold on another scale than the scores, which would decide every row alike."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fairpost.errors import FairpostError, listing
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Scores
from fairpost.tables.grid import Distinct
from fairpost.tables.scan import attempt, scan
from fairpost.tables.source import Source

_CERTAIN = 15  # log odds past which a probability is 0 or 1 to six places


def require_on_scale(
    source: Source, scores: Sequence[Scores], threshold: float | None, *, gate: bool = False
) -> None:
    """A `gate` also refuses the very end of the probabilities, which no score is past."""
    if threshold is None or not scores or (scores[0].logits and abs(threshold) < _CERTAIN):
        return
    columns = [column for each in scores for column in each.columns]
    work = partial(_ends, scores)
    end = float(not scores[0].lower_is_positive) if gate else None
    fault = partial(_beyond, threshold) if scores[0].logits else partial(_fault, threshold, end)
    # One score on the threshold's scale clears it, so the first rows nearly always save the pass.
    first = attempt(work, source.head(*columns))[1]
    if first and first.low <= first.high and not fault(first):
        return
    if problem := fault(scan(source, work)):
        raise FairpostError(
            f"--threshold {threshold:g} would decide every row alike: the scores in "
            f"{listing(columns)} {problem}"
        )


def _ends(scores: Sequence[Scores], batch: Batch) -> Distinct:
    values = np.concatenate([each.raw(batch) for each in scores])
    return Distinct.of(np.array([values.min(), values.max()]) if len(values) else values, 2)


def _fault(threshold: float, end: float | None, seen: Distinct) -> str | None:
    if 0 <= seen.low <= seen.high <= 1 and (threshold == end or not 0 <= threshold <= 1):
        if 1 <= threshold < 100:
            return f"lie from 0 to 1. For {threshold:g}%, write --threshold {threshold / 100:g}."
        return "lie from 0 to 1. Give a threshold between those."
    if 0 < threshold < 1 < seen.low <= seen.high:
        return f"lie from {seen.low:g} to {seen.high:g}. Give a threshold on that scale."
    return None


def _beyond(threshold: float, seen: Distinct) -> str | None:
    if seen.low > seen.high or seen.low <= threshold <= seen.high:
        return None
    return f"are log odds from {seen.low:g} to {seen.high:g}. Give a threshold on that scale."
