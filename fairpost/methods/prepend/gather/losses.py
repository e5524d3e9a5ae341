"""The pass over the rows: every candidate's loss summed by cell, and a sample of single rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import comb
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.prepend.gather.task import PredictionTask
from fairpost.methods.prepend.solver.groups import find_groups
from fairpost.methods.prepend.solver.losses import GroupLosses, LossSums, SampledRows
from fairpost.methods.prepend.solver.validation import FOLDS
from fairpost.metrics.conditions import Condition, holds_in
from fairpost.metrics.tally import WEIGHT, Tally
from fairpost.policies.when import MAX_FAMILIES, When
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch, too_many_values
from fairpost.tables.categories import Categories
from fairpost.tables.features import MIN_ROWS
from fairpost.tables.folds import HALF
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

SAMPLE_ROWS = 100_000
MAX_NUMBERS = 200_000_000  # cells times (candidates + families)
_COUNTED = " counted"  # the axis that sets apart rows with no label or no weight
_ALL_DIFFERENT = 0.9999  # of the rows: a few different keys share their half of a hash
_FEW_VALUES = 20


@frozen
class GroupFamilies:
    """The groups that were asked for: intersections of up to `depth` columns, and subgroups."""

    using: Sequence[str]
    subgroups: Mapping[str, Condition]  # by the text as typed
    depth: int

    def __post_init__(self) -> None:
        if self.count > MAX_FAMILIES:
            raise FairpostError(
                f"there are {self.count:,} intersections of columns and subgroups, and the "
                f"limit is {MAX_FAMILIES:,}. Lower --depth or name fewer columns."
            )

    @property
    def count(self) -> int:
        return sum(comb(len(self.using), n) for n in range(self.depth + 1)) + len(self.subgroups)

    def axes(self, batch: Batch) -> dict[str, Categories]:
        """The columns come first, then the subgroups."""
        columns = {f"column {name}": batch.categories(name) for name in self.using}
        return columns | {
            f"subgroup {text}": Categories.numbered(holds_in(condition, batch), 2)
            for text, condition in self.subgroups.items()
        }


@frozen
class GatheredLosses:
    """The losses, with what names their groups and what sets their held-out rows apart."""

    losses: GroupLosses
    families: GroupFamilies
    axes: Sequence[Categories]  # [cells], with every value that any row has
    fold: Ints  # [sampled rows]
    largest_loss: float

    def when(self, group: int) -> When:
        groups, using = self.losses.groups, self.families.using
        axes, cell = groups.axes(group), groups.example[group]
        if axes and axes[0] >= len(using):
            return list(self.families.subgroups)[axes[0] - len(using)]
        return {using[axis]: self.axes[axis].levels[self.axes[axis].codes[cell]] for axis in axes}


def gather_losses(source: Source, task: PredictionTask, families: GroupFamilies) -> GatheredLosses:
    sampler = Sampler(SAMPLE_ROWS, task.roles.key)
    summed, sample = scan(source, partial(_count, task, families, sampler))
    cells, by_cell = _cells(summed.tally, len(task.candidates), source.name)
    axes, split = list(cells.axes.values()), len(families.using)
    for column, axis in zip(families.using, axes, strict=False):
        # The policy lists each column's values, so a column of ids must not pass for groups.
        if len(axis.levels) > max(_FEW_VALUES, summed.tally.rows.sum() / 2):
            raise too_many_values(column)
    for text, inside in zip(families.subgroups, axes[split:], strict=True):
        if not inside.codes.any():
            raise FairpostError(
                f"--subgroup {quote(text)} holds no labelled row. Check its values."
            )
    groups = find_groups(axes[:split], axes[split:], by_cell.rows, families.depth)
    sample = sample.spread()
    rows = _placed(sample, cells, len(task.candidates))
    by_cell.table[2] *= rows.design_effect
    losses = replace(GroupLosses.of(groups, by_cell, rows), own=task.own, grain=task.grain)
    return GatheredLosses(losses, families, axes, sample.folds(FOLDS), summed.largest)


def _cells(tally: Tally, candidates: int, place: str) -> tuple[Tally, LossSums]:
    """The cells that have labelled rows, in sorted order, and their sums."""
    tally = tally.normalized()
    kept = tally.codes(_COUNTED) == 1
    losses = [tally.sums[f"loss {h}"] for h in range(candidates)]
    by_cell = LossSums(np.empty((3 + candidates, np.count_nonzero(kept))))
    for row, sums in zip(
        by_cell.table, [tally.rows, tally.mass, tally.squares, *losses], strict=True
    ):
        row[:] = sums[kept]
    if (rows := int(by_cell.rows.sum())) < MIN_ROWS:
        raise FairpostError(
            f"{place} has {rows or 'no'} labelled rows with a weight above 0, "
            f"and a fit needs {MIN_ROWS}."
        )
    if not by_cell.table.max() < 1e140:
        raise FairpostError(f"{place}: the losses or weights are too large to add. Rescale them.")
    axes = {name: axis[kept] for name, axis in tally.axes.items() if name != _COUNTED}
    return Tally(axes, tally.rows[kept], {}), by_cell


def _placed(sample: Sample, cells: Tally, candidates: int) -> SampledRows:
    """The sampled rows, each with the number of its cell."""
    loss = np.stack([sample[f"loss {h}"] for h in range(candidates)], dtype=np.float64)
    weight = sample.columns.get(WEIGHT, np.ones(len(sample)))
    cell = cells.match_entries(sample.columns).astype(np.intp)
    return SampledRows(cell, weight, loss, _design_effect(sample, weight, loss))


def _design_effect(sample: Sample, weight: Floats, loss: Floats) -> float:
    """The variance of the candidates' differences in loss by person, over that by row."""
    if not sample.keyed:
        return 1.0
    people, person = np.unique(sample.hashes >> HALF, return_inverse=True)
    if len(people) > _ALL_DIFFERENT * len(person):
        return 1.0
    by_row = by_person = 0.0
    for difference in (other - loss[0] for other in loss[1:]):
        influence = weight * (difference - np.average(difference, weights=weight))
        by_row += influence @ influence
        by_person += (np.bincount(person, influence) ** 2).sum()
    return max(by_person / by_row, 1.0) if by_row else 1.0


@frozen
class _Summed:
    tally: Tally
    largest: float  # of the losses
    most_cells: int

    @classmethod
    def merge(cls, parts: Sequence[_Summed]) -> _Summed:
        tally, most = Tally.merge([part.tally for part in parts]), parts[0].most_cells
        if len(tally) > most:
            raise FairpostError(
                f"the rows show over {most:,} combinations of --using values, the limit for this "
                "many candidates and intersections. Name fewer columns, or cut them with --bins."
            )
        return cls(_narrowed(tally), max(part.largest for part in parts), most)

    @property
    def footprint(self) -> int:
        """The cells count twice, as each has a sum for every candidate."""
        return 2 * len(self.tally)


def _narrowed(tally: Tally) -> Tally:
    """Codes and counts in the least room, since many batches' tallies wait for each merge."""

    def narrow(values: Any) -> Any:
        if not 0 <= values.max(initial=0) < 1 << 31:
            return values
        whole = values.astype(np.min_scalar_type(-int(values.max(initial=0)) - 1))
        return whole if np.array_equal(whole, values) else values

    axes = {name: replace(axis, codes=narrow(axis.codes)) for name, axis in tally.axes.items()}
    return replace(tally, axes=axes, sums={n: narrow(sums) for n, sums in tally.sums.items()})


def _count(
    task: PredictionTask, families: GroupFamilies, sampler: Sampler, batch: Batch
) -> tuple[_Summed, Sample]:
    axes, weights = families.axes(batch), task.roles.weights(batch)
    losses = {f"loss {h}": loss for h, loss in enumerate(task.losses(batch))}
    labels, counted = task.labels(batch)
    if weights is not None:
        counted = counted & (weights > 0)
    every_axis = axes | {_COUNTED: Categories.numbered(counted, 2)}
    tally = Tally.of(every_axis, len(batch), weights=weights, sums=losses)
    peaks = (loss.max(where=counted, initial=0) for loss in losses.values())
    largest = 1.0 if task.loss == "zero-one" else float(max(peaks))
    most_cells = MAX_NUMBERS // (len(losses) + families.count)

    columns: dict[str, Any] = axes if weights is None else {**axes, WEIGHT: weights}
    # Many candidates may come from one column, which is then quicker to hash than their losses.
    sources = {h.column: h for h in task.candidates}.values()
    identity = [labels, *(h.source(batch, task.frame) for h in sources), *columns.values()]
    sample = sampler.draw(batch, columns | losses, among=counted, identity=identity)
    return _Summed(_narrowed(tally), largest, most_cells), sample
