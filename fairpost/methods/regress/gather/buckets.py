"""The pass that tallies a policy's errors in random buckets of people, to learn how they vary."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fairpost.methods.regress.gather.held_out import Folding
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.methods.regress.solver.risk import BUCKET
from fairpost.metrics.labelled_tally import BEFORE, LabelledTally
from fairpost.metrics.plan import Counted
from fairpost.tables.arrays import Floats, Hashes
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.folds import folds, row_units
from fairpost.tables.grid import Grid
from fairpost.tables.keys import chain, people
from fairpost.tables.scan import scan

FEWEST, MOST = 64, 1024  # buckets
_SUMS = 1 << 20  # about as many are kept in all

# The predictions [rows], and any further sums to keep, each [rows, k].
Predictor = Callable[[Batch], tuple[Floats, dict[str, Floats]]]


def in_buckets(task: RegressTask, predict: Predictor, size: int) -> LabelledTally:
    """The errors, on the axis BEFORE. `size` is about how many sums a bucket needs."""
    # Bins of the labels would only multiply the entries. One cut keeps the labels centred.
    cuts = task.plan.label_grid.cuts if task.plan.label_grid else np.zeros(0)
    plan = replace(task.plan, label_grid=Grid(cuts[len(cuts) // 2 :][:1]), decision_tests=())
    buckets = min(max(_SUMS // size, FEWEST), MOST)
    count = partial(_count, Folding(plan, task.features), buckets, predict)
    return plan.finish(scan(task.run.source, count))


def _count(folding: Folding, buckets: int, predict: Predictor, batch: Batch) -> Counted:
    axis = {BUCKET: Categories.numbered(folds(_units(folding, batch), buckets), buckets)}
    predictions, sums = predict(batch)
    return folding.plan.count(batch, {BEFORE: predictions}, axes_too=axis, sums_too=sums)


def _units(folding: Folding, batch: Batch) -> Hashes:
    """[rows]: a hash of the person or, with no key, of the row."""
    identity = folding.identity(batch)
    if key := folding.plan.roles.key:
        return people(batch, key)
    units = row_units(identity)
    # Each batch numbers a row's copies anew, and those of two batches must not share a bucket.
    is_copy = units != chain([identity, np.zeros_like(identity)])
    return units + is_copy * np.uint64(batch.start)
