"""A finished tally, with what is needed to read metrics from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.metrics.membership import Scope
from fairpost.metrics.minimum import NO_MINIMUM, GroupMinimum
from fairpost.metrics.tally import Tally
from fairpost.names import NUMBER, canonical
from fairpost.tables.arrays import Mask
from fairpost.tables.batch import MAX_VALUES, too_many_values
from fairpost.tables.classes import Classes

# A group column's axis is its canonical name, which never starts with a space as these do.
LABEL = " label"  # class codes or, in a regression, bins; the last code means no label
DECISION = " decision"  # class codes with the last for none or, in a regression, error bins
BEFORE = " before"  # like DECISION: the model's own decisions, beside a policy's
LOSS_BIN = " loss bin"
CONFIDENCE_BIN = " confidence bin"
NO_LABEL, NO_DECISION = -1, -2  # the error bins of a regression's rows that have no error
_MAX_FRACTIONS = 30


def other_axis(column: str) -> str:
    """The axis of a column named in `of=` or `churn`, whose codes are like DECISION's."""
    return f" of {canonical(column)}"


def is_other_axis(axis: str) -> bool:
    return axis.startswith(other_axis(""))


@dataclass(frozen=True, eq=False)
class LabelledTally:
    tally: Tally
    classes: Classes | None  # None in a regression
    columns: Mapping[str, str]  # by axis: each group column as the file spells it
    minimum: GroupMinimum = NO_MINIMUM
    rankings: Mapping[int, Tally] = field(default_factory=dict)  # by class
    merged: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)  # spellings
    label_centre: float = 0.0  # subtracted from a regression's labels before they are summed
    skipped: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by axis and value
    label: str | None = None  # the columns' names
    weight: str | None = None
    published: Callable[[Scope], Mask] | None = None  # under --suppress: the parts that may show
    meanings: Mapping[str, str] = field(default_factory=dict)  # classes by canonical decision

    def __post_init__(self) -> None:
        for axis, column in self.columns.items():
            levels = self.tally.axes[axis].levels
            if len(levels) > min(MAX_VALUES, max(self.rows // 2, 500)):
                raise too_many_values(column)
            fractions = sum(
                "." in level and bool(NUMBER.fullmatch(level)) for level in map(canonical, levels)
            )
            if fractions > _MAX_FRACTIONS:
                raise FairpostError(
                    f"column {quote(column)} holds {len(levels):,} different numbers. "
                    f"Say where to cut it into groups with --bins {column}=EDGE,EDGE."
                )

    @property
    def rows(self) -> int:
        return int(self.tally.rows.sum())

    @property
    def fewest_rows(self) -> int:
        """A group with fewer rows is too small to compare."""
        return self.minimum.rows(self.rows)

    def membership(self, column: str) -> Scope:
        """The groups of one group column, each named by its value."""
        axis = self.tally.axes[canonical(column)]
        return Scope.of_codes(axis.codes, axis.levels)

    def hidden(self, scope: Scope) -> Mask:
        """[parts]: those whose figures are suppressed."""
        return ~self.published(scope) if self.published else np.zeros(len(scope), bool)

    @cached_property
    def labelled(self) -> Mask:
        """[entries]: those that have a label."""
        return self.tally.codes(LABEL) < len(self.tally.axes[LABEL].levels) - 1

    def undecided(self, axis: str) -> Mask:
        """[entries]: where a decision axis is empty."""
        decisions = self.tally.axes[axis]
        if self.classes:
            return decisions.codes == len(self.classes)
        return np.array(decisions.levels, int)[decisions.codes] == NO_DECISION

    def has_error(self, axis: str) -> Mask:
        """[entries]: where a regression has both a label and a decision."""
        return self.labelled & ~self.undecided(axis)

    def only_labelled_decision(self, axis: str) -> int | None:
        """The one decision whose rows have labels, where there are rows of others too."""
        if self.classes is None or axis not in self.tally.axes:
            return None
        decision = self.tally.codes(axis)
        decided = decision < len(self.classes)
        with_label = set(decision[decided & self.labelled].tolist())
        return (
            with_label.pop()
            if len(with_label) == 1 < len(set(decision[decided].tolist()))
            else None
        )
