"""`--using` a grouping of flags: a shift for each flag, in place of a cell for each combination."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from fairpost.errors import FairpostError
from fairpost.names import canonical, reading_order
from fairpost.tables.batch import Batch
from fairpost.tables.categories import rows_by_value
from fairpost.tables.features import MIN_ROWS, Feature
from fairpost.tables.groupings import shared_axis
from fairpost.tables.scan import scan
from fairpost.tables.shares import GroupColumns
from fairpost.tables.source import Source


def split_flags(source: Source, names: Sequence[str]) -> tuple[tuple[str, ...], list[Feature]]:
    """The names of columns, and features for the others. Each grouping takes a pass."""
    groupings = source.reading.groupings
    flags = [groupings[canonical(name)] for name in names if canonical(name) in groupings]
    columns = tuple(name for name in names if canonical(name) not in groupings)
    return columns, [feature for grouping in flags for feature in _features(source, grouping)]


def _features(source: Source, grouping: GroupColumns) -> list[Feature]:
    rows = rows_by_value(+scan(source, partial(_rows, grouping)))
    common = sorted((value for value in rows if rows[value] >= MIN_ROWS), key=reading_order)
    if not common:
        raise FairpostError(
            f"no flag of {grouping.name} has {MIN_ROWS} rows, so none can get a shift of its own. "
            "Fit on more rows, or leave it out of --using."
        )
    if grouping.is_list:
        return [Feature(grouping.columns[0], values=tuple(common), flags="list")]
    pairs = zip(grouping.columns, grouping.values, strict=True)
    return [Feature(column, values=("1",), flags="one") for column, v in pairs if v in common]


def _rows(grouping: GroupColumns, batch: Batch) -> Counter[str]:
    axis = shared_axis(batch, grouping)
    return Counter(dict(zip(axis.groups, axis.shares.sum(axis=1).tolist(), strict=True)))
