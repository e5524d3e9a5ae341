"""The model's scores: as written, as a ranking, and as each class's probability."""

from __future__ import annotations

import msgspec
import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.tables import vectors
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.odds import softmax

_SUM_ROUNDING = 0.02


class Scores(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One column; one per class, in the classes' order; or one list column.

    `positions` gives, for a list column, where each class stands in the lists. Under `logits`
    the columns hold margins, thresholds are log odds, and probabilities are their softmax.
    """

    columns: tuple[str, ...]
    positions: tuple[int, ...] | None = None
    lower_is_positive: bool = False
    logits: bool = False

    @property
    def width(self) -> int:
        return len(self.positions or self.columns)

    @property
    def even(self) -> float:
        """The raw score at which two classes are equally likely."""
        return 0.0 if self.logits else 0.5

    @property
    def sum_rounding(self) -> float:
        """How far from 1 a row's written probabilities may sum."""
        return max(_SUM_ROUNDING, 0.005 * min(self.width, 20))

    @property
    def name(self) -> str:
        """What to call the raw score."""
        if self.logits and self.width > 1:
            return (
                " - ".join(self.columns[::-1]) if self.columns[1:] else f"logit({self.columns[0]})"
            )
        return self.columns[-1]

    def raw(self, batch: Batch) -> Floats:
        """[rows]: the one score as it is written, or the positive class's chance or log odds."""
        if self.width == 1:
            return batch.numbers(self.columns[0])
        if self.logits:
            margins = self.margins(batch)
            return margins[1] - margins[0]
        return self.probabilities(batch)[1]

    def ranking(self, batch: Batch) -> Floats:
        """[rows]: `raw`, negated under --lower-is-positive, so that higher is more positive.

        With three or more classes it is the likeliest one's code plus its probability.
        """
        if self.width > 2:
            return self.likeliest(batch) + self.probabilities(batch).max(axis=0)
        return -self.raw(batch) if self.lower_is_positive else self.raw(batch)

    def beyond(self, batch: Batch, threshold: float) -> Ints:
        """[rows]: 1 where the score lies past the threshold on its positive side."""
        past = np.less if self.lower_is_positive else np.greater
        return past(self.raw(batch), batch.as_stored(self.columns[-1], threshold)).view(np.int8)

    def positive_chance(self, batch: Batch) -> Floats:
        """[rows], for two classes."""
        if self.width > 1 or self.logits:
            return self.probabilities(batch)[1]
        written = batch.probabilities(self.columns[0])
        return 1 - written if self.lower_is_positive else written

    def chances(self, batch: Batch) -> Floats:
        """[rows] for the positive one of two classes, else [classes, rows]."""
        return self.positive_chance(batch) if self.width <= 2 else self.probabilities(batch)

    def likeliest(self, batch: Batch) -> Ints:
        """[rows]: the model's own decisions. A tie goes to the earlier class."""
        if self.logits:
            return self.margins(batch).argmax(axis=0)
        chances = self.chances(batch)
        return (chances > 0.5).view(np.int8) if chances.ndim == 1 else chances.argmax(axis=0)

    def probabilities(self, batch: Batch) -> Floats:
        """[classes, rows], as written: each row sums to 1 up to rounding."""
        return batch.once(self, lambda: self._probabilities(batch))

    def margins(self, batch: Batch) -> Floats:
        """[classes, rows]. A float32 counts as its spelling, so that a CSV gives the same."""
        return batch.once((self, "margins"), lambda: self._read_margins(batch))

    def _read_margins(self, batch: Batch) -> Floats:
        if self.positions:
            return self._listed(batch)
        margins = list(map(batch.as_spelled(self.columns).numbers, self.columns))
        if self.width == 1:
            margins.insert(int(self.lower_is_positive), np.zeros(len(batch)))
        return np.stack(margins)

    def _probabilities(self, batch: Batch) -> Floats:
        if self.logits:
            return softmax(self.margins(batch))
        if self.width == 1:
            chance = self.positive_chance(batch)
            return np.stack([1 - chance, chance])
        if self.positions:
            chances = batch.as_probabilities(self.columns[0], self._listed(batch))
        else:
            chances = np.stack([batch.probabilities(column) for column in self.columns])
        off = np.abs(chances.sum(axis=0) - 1) > self.sum_rounding
        if off.any():
            total = chances[:, off.argmax()].sum()
            problem = f"belongs to class probabilities that sum to {total:.4g}, not 1"
            batch.reject(self.columns[0], off, problem)
        return chances

    def _listed(self, batch: Batch) -> Floats:
        column = self.columns[0]
        lists = batch.column(column)
        kind = "margins" if self.logits else "probabilities"
        if not vectors.is_vector(lists.type):
            raise FairpostError(
                f"{batch.part.name}, column {quote(column)} must hold lists of {self.width} "
                f"class {kind}. Name one column per class with --score."
            )
        values = vectors.matrix(lists, self.width).T
        wrong = np.asarray(~np.isfinite(values).all(axis=0))
        if wrong.any():
            batch.reject(column, wrong, f"is not a list of {self.width} {kind}")
        if self.logits and self.width == 2 and pa.types.is_struct(lists.type):
            _refuse_mirrored(values, f"{batch.part.name}, column {quote(column)}")
        return values[list(self.positions or ())]


def _refuse_mirrored(margins: Floats, place: str) -> None:
    """Spark's [-m, m] has the log odds m from a logistic regression, and 2m from boosted trees."""
    if margins.any() and np.array_equal(margins[0], -margins[1]):
        raise FairpostError(
            f"{place} holds Spark's raw predictions, whose scale depends on the model. "
            "Pass --score probability, without --logits."
        )
