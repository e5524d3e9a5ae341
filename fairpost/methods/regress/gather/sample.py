"""The pass that draws the labelled rows on which a network trains."""

from functools import partial

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.methods.regress.gather.held_out import Folding
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.methods.regress.solver.adversarial import Examples
from fairpost.methods.regress.solver.problem import defined, mse_across
from fairpost.metrics.groups import grouping
from fairpost.metrics.labelled_tally import BEFORE, LabelledTally
from fairpost.metrics.plan import Counted
from fairpost.pipeline.fitting import require_rows
from fairpost.policies.kinds.network import network_inputs
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.features import MIN_ROWS, Feature, feature_names, learn_features
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan

SAMPLE_ROWS, SAMPLE_VALUES = 50_000, 2_000_000
MAX_GROUPS = 1_000
_INPUTS, _LABEL, _WEIGHT, _FOLD = " inputs", " label", " weight", " fold"


@frozen
class NetworkSample:
    examples: Examples
    weights: Floats  # [rows]
    folds: Ints  # [rows]
    population: int
    score: Feature | None  # how the score, which is the last input, is standardized


def gather_sample(task: RegressTask) -> NetworkSample:
    source, plan = task.run.source, task.plan
    score = learn_features(source, plan.roles.scores.columns)[0] if plan.roles.scores else None
    if score and score.values is not None:
        score = Feature(score.column)
    inputs = (*task.features, score) if score else task.features
    if not (width := len(feature_names(inputs))):
        raise FairpostError(f"no --feature value has {MIN_ROWS} rows, so there are no inputs.")
    sampler = Sampler(min(SAMPLE_ROWS, SAMPLE_VALUES // width))
    counted, sample = scan(source, partial(_draw, Folding(plan, task.features), inputs, sampler))
    tallied, sample = plan.finish(counted), sample.spread()
    require_rows(task.run, tallied)
    for expression in (mse_across("max", task.groups), *(r.difference for r in task.requirements)):
        defined(expression, tallied, BEFORE)
    examples = Examples(sample[_INPUTS], sample[_LABEL][:, None], _groups(task, tallied, sample))
    return NetworkSample(examples, sample[_WEIGHT], sample[_FOLD], sample.population, score)


def _draw(
    folding: Folding, inputs: tuple[Feature, ...], sampler: Sampler, batch: Batch
) -> tuple[Counted, Sample]:
    plan = folding.plan
    labels, weights = plan.roles.amounts(batch), plan.roles.masses(batch)
    columns = {
        _INPUTS: network_inputs(inputs, batch).astype(np.float32),
        _LABEL: labels,
        _WEIGHT: weights,
        _FOLD: folding.of(batch),
        **plan.group_axes(batch),
    }
    # Any prediction serves to learn the groups, and whether the expressions are defined.
    counted = plan.count(batch, {BEFORE: np.zeros(len(batch))})
    return counted, sampler.draw(batch, columns, among=~np.isnan(labels) & (weights > 0))


def _groups(task: RegressTask, tallied: LabelledTally, sample: Sample) -> Ints:
    """[rows]: each sampled row's group, or -1 where that is left out of comparisons."""
    groups = grouping(tallied, task.groups)
    compared = groups.scope.choose(groups.compared)
    if len(compared) > MAX_GROUPS:
        raise FairpostError(
            f"there are {len(compared):,} groups and a network's limit is {MAX_GROUPS:,}. "
            "Use coarser groups, or --min-group-size."
        )
    entries = tallied.tally.match_entries({axis: sample[axis] for axis in tallied.columns})
    rows, group = compared.take(entries), np.full(len(sample), -1)
    group[rows.entries] = rows.parts
    return group
