"""The `when` of a `prepend` policy's rules: a group, and which rows it holds."""

from collections.abc import Sequence

import numpy as np

from fairpost.metrics.conditions import holds_in, parse_condition, tests
from fairpost.names import canonical, describe, distinct
from fairpost.policies import inputs
from fairpost.policies.lowered.functions import (
    lookup,
)
from fairpost.policies.lowered.nodes import Node
from fairpost.tables.arrays import Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories, group_by

MAX_FAMILIES = 2_000

# A value for each of some columns ({} is everyone), or a condition of the metric language.
When = dict[str, str] | str


def in_words(when: When) -> str:
    return when if isinstance(when, str) else describe(list(when), list(when.values()))


def columns_of(when: When) -> list[str]:
    if isinstance(when, str):
        return [test.column for test in tests(parse_condition(when))]
    return list(when)


def _families(groups: Sequence[When]) -> dict[tuple[str, ...] | str, list[int]]:
    families: dict[tuple[str, ...] | str, list[int]] = {}
    for number, when in enumerate(groups):
        families.setdefault(family_of(when), []).append(number)
    return families


def groups_of_row(groups: Sequence[When]) -> list[Node]:
    """For each family, the row's group or else `len(groups)`. A batch has `place_rows` for it."""
    found = []
    for family, numbers in _families(groups).items():
        if isinstance(family, str):
            place = ~inputs.holds(parse_condition(family))
        else:
            place = inputs.cell(family, [list(groups[n].values()) for n in numbers])  # type: ignore[union-attr]
        found.append(lookup([*numbers, len(groups)], place))
    return found


def place_rows(groups: Sequence[When], batch: Batch) -> tuple[Ints, Ints]:
    """Each row's cell [rows], and the cells' groups [families, cells], -1 where there is none.

    Groups that name the same columns are a family. They must differ, so a cell is in at most one.
    """
    families = _families(groups)
    valued = [when for when in groups if isinstance(when, dict)]
    values = {
        column: distinct(when[column] for when in valued if column in when)
        for column in dict.fromkeys(column for when in valued for column in when)
    }
    columns = {c: _coded(batch.categories(c), known) for c, known in values.items()}
    conditions = {
        text: Categories.numbered(holds_in(parse_condition(text), batch), 2)
        for text in families
        if isinstance(text, str)
    }
    cell, example = group_by([*columns.values(), *conditions.values()], len(batch))
    group_of = np.empty((len(families), len(example)), np.int32)
    for row, (family, numbers) in zip(group_of, families.items(), strict=True):
        if isinstance(family, str):
            row[:] = np.where(conditions[family].codes[example], numbers[0], -1)
            continue
        axes = []
        for column in family:
            named = [groups[number][column] for number in numbers]  # type: ignore[index]
            theirs = _coded(Categories(np.arange(len(named)), named), values[column])
            axes.append(Categories.concatenate([theirs, columns[column][example]]))
        row[:] = _matched(axes, numbers, len(example))
    return cell, group_of


def family_of(when: When) -> tuple[str, ...] | str:
    return when if isinstance(when, str) else tuple(when)


def canonical_group(when: When) -> object:
    """Two spellings of one group give equal results."""
    return when if isinstance(when, str) else tuple((c, canonical(v)) for c, v in when.items())


def _coded(categories: Categories, known: Sequence[str]) -> Categories:
    """Code 0 for a value that no group names, then one code for each that some group does."""
    return Categories.numbered(categories.lookup(known) + 1, len(known) + 1)


def _matched(axes: Sequence[Categories], numbers: Sequence[int], cells: int) -> Ints:
    """For axes that list some groups and then the cells, the group that each cell equals."""
    combination, example = group_by(axes, len(numbers) + cells)
    group = np.full(len(example), -1)
    group[combination[: len(numbers)]] = numbers
    return group[combination[len(numbers) :]]
