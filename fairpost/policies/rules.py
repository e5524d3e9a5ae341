"""What every kind of rules provides, and the cells that several kinds are made of."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.tally import Tally
from fairpost.names import canonical, describe
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.form import Lowered
from fairpost.policies.rare import Rare
from fairpost.tables.arrays import Floats, Hashes, Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import group_by, values_at
from fairpost.tables.features import Feature
from fairpost.tables.scores import Scores

Chance = Annotated[float, msgspec.Meta(ge=0, le=1)]


@frozen
class Choice:
    """What the rules say of a batch: either `fixed` or `chances`."""

    fixed: Any = None  # [rows]: class codes, or numbers where the policy has no classes
    chances: Floats | None = None  # [classes, rows], or [rows] for the positive one of two
    values: Floats | None = None  # [options, rows]: the numbers that `chances` chooses among
    rule: Ints | None = None  # [rows]: places in `rule_names`; None where there is one rule
    unseen: Mask | None = None  # [rows]: decided by the fallback, for a value the fit never saw
    fingerprints: Hashes | None = None  # [rows]: what draws the lot, if not the key
    outputs: Floats | None = None  # [classes, rows]: probabilities, to give in place of `fixed`


class Rules(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """A subclass gives its module's name as its `tag`."""

    # Whether a value that the fit never saw is an ordinary case, needing no --unseen pooled.
    falls_through: ClassVar[bool] = False

    def lower(self, policy: Frame) -> Lowered:
        """What the rules compute for one row. Every route to a decision is derived from it."""
        raise NotImplementedError

    def describe(self, policy: Frame) -> list[str]:
        """The rules in words, a line each."""
        raise NotImplementedError

    def rule_names(self, policy: Frame) -> list[str]:
        """Short names for the `decision_rule` column."""
        return [policy.method]

    def inputs(self) -> Sequence[Feature]:
        """The --feature columns that the rules read."""
        return ()

    def models(self, policy: Frame) -> Sequence[Scores]:
        """The model outputs that the rules read."""
        return [policy.scores] if policy.scores else []

    def columns(self) -> Sequence[str]:
        """The columns that the rules read besides the score, the key and --using."""
        return [feature.column for feature in self.inputs()]

    def categorical(self, policy: Frame) -> Sequence[str]:
        """The columns in which the rules know a value that the fit never saw."""
        return policy.using

    def check(self, policy: Frame) -> None:
        """Raise ValueError unless the rules fit together and fit the policy."""


def ensure(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def cell_index(
    batch: Batch, columns: Sequence[str], cells: Sequence[Sequence[str]], otherwise: int = -1
) -> Ints:
    """[rows]: which of the cells (a value for each column) each row is in."""
    axes = [batch.categories(column) for column in columns]
    present: list[tuple[str, ...]]
    if len(axes) == 1:
        group, present = axes[0].codes, [(level,) for level in axes[0].levels]
    else:
        group, examples = group_by(axes, len(batch))
        present = values_at(axes, examples)
    places = {tuple(map(canonical, cell)): place for place, cell in enumerate(cells)}
    found = [places.get(tuple(map(canonical, cell)), otherwise) for cell in present]
    return np.array(found, np.intp).take(group)


def cells_of(tally: Tally, columns: Sequence[str]) -> tuple[Ints, list[tuple[str, ...]]]:
    """Each entry's cell [entries], and the cells' values, from a normalized tally."""
    axes = [canonical(column) for column in columns]
    cell, examples = tally.groups(axes)
    return cell, values_at([tally.axes[axis] for axis in axes], examples)


def check_cells(columns: Sequence[str], cells: Sequence[Sequence[str]]) -> None:
    ensure(all(len(cell) == len(columns) for cell in cells), "a cell needs one value per column")
    ensure(
        len({tuple(map(canonical, cell)) for cell in cells}) == len(cells), "a cell is listed twice"
    )


def cell_names(
    columns: Sequence[str], cells: Sequence[Sequence[str]], rare: Rare | None
) -> list[str]:
    """With the fallback's name last, where an index of -1 finds it."""
    others = "rare or unseen" if rare else "unseen"
    return [*(describe(columns, cell) for cell in cells), f"{others} values (pooled)"]
