"""`--method cenet` and `wasserstein`: train on a sample, at a strength that is given or chosen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from fairpost.errors import FairpostError
from fairpost.methods.regress.held_out import FOLDS, Rows, held_out, sweep_sections
from fairpost.methods.regress.job import MSE, Fit, Job, defined, mse_across
from fairpost.methods.regress.solver.adversarial import Adversary, Examples, train
from fairpost.metrics.binding import grouping
from fairpost.metrics.labelled_tally import BEFORE, LabelledTally
from fairpost.metrics.plan import Counted
from fairpost.names import canonical
from fairpost.pipeline.fitting import require_rows
from fairpost.policies.kinds.network import WEIGHT_DECIMALS, Network, Unit, network_inputs
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.cells import plural
from fairpost.reports.model import Section
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories, group_by, renumber
from fairpost.tables.features import MIN_ROWS, Feature, feature_names, learn_features
from fairpost.tables.sample import Sample
from fairpost.tables.scan import scan

DEFAULT_STRENGTH = 1.0
STRENGTHS = (0.0, 0.3, 0.6, 0.8, 1.0, 1.25, 1.6, 2.5, 5.0, 10.0)
SAMPLE_ROWS, SAMPLE_VALUES = 50_000, 2_000_000
MAX_GROUPS = 1_000
_INPUTS, _LABEL, _WEIGHT, _FOLD = " inputs", " label", " weight", " fold"


def fit_network(job: Job) -> Fit:
    from threadpoolctl import threadpool_limits

    # One thread adds each sum in one order, so that training repeats exactly.
    with threadpool_limits(1):
        return _fit(_Trainer.of(job))


def _fit(trainer: _Trainer) -> Fit:
    job, options = trainer.job, trainer.job.options
    if options.strength is None and (job.requirements or job.objective):
        return _chosen(trainer)
    fit = trainer.fit(DEFAULT_STRENGTH if options.strength is None else options.strength)
    if options.sweep:
        return replace(fit, sections=_sections(job, trainer.held_out(STRENGTHS)))
    caution = "A network fits its own rows better than new ones: --sweep gives held-out figures."
    return replace(fit, findings=[*fit.findings, caution])


def _chosen(trainer: _Trainer) -> Fit:
    """The best strength that meets the requirements on held-out rows and on the fitted ones."""
    job, found = trainer.job, trainer.held_out(STRENGTHS)

    def passing() -> list[float]:
        met = (strength for strength in found if job.met(found[strength]))
        return sorted(met, key=lambda s: defined(job.objective or MSE, found[s]).value())

    if not passing():
        refusal = (
            f"No strength from 0 to {STRENGTHS[-1]:g} meets the requirements on held-out rows. "
            "Loosen them, or try --method linear."
        )
        return replace(trainer.fit(0.0), sections=_sections(job, found), refusal=refusal)
    # The gap can fall steeply, so the step below the best strength is cut finer.
    if job.requirements and (place := STRENGTHS.index(passing()[0])):
        between = np.linspace(STRENGTHS[place - 1], STRENGTHS[place], 5)[1:-1]
        found |= trainer.held_out(between.round(2).tolist())
    for strength in passing():
        fit = trainer.fit(strength)
        if job.met(fit.outcome.tallied):
            break
    findings = [f"{fit.findings[0]} That strength did best on held-out rows."]
    return replace(fit, sections=_sections(job, found), findings=findings)


def _sections(job: Job, found: Mapping[float, LabelledTally]) -> list[Section]:
    strengths, note = sorted(found), "For a row's policy, pass its --strength."
    return sweep_sections(job, "strength", strengths, [found[s] for s in strengths], note)


@dataclass(frozen=True)
class _Trainer:
    job: Job
    score: Feature | None
    sample: Sample  # of the labelled rows
    groups: Ints  # [sample rows]; -1 for a row in no compared group

    @classmethod
    def of(cls, job: Job) -> _Trainer:
        source, scores = job.run.source, job.roles.scores
        score = learn_features(source, scores.columns)[0] if scores else None
        if score and score.values is not None:
            score = Feature(score.column)
        inputs = (*job.features, *filter(None, [score]))
        width = len(feature_names(inputs))
        if not width:
            raise FairpostError(f"no --feature value has {MIN_ROWS} rows, so there are no inputs.")
        limit = min(SAMPLE_ROWS, SAMPLE_VALUES // width)
        counted, sample = scan(
            source, partial(_sample, Rows(job.plan, job.features), inputs, limit)
        )
        tallied, sample = job.plan.finish(counted), sample.spread()
        require_rows(job.run, tallied)
        defined(mse_across("max", job.groups), tallied, BEFORE)
        for requirement in job.requirements:
            defined(requirement.difference, tallied, BEFORE)
        return cls(job, score, sample, _compared_groups(job, tallied, sample))

    def held_out(self, strengths: Sequence[float]) -> dict[float, LabelledTally]:
        policies = [[self.policy(strength, f) for f in range(FOLDS)] for strength in strengths]
        return dict(zip(strengths, held_out(self.job, policies), strict=True))

    def fit(self, strength: float) -> Fit:
        policy, rows = self.policy(strength), plural(len(self.sample), "row")
        trained = rows if len(self.sample) == self.sample.population else f"a sample of {rows}"
        finding = f"Trained {self.job.options.method} at strength {strength:g} on {trained}."
        return Fit(policy, self.job.decide(policy), [finding])

    def policy(self, strength: float, without: int | None = None) -> PolicyDefinition:
        job, sample = self.job, self.sample
        rows = np.flatnonzero(sample[_FOLD] != without)
        if len(rows) < MIN_ROWS:
            raise FairpostError(f"a network needs at least {MIN_ROWS} labelled rows to train on.")
        labels, weights, groups = sample[_LABEL][rows], sample[_WEIGHT][rows], self.groups[rows]
        mean = float(np.average(labels, weights=weights))
        scale = float(np.average((labels - mean) ** 2, weights=weights)) ** 0.5
        unit = scale or 1.0
        groups[groups >= 0] = renumber(groups[groups >= 0], MAX_GROUPS)[0]
        standardized = ((labels - mean) / unit).astype(np.float32)[:, None]
        network = train(
            Examples(sample[_INPUTS][rows], standardized, groups),
            weights,
            adversary=cast(Adversary, job.options.method),
            strength=strength,
            limits=(-mean / unit, (1 - mean) / unit) if job.clip else (-np.inf, np.inf),
            seed=job.options.seed % 2**64,
        )
        (first, offsets), (outputs, intercept) = network.layers
        units = (
            Unit(tuple(_rounded(inward)), offset, _short(scale * output))
            for inward, offset, output in zip(
                first.T, _rounded(offsets), outputs[:, 0], strict=True
            )
        )
        rules = Network(
            job.features, self.score, tuple(units), mean + scale * float(intercept[0]), job.clip
        )
        return job.policy(rules, {"strength": strength})


def _rounded(weights: Floats) -> list[float]:
    return list((weights.astype(np.float64).round(WEIGHT_DECIMALS) + 0.0).tolist())


def _short(value: float) -> float:
    return float(f"{value:.7g}")


def _sample(
    rows: Rows, inputs: tuple[Feature, ...], limit: int, batch: Batch
) -> tuple[Counted, Sample]:
    plan = rows.plan
    labels, weights = plan.roles.amounts(batch), plan.roles.weights(batch)
    weights = np.ones(len(batch)) if weights is None else weights
    columns: dict[str, np.ndarray | Categories] = {
        _INPUTS: network_inputs(inputs, batch).astype(np.float32),
        _LABEL: labels,
        _WEIGHT: weights,
        _FOLD: rows.fold(batch),
        **plan.group_axes(batch),
    }
    usable = ~np.isnan(labels) & (weights > 0)
    kept = {name: column[usable] for name, column in columns.items()}
    # Any prediction serves to learn the groups, and whether the expressions are defined.
    counted = plan.count(batch, {BEFORE: np.zeros(len(batch))})
    return counted, Sample.of(kept, limit, batch.only(usable))


def _compared_groups(job: Job, tallied: LabelledTally, sample: Sample) -> Ints:
    groups = grouping(tallied, job.groups)
    compared = [groups.values[group] for group in np.flatnonzero(groups.compared).tolist()]
    if len(compared) > MAX_GROUPS:
        raise FairpostError(
            f"there are {len(compared):,} groups and a network's limit is {MAX_GROUPS:,}. "
            "Use coarser groups, or --min-group-size."
        )
    places = {tuple(map(canonical, values)): place for place, values in enumerate(compared)}
    axes = [sample[canonical(column)] for column in job.groups]
    group, examples = group_by(axes, len(sample))
    spelled = (tuple(canonical(axis.levels[axis.codes[row]]) for axis in axes) for row in examples)
    return np.array([places.get(values, -1) for values in spelled], np.intp).take(group)
