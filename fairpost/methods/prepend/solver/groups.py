"""Overlapping groups, as sets of cells.

A cell is one combination of values on every axis. A family is a few axes, and each combination
of values on those axes is a group. The groups of one family are disjoint, so one small number for
each family and cell places the cells in thousands of groups.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.categories import Categories, group_by
from fairpost.tables.features import MIN_ROWS

MAX_GROUPS = 100_000
EVERYONE = 0  # the first group holds every cell


@frozen
class OverlappingGroups:
    """Which groups each cell is in. -1 is no group: tables by group end in a spare entry."""

    families: tuple[tuple[int, ...], ...]  # the axes of each family
    group_of: Ints  # [families, cells]
    family: Ints  # [groups]
    example: Ints  # [groups] one cell of the group, which shows its values

    @property
    def count(self) -> int:
        return len(self.family)

    def axes(self, group: int) -> tuple[int, ...]:
        return self.families[int(self.family[group])]

    def holds(self, group: int) -> Mask:
        """Whether each cell is in the group: [cells]."""
        return self.group_of[self.family[group]] == int(group)

    def total(self, values: Floats, cells: Ints | slice = slice(None)) -> Floats:
        """Sum values[quantities, n], which belong to `cells`, by group: [quantities, groups]."""
        totals = np.zeros((len(values), self.count + 1))
        for family in self.group_of:
            groups = family[cells].astype(np.intp)
            for total, value in zip(totals, values, strict=True):
                np.add.at(total, groups, value)
        return totals[:, :-1]


def find_groups(
    columns: Sequence[Categories], subgroups: Sequence[Categories], rows: Floats, depth: int
) -> OverlappingGroups:
    """Everyone, the columns' values and intersections up to `depth`, then the subgroups.

    The axes are the columns and then the subgroups, whose code is 1 on their cells. Groups with
    too few `rows` [cells] are left out.
    """
    axes = [*columns, *subgroups]
    families = [f for size in range(depth + 1) for f in combinations(range(len(columns)), size)]
    families += [(axis,) for axis in range(len(columns), len(axes))]
    numbers, examples, count = [], [], 0
    for family in families:
        value, example = group_by([axes[axis] for axis in family], len(rows))
        kept = np.bincount(value, rows) >= MIN_ROWS
        if family and family[0] >= len(columns):
            kept &= axes[family[0]].codes[example] == 1
        number = np.where(kept, count + np.cumsum(kept) - 1, -1)
        count += int(kept.sum())
        if count > MAX_GROUPS:
            raise FairpostError(
                f"the --using columns make over {MAX_GROUPS:,} groups. "
                "Lower --depth, or leave out the columns with the most values."
            )
        numbers.append(number.astype(np.min_scalar_type(-count - 1))[value])
        examples.append(example[kept])
    group_of = np.stack(numbers, dtype=np.min_scalar_type(-count - 1))
    family_numbers = np.repeat(np.arange(len(families)), [len(example) for example in examples])
    return OverlappingGroups(tuple(families), group_of, family_numbers, np.concatenate(examples))
