"""Finding the columns of --group-probs and --group-flags, and reading their cells."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, listing, quote
from fairpost.names import canonical
from fairpost.tables.arrays import Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.numbers import ABSENT
from fairpost.tables.shares import WHOLE_LEVELS, GroupColumns, Shared
from fairpost.tables.source import Source
from fairpost.tables.spelling import as_text, plain

MOST_GROUPS = {"flags": 1_000, "probabilities": 50}
SET, UNSET = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")
BETWEEN_ITEMS = r"[,;|]|'\s+'"  # NumPy prints a list with only spaces between its quoted items
# Probabilities written to two decimals miss 1 by up to this much for each column.
_ROUNDING, _MOST_ROUNDING = 0.005, 0.03
_EXACT = 1e-15  # a sum this near to 1 is as near as dividing by it would bring it
_GLOB = re.compile(r"([^*?\[]*)[*?\[](?:.*[*?\]])?(.*)", re.DOTALL)


def find_grouping(
    source: Source, name: str, kind: Literal["probabilities", "flags"], pattern: str
) -> GroupColumns:
    """`pattern` is a glob, whose matched parts name the groups, or names between commas."""
    patterns = [pattern] if source.has(pattern) else [p.strip() for p in pattern.split(",")]
    values = {column: _matched(column, p) for p in patterns for column in source.columns([p])}
    found = GroupColumns(name, kind, tuple(values), tuple(values.values()))
    if kind == "flags" and source.has(pattern):
        found = GroupColumns(name, kind, found.columns, ())
    given = f"{found.option} {quote(f'{name}={pattern}')}"
    if source.has(name) and not (found.is_list and canonical(pattern) == canonical(name)):
        raise FairpostError(
            f"{given}: {source.name} has a column {quote(source.column(name))}. "
            "Give the grouping another name."
        )
    if kind == "probabilities" and len(values) < 2:
        raise FairpostError(
            f"{given} finds one column, and probabilities must add up to 1. Name a column for "
            "each group, as in race='p_*'."
        )
    if len(values) > MOST_GROUPS[kind]:
        raise FairpostError(
            f"{given} finds {len(values):,} columns and the limit is {MOST_GROUPS[kind]:,}. "
            "Name fewer."
        )
    if len(set(map(canonical, found.values))) < len(found.values):
        raise FairpostError(f"{given} gives two columns the same group. Name the columns in full.")
    return found


def _matched(column: str, pattern: str) -> str:
    """The part of the name that a glob leaves open, or else all of it."""
    ends = _GLOB.fullmatch(pattern.strip())
    if ends is None or canonical(column) == canonical(pattern):
        return column
    return column[len(ends[1]) : len(column) - len(ends[2])].strip() or column


def group_axis(batch: Batch, name: str) -> Categories:
    """The groups of a column or of a grouping."""
    if canonical(name) in batch.reading.groupings:
        return shared_axis(batch, batch.reading.groupings[canonical(name)])
    return batch.categories(name)


def shared_axis(batch: Batch, grouping: GroupColumns) -> Shared:
    read = _flag_lists if grouping.is_list else _flags
    if grouping.kind == "probabilities":
        read = _probabilities
    found: Shared = batch.once(grouping, lambda: read(batch, grouping))
    return found


def _probabilities(batch: Batch, grouping: GroupColumns) -> Shared:
    columns = grouping.columns
    shares = np.stack([batch.numbers(column, optional=True) for column in columns])
    totals, codes = shares.sum(axis=0), np.zeros(len(batch), np.int8)
    if np.isnan(totals).any():
        unknown = _wholly_empty(batch, grouping, np.isnan(shares))
        shares[:, unknown], totals[unknown], codes[unknown] = 0, 1, WHOLE_LEVELS.index("")
    if shares.min(initial=0) < 0:
        _reject_any(batch, columns, shares < 0, "is not a probability from 0 to 1")
    furthest = max(totals.max(initial=1) - 1, 1 - totals.min(initial=1))
    if furthest > (allowed := min(_ROUNDING * len(columns), _MOST_ROUNDING) + 1e-9):
        wrong = np.abs(totals - 1) > allowed
        total = totals[wrong.argmax()]
        way_out = "Name a column for every group, fix the row, or pass --skip-invalid."
        batch.reject(
            columns[0],
            wrong,
            f"and the other probabilities of {grouping.name} ({listing(columns[1:])}) add up to "
            f"{total:.4g}, not 1",
            "Divide percentages by 100." if abs(total - 100) < 3 else way_out,
        )
    if furthest > _EXACT:
        shares /= totals
    return Shared(codes, [*WHOLE_LEVELS, *grouping.values], shares)


def _flags(batch: Batch, grouping: GroupColumns) -> Shared:
    flags = np.empty((len(grouping.columns), len(batch)), bool)
    empty = {}
    for place, column in enumerate(grouping.columns):
        array = batch.column(column)
        if pa.types.is_boolean(array.type):
            array = array.cast(pa.int8())
        if pa.types.is_integer(array.type) and not array.null_count:
            numbers = array.to_numpy()
            if 0 <= np.bitwise_or.reduce(numbers) <= 1:
                np.not_equal(numbers, 0, out=flags[place])
                continue
        flags[place], empty[place] = _spelled_flag(batch, column)
    codes = _flagless(flags)
    if any(cells.any() for cells in empty.values()):
        cells = np.zeros(flags.shape, bool)
        cells[list(empty)] = list(empty.values())
        codes[_wholly_empty(batch, grouping, cells)] = WHOLE_LEVELS.index("")
    return Shared(codes, [*WHOLE_LEVELS, *grouping.values], flags)


def _spelled_flag(batch: Batch, column: str) -> tuple[Mask, Mask]:
    """[rows]: where it is set, and where its cell is empty."""
    cells = Categories.of(batch.flat(column))
    is_set, is_empty = np.zeros((2, len(batch)), bool)
    for code, level in enumerate(map(canonical, cells.levels)):
        if level in SET:
            is_set |= cells.codes == code
        elif level in ABSENT:
            is_empty |= cells.codes == code
        elif level not in UNSET and (cells.codes == code).any():
            wrong = cells.lookup([*SET, *UNSET, *ABSENT]) < 0
            batch.reject(column, wrong, "is not a flag: 0 or 1, false or true, no or yes")
    return is_set, is_empty


def _flag_lists(batch: Batch, grouping: GroupColumns) -> Shared:
    (column,) = grouping.columns
    items, rows = _items(batch, column)
    places: dict[str, int] = {}
    names = [level.strip() for level in items.levels]
    for name in sorted(set(items.present())):
        if canonical(name) and canonical(name) not in batch.reading.empty:
            places.setdefault(canonical(name), names.index(name.strip()))
    if len(places) > MOST_GROUPS["flags"]:
        raise FairpostError(
            f"column {quote(column)} lists over {MOST_GROUPS['flags']:,} different flags, which "
            "is the limit. Name a column with fewer."
        )
    values = [names[place] for place in places.values()]
    flags, group = np.zeros((len(values), len(batch)), bool), items.lookup(values)
    flags[group[group >= 0], rows[group >= 0]] = True
    return Shared(_flagless(flags), [*WHOLE_LEVELS, *values], flags)


def _items(batch: Batch, column: str) -> tuple[Categories, Ints]:
    """The items of all the lists, and the row of each. Text is a list as a CSV file holds one."""
    import pyarrow.compute as pc

    lists = batch.column(column)
    in_text = not hasattr(lists, "value_lengths") or pa.types.is_map(lists.type)
    if in_text:
        text = pc.utf8_trim(as_text(batch.flat(column)), "[]{} ")
        lists = pc.split_pattern_regex(text, BETWEEN_ITEMS)
    flat = plain(lists.flatten())
    if pa.types.is_nested(flat.type):
        raise FairpostError(
            f"{batch.part.name}, column {quote(column)} holds {lists.type}, not lists of names. "
            "Name another column."
        )
    items = Categories.of(flat)
    if in_text:
        items = Categories(items.codes, [level.strip(" \"'") for level in items.levels])
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    return items, np.repeat(np.arange(len(batch)), lengths)


def _flagless(flags: Mask) -> Ints:
    """[rows]: each row's place in WHOLE_LEVELS."""
    return np.asarray(~flags.any(axis=0)).view(np.int8)


def _wholly_empty(batch: Batch, grouping: GroupColumns, empty: Mask) -> Mask:
    """[rows]: those of unknown group. A row with only some cells empty could mean either."""
    unknown = np.asarray(empty.all(axis=0))
    problem = f"stands among filled cells of {grouping.name}"
    way_out = "Write 0 if that is meant, or pass --skip-invalid."
    _reject_any(batch, grouping.columns, empty & ~unknown, problem, way_out)
    return unknown


def _reject_any(
    batch: Batch, columns: Sequence[str], cells: Mask, problem: str, way_out: str = ""
) -> None:
    """`cells` is [columns, rows]."""
    if (rows := np.asarray(cells.any(axis=0))).any():
        batch.reject(columns[int(cells[:, rows.argmax()].argmax())], rows, problem, way_out)
