"""A fitted scikit-learn classifier's classes and scores, as fairpost's columns and options."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import column_or_1d

from fairpost.errors import FairpostError, listing, quote
from fairpost.names import canonical, distinct
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.classes import NEGATIVES, POSITIVES, Classes, text_array

_METHODS = ("predict_proba", "decision_function")


class TooFewClasses(FairpostError, ValueError):
    """scikit-learn's callers expect a ValueError of such labels."""


def response_method(model: Any, asked: str = "auto") -> str:
    methods = _METHODS if asked == "auto" else [asked]
    for method in methods:
        if method in _METHODS and hasattr(model, method):
            return method
    raise FairpostError(
        f"{type(model).__name__} gives no scores through {' or '.join(methods)}. Use a "
        f"classifier with {' or '.join(_METHODS)}."
    )


@dataclass(frozen=True)
class ModelClasses:
    """`values` are a model's `classes_`, and `positive` is a place among them."""

    values: Any
    positive: int | None

    @classmethod
    def of(cls, values: Any, positive: Any) -> "ModelClasses":
        """Of two classes the later is the positive one by default, as in scikit-learn."""
        names = list(map(str, values))
        if len(names) < 2:
            raise TooFewClasses("y is empty or holds one class only. It needs two or more.")
        if len(distinct(names)) < len(names):
            raise FairpostError(
                f"some of the classes {listing(names)} differ only in case or spaces. Rename them."
            )
        if positive is not None:
            plain = Classes(tuple(names), None if names[2:] else names[1], None)
            return cls(values, plain.named_by("positive", str(positive)))
        is_reversed = canonical(names[0]) in POSITIVES and canonical(names[1]) in NEGATIVES
        return cls(values, None if names[2:] else int(not is_reversed))

    @property
    def names(self) -> list[str]:
        return list(map(str, self.values))

    def options(self) -> dict[str, Any]:
        """What fairpost is told of the task."""
        names = self.names
        return {
            "task": "multiclass" if names[2:] else "binary",
            "positive": None if self.positive is None else names[self.positive],
            # A comma would split its class. The labels and the scores' names then say it all.
            "classes": None if any("," in name for name in names) else names,
        }

    def codes(self, y: Any) -> Ints:
        """[rows]: each label's place among the classes."""
        y = column_or_1d(y)
        codes = pd.Index(self.values, dtype=object).get_indexer(pd.Index(y, dtype=object))
        if (codes < 0).any():
            raise FairpostError(
                f"{quote(y[codes.argmin()])} is not one of the model's classes, "
                f"{listing(self.names)}. Spell y as it was when the model was fitted."
            )
        return codes

    def column(self, y: Any) -> pa.Array:
        return text_array(self.codes(y), self.names)

    def scores(self, model: Any, method: str, X: Any) -> Floats:
        """[rows] for the positive one of two classes, else [rows, classes]."""
        scores, count = np.asarray(getattr(model, method)(X)), len(self.values)
        if method == "predict_proba" and len(model.classes_) < count:
            given, scores = scores, np.zeros((len(scores), count), scores.dtype)
            scores[:, self.codes(model.classes_)] = given
        if scores.shape[1:] != (count,) and not (count == 2 and scores.ndim == 1):
            raise FairpostError(
                f"{method} must give a score for each of {count} classes. Every training fold "
                "needs every class, and an SVC needs decision_function_shape='ovr'."
            )
        if count > 2:
            return scores
        if method == "predict_proba":
            return scores[:, self.positive]
        margins = scores if scores.ndim == 1 else scores[:, 1] - scores[:, 0]
        return margins if self.positive else -margins

    def score_columns(self, scores: Floats, name: str) -> dict[str, Floats]:
        if scores.ndim == 1:
            return {name: scores}
        return {f"{name}_{c}": column for c, column in zip(self.names, scores.T, strict=True)}

    def score_options(self, name: str, method: str) -> dict[str, Any]:
        score = f"{name}_*" if len(self.values) > 2 else name
        return {"score": score, "logits": method == "decision_function"}
