"""Finding the unlabelled rows about which the labelled ones say nothing.

They lie in a --using cell that has no labels, or in a run with none that is too long for chance:
a run of scores, overall or within a cell or a group, or a run of one feature's values, or of
scores within a band of those values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.unlabelled_runs import FALSE_ALARM, unlabelled_runs
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.contents import amounts_in, group_columns_in, metrics_in, tests_in
from fairpost.metrics.language import Expression
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import SCORE_BIN
from fairpost.names import canonical
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.grid import Grid
from fairpost.tables.scan import scan
from fairpost.tables.shares import PIECE, WHOLE_LEVELS, Shared, unfolded
from fairpost.tables.source import Source

BLIND = " blind"  # an axis: 1 for a row in a blind spot
_UNLABELLED = " unlabelled"
_STEPS = 512  # of a standardized feature, evenly spaced after an arctangent; and of the score
_BANDS = 8  # of a feature's steps
_SLOTS = (1 + _BANDS) * _STEPS  # for each input: its own steps, then the score's in each band


@frozen
class BlindSpots:
    """Called on a batch, this marks the unlabelled rows that lie in a blind spot."""

    plan: TallyPlan
    grid: Grid  # of the score
    places: Tally  # by group and score bin
    blind: Mask  # [places]
    features: Sequence[Feature]
    blind_slots: Mask  # [inputs * slots]

    def __call__(self, batch: Batch) -> Categories:
        axes = _axes(self.plan, self.grid, batch)
        rows = np.flatnonzero(axes.pop(_UNLABELLED).codes)
        slots, blind = _slots(self.features, axes[SCORE_BIN], batch), np.zeros(len(batch), bool)
        if len(rows):
            row, pieces, _ = unfolded({name: x[rows] for name, x in axes.items()}, len(rows))
            blind[rows[row[self.blind[self.places.match_entries(pieces)]]]] = True
            blind[rows] |= self.blind_slots[slots[rows]].any(axis=1)
        return Categories.numbered(blind, 2)

    def marked(self, plan: TallyPlan) -> TallyPlan:
        """The same plan, with the axis BLIND in all that it counts."""
        return replace(plan, marks={**plan.marks, BLIND: self})


def selects_by_label(expression: Expression, plan: TallyPlan) -> bool:
    """Whether a subset, an amount or a comparison of groups reads the label's column."""
    tested = [test.column for test in tests_in([expression])]
    tested += [column for amount in amounts_in([expression]) for column in amount.columns]
    return canonical(plan.roles.label or "") in map(
        canonical, [*tested, *group_columns_in([expression])]
    )


def reads_labels(expressions: Sequence[Expression], plan: TallyPlan) -> bool:
    return any(CATALOGUE[metric.name].needs_label for metric in metrics_in(expressions)) or any(
        selects_by_label(expression, plan) for expression in expressions
    )


def find_blind_spots(
    source: Source, plan: TallyPlan, grid: Grid, using: Sequence[str], features: Sequence[Feature]
) -> BlindSpots | None:
    """One pass. There are none where every row has a label, or no row has."""
    label = canonical(plan.roles.label or "")
    plan = replace(
        plan,
        columns=tuple(column for column in plan.columns if canonical(column) != label),
        tests=tuple(test for test in plan.tests if canonical(test.column) != label),
    )
    counted, by_slot = scan(source, partial(_count, plan, grid, features))
    tally = counted.normalized()
    missing = tally.codes(_UNLABELLED) == 1
    if missing.all() or not missing.any():
        return None
    axes = [axis for axis in tally.axes if axis != _UNLABELLED]
    places, place = tally.marginal(axes), tally.groups(axes)[0]
    labelled, unlabelled = (
        np.bincount(place, tally.rows * side) * 1.0 for side in (~missing, missing)
    )
    cells, groups = tuple(map(canonical, using)), tuple(axis for axis in axes if axis != SCORE_BIN)
    slicings = list(dict.fromkeys([(), cells, groups, *((axis,) for axis in groups)]))
    level = FALSE_ALARM / (len(slicings) + bool(features))
    cell = places.groups(cells)[0]
    blind = (np.bincount(cell, labelled) == 0)[cell]
    shared = {name for name, x in plan.group_axes(source.empty()).items() if isinstance(x, Shared)}
    for slicing in slicings:
        whole = np.prod([_whole_rows(places.axes[x]) for x in slicing if x in shared], axis=0)
        blind |= _score_runs(places, slicing, labelled * whole, unlabelled * whole, level)
    blind_slots = np.array(list(_feature_runs(by_slot, level)), bool).ravel()
    if not (blind.any() or blind_slots.any()):
        return None
    return BlindSpots(plan, grid, places, blind, features, blind_slots)


def _whole_rows(shared: Categories) -> Floats:
    """[places]: what turns the pieces that a flag takes of its rows into those rows."""
    return np.array([1 if x in WHOLE_LEVELS else 1 / PIECE for x in shared.levels])[shared.codes]


def _score_runs(
    places: Tally, slicing: Sequence[str], labelled: Floats, unlabelled: Floats, level: float
) -> Mask:
    """[places]: the runs within each combination of the slicing's axes."""
    size = len(places.axes[SCORE_BIN].levels)
    order = places.groups(slicing)[0].astype(np.int64) * size + places.codes(SCORE_BIN)
    bins, position = np.unique(order, return_inverse=True)
    known, unknown = (np.bincount(position, rows) * 1.0 for rows in (labelled, unlabelled))
    return unlabelled_runs(bins // size, known, unknown, level)[position]


def _feature_runs(by_slot: Ints, level: float) -> Iterator[Mask]:
    """Yields, for each input, the slots [slots] that lie in a run."""
    for labelled, unlabelled in by_slot.transpose(0, 2, 1):
        held, blind = np.flatnonzero(labelled + unlabelled), np.zeros(_SLOTS, bool)
        counts = labelled[held], unlabelled[held]
        blind[held] = unlabelled_runs(held // _STEPS, *counts, level / len(by_slot))
        if (held < _STEPS).sum() <= 2:
            # An indicator's other value is no neighbour that a run could reach into.
            blind[:_STEPS] &= labelled[:_STEPS] == 0
        yield blind


def _axes(plan: TallyPlan, grid: Grid, batch: Batch) -> dict[str, Categories]:
    roles = plan.roles
    if roles.classes:
        missing = roles.labels(batch) == len(roles.classes)
    else:
        missing = np.isnan(roles.amounts(batch))
    bins = grid.bins(roles.scores.ranking(batch)) if roles.scores else np.zeros(len(batch), int)
    return plan.group_axes(batch) | {
        SCORE_BIN: Categories.numbered(bins, len(grid)),
        _UNLABELLED: Categories.numbered(missing, 2),
    }


def _slots(features: Sequence[Feature], score_bins: Categories, batch: Batch) -> Ints:
    """[rows, 2 * inputs]: the two slots of each input that a row falls in."""
    angles = np.arctan(feature_matrix(features, batch)) / np.pi + 0.5
    steps = (angles * _STEPS).astype(np.intp).clip(0, _STEPS - 1)
    score = score_bins.codes.astype(np.intp)[:, None] * _STEPS // len(score_bins.levels)
    banded = (1 + steps * _BANDS // _STEPS) * _STEPS + score
    first = _SLOTS * np.arange(steps.shape[1])
    return np.hstack([first + steps, first + banded])


def _count(
    plan: TallyPlan, grid: Grid, features: Sequence[Feature], batch: Batch
) -> tuple[Tally, Ints]:
    """Counts the rows by group and score bin, and by [inputs, slots, labelled or not]."""
    axes = _axes(plan, grid, batch)
    slots = 2 * _slots(features, axes[SCORE_BIN], batch) + axes[_UNLABELLED].codes[:, None]
    by_slot = np.bincount(slots.ravel(), minlength=_SLOTS * slots.shape[1])
    return Tally.of(axes, len(batch)), by_slot.reshape(-1, _SLOTS, 2)
