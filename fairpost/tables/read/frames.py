"""Data frames into Arrow, and the decided rows back into the caller's kind of table."""

from typing import Any

import pyarrow as pa

from fairpost.errors import FairpostError
from fairpost.tables.read.pandas_index import RangeIndex


def as_table(data: Any) -> pa.Table:
    if _library(data) == "polars" and hasattr(data, "collect"):
        raise FairpostError("a LazyFrame has no rows yet. Pass its collect().")
    try:
        table = _from_pandas(data) if _library(data) == "pandas" else pa.table(data)
    except (pa.ArrowException, AttributeError, TypeError, ValueError) as error:
        raise FairpostError(f"cannot read a {type(data).__name__} as a table: {error}") from error
    if index := RangeIndex.find(table.schema, lambda: len(table)):
        return pa.table([*table.columns, index.values(0, len(table))], schema=index.schema)
    return table


def like(data: Any, rows: pa.Table, added: int, *, whole: bool) -> Any:
    """`rows`, whose last columns were `added`, as a table like `data`. `whole`: all were kept."""
    if _library(data) == "polars":
        return type(data)(rows)
    if _library(data) != "pandas":
        return rows
    # With the caller's index, so that assigning a column back cannot mix up the people.
    frame = rows.select(range(rows.num_columns)[-added if whole else 0 :]).to_pandas()
    frame = frame.set_axis(data.index)
    return data.assign(**{name: frame[name].array for name in frame.columns}) if whole else frame


def _library(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def _from_pandas(frame: Any) -> pa.Table:
    # A named index is a column to its owner; an unnamed one is only row numbers.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return pa.table([_column(values) for _, values in frame.items()], list(map(str, frame.columns)))


def _column(values: Any) -> Any:
    """Intervals, periods and mixed objects are read as they print."""
    kind = str(getattr(getattr(values.dtype, "categories", values), "dtype", ""))
    if not kind.startswith(("interval", "period")):
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array(
        values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True
    )
