"""The columns that fairpost reads: of X, of its named index, or passed beside it."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from fairpost.errors import FairpostError, quote, suggestion
from fairpost.metrics.contents import amounts_in, group_columns_in, metrics_in, tests_in
from fairpost.metrics.language import Expression
from fairpost.names import canonical
from fairpost.options.groupings import GroupingOptions
from fairpost.options.shared import RunOptions
from fairpost.tables.read.frames import as_table
from fairpost.tables.spelling import VIEWS


class GivenColumns:
    """Those of an array are x0, x1, … Only the ones that are asked for are converted."""

    def __init__(self, X: Any, beside: Any = None) -> None:
        if issparse(X):
            X = X.tocsr()
        elif not (hasattr(X, "shape") or isinstance(X, list | tuple)):
            X = np.asarray(X)
        self.X, self.rows = X, X.shape[0] if hasattr(X, "shape") else len(X)
        self.own, self.has_names = _names(X), bool(_given_names(X))
        # Each column's table and place in it. A later one replaces an earlier one.
        self._places: dict[str, tuple[Any, int]] = {}
        if isinstance(X, pd.DataFrame | pd.Series) and None not in X.index.names:
            self._add(X.index.to_frame(index=False), list(map(str, X.index.names)))
        self._add(X, self.own)
        if beside is not None:
            frame = _as_frame(beside)
            if len(frame) != self.rows:
                raise FairpostError(f"columns has {len(frame):,} rows, and X has {self.rows:,}.")
            if _reordered(X, beside):
                raise FairpostError(
                    "columns has the index of X in another order, and rows are matched by place. "
                    "Pass columns.loc[X.index], or reset its index."
                )
            self._add(frame, _names(frame))

    def _add(self, frame: Any, names: Sequence[str]) -> None:
        self._places |= {name: (frame, place) for place, name in enumerate(names)}

    def named(self, given: Any) -> Any:
        """An option's columns, with each place in X as its name."""
        if isinstance(given, list | tuple | range):
            return list(map(self.named, given))
        if not isinstance(given, Integral):
            return given
        if not -len(self.own) <= int(given) < len(self.own):
            raise FairpostError(f"X has {len(self.own)} columns, so none at place {given}.")
        return self.own[int(given)]

    def free(self, name: str) -> str:
        """A name for a further column: this one, unless it is taken."""
        taken = set(map(canonical, self._places))
        while canonical(name) in taken:
            name = f"model_{name}"
        return name

    def matching(self, patterns: Iterable[str]) -> list[str]:
        """The columns with these names or globs."""
        found: list[str] = []
        for pattern in patterns:
            wanted = canonical(pattern)
            names = [name for name in self._places if canonical(name) == wanted]
            names = names or [n for n in self._places if fnmatchcase(canonical(n), wanted)]
            if not names:
                raise FairpostError(
                    f"X has no column {quote(pattern)}. {suggestion(pattern, self._places)} "
                    "Pass one that is not in X as columns=."
                )
            found += names
        return list(dict.fromkeys(found))

    def table(self, patterns: Iterable[str], added: Mapping[str, Any]) -> pa.Table:
        """The `added` columns, and those of the other names or globs."""
        given = set(map(canonical, added))
        names = self.matching(pattern for pattern in patterns if canonical(pattern) not in given)
        return pa.table({**{name: _column(*self._places[name]) for name in names}, **added})


def read_by(options: RunOptions, expressions: Sequence[Expression]) -> list[str]:
    """The names and globs of the columns by which a run measures."""
    names = [*group_columns_in(expressions), *(test.column for test in tests_in(expressions))]
    names += [column for amount in amounts_in(expressions) for column in amount.columns]
    for metric in metrics_in(expressions):
        names += filter(None, (metric.of_column, metric.against, metric.of_score))
    named = options.part(GroupingOptions)
    groupings = {**named.group_probs, **named.group_flags}
    given = (options.given.get(name, ()) for name in ("using", "feature", "key", "group", "bins"))
    names += [name for columns in given for name in columns]
    return [*(name for name in names if canonical(name) not in groupings), *groupings.values()]


def _given_names(X: Any) -> list[str]:
    names = list(getattr(X, "column_names" if isinstance(X, pa.Table) else "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def _names(X: Any) -> list[str]:
    if names := _given_names(X):
        return names
    shape = X.shape[1:] if hasattr(X, "shape") else np.shape(X[0]) if len(X) else ()
    return [f"x{place}" for place in range(*shape)] if len(shape) == 1 else []


def _as_frame(beside: Any) -> Any:
    if isinstance(beside, Mapping):
        return pd.DataFrame({name: np.asarray(values) for name, values in beside.items()})
    if hasattr(beside, "to_frame") and getattr(beside, "name", None):
        return beside.to_frame()
    if not hasattr(beside, "columns"):
        raise FairpostError("columns needs names. Pass a data frame or a named Series.")
    return beside


def _reordered(X: Any, beside: Any) -> bool:
    if not all(isinstance(rows, pd.DataFrame | pd.Series) for rows in (X, beside)):
        return False
    return not X.index.equals(beside.index) and X.index.isin(beside.index).all()


def as_matrix(X: Any) -> Any:
    """X in a form whose columns can be picked."""
    return X if hasattr(X, "shape") else np.asarray(X, object)


def _column(frame: Any, place: int) -> pa.ChunkedArray:
    if isinstance(frame, pa.Table):
        return frame.column(place)
    one = _safe_indexing(as_matrix(frame), [place], axis=1)
    if not hasattr(one, "columns"):
        one = pd.DataFrame(one.toarray() if issparse(one) else one)
    column = as_table(one).columns[-1]
    return column.cast(VIEWS.get(column.type, column.type))  # Arrow cannot take rows of a view
