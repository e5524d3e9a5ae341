"""The pass over the rows: every candidate's loss summed by cell, and a sample of single rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import comb
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.prepend.sieve import Sieve
from fairpost.methods.prepend.solver.contest import Contest, Rows, Sums
from fairpost.methods.prepend.solver.groups import find_groups
from fairpost.methods.prepend.solver.validation import FOLDS
from fairpost.methods.prepend.task import Task
from fairpost.metrics.conditions import Condition, holds_in
from fairpost.metrics.tally import WEIGHT, Tally
from fairpost.policies.membership import MAX_FAMILIES, When
from fairpost.tables import keys
from fairpost.tables.arrays import Hashes, Ints
from fairpost.tables.batch import Batch, too_many_values
from fairpost.tables.categories import Categories, group_by
from fairpost.tables.features import MIN_ROWS
from fairpost.tables.sample import Sample, row_identity
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

SAMPLE_ROWS = 100_000
MAX_NUMBERS = 200_000_000  # cells times (candidates + families)
_COUNTED = " counted"  # the axis that sets apart rows with no label or no weight
_FEW_VALUES = 20
_HALF = np.uint64(32)


@dataclass(frozen=True)
class Grouping:
    using: Sequence[str]
    subgroups: Mapping[str, Condition]  # by the text as typed
    depth: int

    def __post_init__(self) -> None:
        if self.families > MAX_FAMILIES:
            raise FairpostError(
                f"there are {self.families:,} intersections of columns and subgroups, and the "
                f"limit is {MAX_FAMILIES:,}. Lower --depth or name fewer columns."
            )

    @property
    def families(self) -> int:
        return sum(comb(len(self.using), n) for n in range(self.depth + 1)) + len(self.subgroups)

    def axes(self, batch: Batch) -> dict[str, Categories]:
        """The columns, then the subgroups."""
        columns = {f"column {name}": batch.categories(name) for name in self.using}
        return columns | {
            f"subgroup {text}": Categories.numbered(holds_in(condition, batch), 2)
            for text, condition in self.subgroups.items()
        }


@dataclass(frozen=True)
class Counted:
    contest: Contest
    grouping: Grouping
    axes: Sequence[Categories]  # [cells], with every value that any row has
    fold: Ints  # [sampled rows]
    largest_loss: float

    def when(self, group: int) -> When:
        groups, using = self.contest.groups, self.grouping.using
        axes, cell = groups.axes(group), groups.example[group]
        if axes and axes[0] >= len(using):
            return list(self.grouping.subgroups)[axes[0] - len(using)]
        return {using[axis]: self.axes[axis].levels[self.axes[axis].codes[cell]] for axis in axes}


def count(source: Source, task: Task, grouping: Grouping) -> Counted:
    summed, sample = scan(source, _Counting(task, grouping))
    axes, by_cell = _cells(summed.tally, len(task.candidates), source.name)
    ordered, split = list(axes.values()), len(grouping.using)
    for column, axis in zip(grouping.using, ordered, strict=False):
        # The policy lists each column's values, so a column of ids must not pass for groups.
        if len(axis.levels) > max(_FEW_VALUES, summed.tally.rows.sum() / 2):
            raise too_many_values(column)
    for text, inside in zip(grouping.subgroups, ordered[split:], strict=True):
        if not inside.codes.any():
            raise FairpostError(
                f"--subgroup {quote(text)} holds no labelled row. Check its values."
            )
    groups = find_groups(ordered[:split], ordered[split:], by_cell.rows, grouping.depth)
    sample = sample.spread()
    rows = _placed(sample, axes, len(by_cell.rows), len(task.candidates))
    # The sample is in the order of its hashes, so a seeded shuffle owes nothing to the file's.
    shuffled = np.random.default_rng(0).permutation(len(sample))
    fold = sample.folds(FOLDS).astype(np.intp) if task.roles.key else shuffled % FOLDS
    return Counted(Contest.gather(groups, by_cell, rows), grouping, ordered, fold, summed.largest)


def _cells(tally: Tally, candidates: int, place: str) -> tuple[dict[str, Categories], Sums]:
    """The cells that have labelled rows, in sorted order."""
    tally = tally.normalized()
    kept = tally.codes(_COUNTED) == 1
    losses = [tally.sums[f"loss {h}"] for h in range(candidates)]
    by_cell = Sums(np.empty((3 + candidates, np.count_nonzero(kept))))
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
    return {name: axis[kept] for name, axis in tally.axes.items() if name != _COUNTED}, by_cell


def _placed(sample: Sample, axes: Mapping[str, Categories], cells: int, candidates: int) -> Rows:
    """The sampled rows, each with the number of its cell."""
    both = []
    for name, axis in axes.items():
        own = (
            sample[name].codes
            if isinstance(axis.levels, range)
            else sample[name].lookup(axis.levels)
        )
        both.append(Categories(np.concatenate([axis.codes, own]), axis.levels))
    # The cells are distinct and sorted, so they are numbered in their own order.
    cell = group_by(both, cells + len(sample))[0][cells:].astype(np.intp)
    loss = np.stack([sample[f"loss {h}"] for h in range(candidates)], dtype=np.float64)
    return Rows(cell, sample[WEIGHT], loss)


@dataclass(frozen=True)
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


def _narrowed(tally: Tally) -> Tally:
    """Codes and counts in the least room, since many batches' tallies wait for each merge."""

    def narrow(values: Any) -> Any:
        if not 0 <= values.max(initial=0) < 1 << 31:
            return values
        whole = values.astype(np.min_scalar_type(-int(values.max(initial=0)) - 1))
        return whole if np.array_equal(whole, values) else values

    axes = {name: replace(axis, codes=narrow(axis.codes)) for name, axis in tally.axes.items()}
    return replace(tally, axes=axes, sums={n: narrow(sums) for n, sums in tally.sums.items()})


@dataclass(frozen=True)
class _Counting:
    task: Task
    grouping: Grouping
    sieve: Sieve = field(default_factory=lambda: Sieve(SAMPLE_ROWS))

    def __call__(self, batch: Batch) -> tuple[_Summed, Sample]:
        axes, weights = self.grouping.axes(batch), self.task.roles.weights(batch)
        losses = {f"loss {h}": loss for h, loss in enumerate(self.task.losses(batch))}
        counted = self.task.outcomes(batch)[1] & (True if weights is None else weights > 0)
        every_axis = axes | {_COUNTED: Categories.numbered(counted, 2)}
        tally = Tally.of(every_axis, len(batch), weights=weights, sums=losses)
        peaks = (loss.max(where=counted, initial=0) for loss in losses.values())
        largest = 1.0 if self.task.loss == "zero-one" else float(max(peaks))
        most_cells = MAX_NUMBERS // (len(losses) + self.grouping.families)

        hashes = self._hashes(batch, axes)[counted]
        admitted, copies = self.sieve.admit(hashes)
        rows = np.flatnonzero(counted)[admitted]
        columns: dict[str, Any] = {
            **axes,
            **losses,
            WEIGHT: np.ones(len(batch)) if weights is None else weights,
        }
        drawn = {name: column[rows] for name, column in columns.items()}
        sample = Sample(drawn, hashes[admitted], copies, SAMPLE_ROWS, len(hashes))
        return _Summed(_narrowed(tally), largest, most_cells), sample

    def _hashes(self, batch: Batch, axes: Mapping[str, Categories]) -> Hashes:
        """[rows]: a hash of all that the fit reads. A key's rows share its upper half."""
        roles, using = self.task.roles, self.grouping.using
        sources = {h.column: h for h in self.task.candidates}.values()
        values = [self.task.outcomes(batch)[0], *(h.source(batch, roles) for h in sources)]
        values += [axis.codes for axis in list(axes.values())[len(using) :]]
        values += [keys.group_fingerprints(batch, using)] if using else []
        values += [roles.weights(batch)] if roles.weight else []
        hashes = row_identity(*values)
        if not roles.key:
            return hashes
        return keys.mix(~keys.fingerprints(batch, roles.key)) >> _HALF << _HALF | hashes >> _HALF
