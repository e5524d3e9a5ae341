"""A finished tally, with what is needed to read metrics from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.estimates import Pieces
from fairpost.metrics.membership import Scope
from fairpost.metrics.minimum import NO_MINIMUM, GroupMinimum
from fairpost.metrics.tally import Tally
from fairpost.names import NUMBER, canonical
from fairpost.tables.arrays import Floats, Ints, Mask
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


def score_sum(loss: str, score: str) -> str:
    """The name of a loss's sum, for the model's own score ("") or for one named in `of=`."""
    return f"{loss} of {score}" if score else loss


def is_other_axis(axis: str) -> bool:
    return axis.startswith(other_axis(""))


@frozen(eq=False)
class Published:
    """The sets of rows whose figures may show, each named by the sum of its entries' keys."""

    keys: Ints  # [entries]
    names: Ints

    def lists(self, scope: Scope) -> Mask:
        """[parts]"""
        return np.isin(self._summed(scope), self.names)

    def regrouped(self, entry: Ints, entries: int) -> "Published":
        """For a tally whose entries are sums of these, which `entry` names."""
        return Published(self._summed(Scope.of_codes(entry, [""] * entries)), self.names)

    def _summed(self, scope: Scope) -> Ints:
        sums = np.zeros(len(scope), np.int64)
        np.add.at(sums, scope.parts, self.keys[scope.entries])
        return sums


@frozen(eq=False)
class LabelledTally:
    tally: Tally
    classes: Classes | None  # None in a regression
    columns: Mapping[str, str]  # by axis: each group column as the file spells it
    minimum: GroupMinimum = NO_MINIMUM
    # By score and class: the fine tally and, where there are buckets, a coarse one that has them.
    rankings: Mapping[tuple[str, int], Sequence[Tally]] = field(default_factory=dict)
    merged: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)  # spellings
    label_centre: float = 0.0  # subtracted from a regression's labels before they are summed
    skipped: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by axis and value
    label: str | None = None  # the columns' names
    weight: str | None = None
    published: Published | None = None  # under --suppress
    meanings: Mapping[str, str] = field(default_factory=dict)  # classes by canonical decision
    knots: Mapping[str, Floats] | None = None  # where decisions are left to chance: see knots.py
    pieces: Mapping[str, Pieces] = field(default_factory=dict)  # by axis of flags or probabilities
    least_squares: bool = True  # else groups known by probability get the weighted estimate
    amounts: Mapping[str, str] = field(default_factory=dict)  # by axis: each as it was written
    repeated: bool = False  # some key has several rows, so intervals go by the tally's buckets
    earlier: "LabelledTally | None" = None  # of the rows that `before(…)` reads

    def __post_init__(self) -> None:
        for axis, column in self.columns.items():
            levels = self.tally.axes[axis].levels
            if axis in self.pieces:
                continue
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
        return round(float(self.tally.rows.sum()))

    @property
    def fewest_rows(self) -> int:
        """A group with fewer rows is too small to compare."""
        return self.minimum.rows(self.rows)

    def membership(self, column: str) -> Scope:
        """The groups of one group column, each named by its value."""
        axis = self.tally.axes[canonical(column)]
        scope, pieces = Scope.of_codes(axis.codes, axis.levels), self.pieces.get(canonical(column))
        return scope.choose(pieces.is_group) if pieces else scope

    def unknown(self, columns: Iterable[str]) -> Mask:
        """[entries]: those with an empty cell in any of these group columns."""
        empty = np.zeros(len(self.tally), bool)
        for column in columns:
            empty |= self.tally.axes[canonical(column)].lookup([""]) == 0
        return empty

    def whole(self, scope: Scope, axes: Iterable[str]) -> Scope:
        """Whole rows, from a scope that has picked its pieces of them on these axes."""
        for axis in sorted(self.pieces.keys() & axes):
            pieces, level = self.pieces[axis], self.tally.codes(axis)
            if pieces.probable and self.least_squares:
                alike = self.tally.groups(other for other in self.tally.axes if other != axis)[0]
                scope = pieces.least_squares(scope, level, alike)
            else:
                scope = pieces.weighted(scope, level)
        return scope

    @cached_property
    def weighted(self) -> "LabelledTally":
        """The same tally, read by the other estimate for groups known by probability."""
        return replace(self, least_squares=False) if self.least_squares else self

    def probable(self, axes: Iterable[str]) -> bool:
        """Whether any of these axes has its groups only as probabilities."""
        return any(self.pieces[a].probable for a in self.pieces.keys() & axes)

    def crossed(self, groups: Sequence[str]) -> tuple[str, ...]:
        """The group columns whose intersection is measured too, which flags never are."""
        flags = {axis for axis, pieces in self.pieces.items() if not pieces.probable}
        return tuple(column for column in groups if canonical(column) not in flags)

    def column_sets(self, groups: Sequence[str]) -> list[tuple[str, ...]]:
        """Each group column, then that intersection."""
        crossed = self.crossed(groups)
        return [(column,) for column in groups] + ([crossed] if crossed[1:] else [])

    def hidden(self, scope: Scope) -> Mask:
        """[parts]: those whose figures are suppressed."""
        if not self.published:
            return np.zeros(len(scope), bool)
        return ~self.published.lists(scope) & (scope.total(self.tally.rows) != 0)

    @cached_property
    def labelled(self) -> Mask:
        """[entries]: those that have a label."""
        return self.tally.codes(LABEL) < len(self.tally.axes[LABEL].levels) - 1

    def undecided(self, axis: str) -> Mask:
        """[entries]: where a decision axis is empty."""
        decisions = self.tally.axes[axis]
        if self.classes:
            return decisions.codes == len(self.classes.decisions)
        return np.array(decisions.levels, int)[decisions.codes] == NO_DECISION

    def has_error(self, axis: str) -> Mask:
        """[entries]: where a regression has both a label and a decision."""
        return self.labelled & ~self.undecided(axis)

    def only_labelled_decision(self, axis: str) -> int | None:
        """The one decision whose rows have labels, where there are rows of others too."""
        if self.classes is None or axis not in self.tally.axes:
            return None
        decision = self.tally.codes(axis)
        decided = decision < len(self.classes.decisions)
        with_label = set(decision[decided & self.labelled].tolist())
        return (
            with_label.pop()
            if len(with_label) == 1 < len(set(decision[decided].tolist()))
            else None
        )
