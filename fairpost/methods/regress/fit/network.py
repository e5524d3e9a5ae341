"""`--method cenet` and `wasserstein`: train on a sample, at a strength that is given or chosen."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from typing import cast

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.methods.regress.fit.result import (
    SHORT_WORTH,
    WHOLE_WORTH,
    RegressFit,
    Training,
    costs_under,
    try_policy,
    with_risk,
)
from fairpost.methods.regress.gather.buckets import in_buckets
from fairpost.methods.regress.gather.held_out import FOLDS, Folding, held_out
from fairpost.methods.regress.gather.sample import NetworkSample, gather_sample
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.methods.regress.solver.adversarial import Adversary, train
from fairpost.methods.regress.solver.problem import MSE, defined
from fairpost.methods.regress.solver.risk import ErrorRisk
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.policies.kinds.network import Network
from fairpost.policies.policy import PolicyDefinition
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.features import MIN_ROWS

DEFAULT_STRENGTH = 1.0
STRENGTHS = (0.0, 0.3, 0.6, 0.8, 1.0, 1.25, 1.6, 2.5, 5.0, 10.0)


def fit_network(task: RegressTask) -> RegressFit:
    from threadpoolctl import threadpool_limits

    options = task.run.options
    # One thread adds each sum in one order, so that training repeats exactly.
    with threadpool_limits(1):
        trainer = _Trainer(task, gather_sample(task))
        if options.strength is None and (task.requirements or task.objective):
            return _at_best_strength(trainer)
        strength = DEFAULT_STRENGTH if options.strength is None else options.strength
        found = trainer.fit(strength)
        if task.requirements and found.met:
            # The strength was given, so there is no margin to price.
            found = replace(with_risk(task, found, found, trainer.risk(strength)), price=None)
        return replace(found, sweep=trainer.held_out(STRENGTHS)) if options.sweep else found


@frozen
class _Trainer:
    task: RegressTask
    sample: NetworkSample
    _policies: dict[tuple[float, int | None], PolicyDefinition] = field(default_factory=dict)
    _risks: dict[float, ErrorRisk] = field(default_factory=dict)

    def held_out(self, strengths: Sequence[float]) -> dict[float, LabelledTally]:
        return held_out(self.task, {strength: self._by_fold(strength) for strength in strengths})

    def held_out_risk(self, strength: float) -> ErrorRisk:
        if strength not in self._risks:
            self._risks[strength] = self._risk_of(self._by_fold(strength))
        return self._risks[strength]

    def risk(self, strength: float) -> ErrorRisk:
        """The network that is kept is not one of the folds', so its own rows must agree."""
        own = self._risk_of([self.policy(strength)] * FOLDS)
        return max(self.held_out_risk(strength), own, key=lambda risk: risk.failing)

    def _risk_of(self, policies: Sequence[PolicyDefinition]) -> ErrorRisk:
        task, groups = self.task, int(self.sample.examples.groups.max()) + 2
        predict = partial(_predictions, Folding(task.plan, task.features), policies)
        return ErrorRisk.of(task.requirements, in_buckets(task, predict, 8 * groups))

    def _by_fold(self, strength: float) -> list[PolicyDefinition]:
        return [self.policy(strength, fold) for fold in range(FOLDS)]

    def fit(self, strength: float, *, chosen: bool = False) -> RegressFit:
        training = Training(strength, len(self.sample.weights), self.sample.population, chosen)
        return replace(try_policy(self.task, self.policy(strength)), training=training)

    def policy(self, strength: float, without: int | None = None) -> PolicyDefinition:
        if (strength, without) not in self._policies:
            self._policies[strength, without] = self._train(strength, without)
        return self._policies[strength, without]

    def _train(self, strength: float, without: int | None) -> PolicyDefinition:
        task, sample, options = self.task, self.sample, self.task.run.options
        rows = np.flatnonzero(sample.folds != without)
        if len(rows) < MIN_ROWS:
            raise FairpostError(f"a network needs at least {MIN_ROWS} labelled rows to train on.")
        units, intercept = train(
            sample.examples.take(rows),
            sample.weights[rows],
            adversary=cast(Adversary, options.method),
            strength=strength,
            clip=task.clip,
            seed=options.seed % 2**64,
        )
        rules = Network(task.features, sample.score, units, intercept, task.clip)
        return task.policy(rules, strength=strength)


def _predictions(
    folding: Folding, policies: Sequence[PolicyDefinition], batch: Batch
) -> tuple[Floats, dict[str, Floats]]:
    return folding.predictions(policies, batch), {}


def _at_best_strength(trainer: _Trainer) -> RegressFit:
    """The best strength that meets the requirements on held-out rows and on the fitted ones."""
    task, sweep = trainer.task, trainer.held_out(STRENGTHS)
    passing = _ranked(trainer, sweep, lambda strength: task.met(sweep[strength]))
    if not passing:
        return replace(trainer.fit(0.0), policy=None, sweep=sweep)
    for strength in passing:
        found = trainer.fit(strength, chosen=True)
        if found.met:
            break
    if task.requirements and found.met:
        exact, aim = found, task.run.options.aim
        if aim and (safer := _safest(trainer, sweep, strength, aim)) != strength:
            found, strength = trainer.fit(safer, chosen=True), safer
        found = with_risk(task, found, exact, trainer.risk(strength))
    return replace(found, sweep=dict(sorted(sweep.items())))


def _ranked(
    trainer: _Trainer, sweep: dict[float, LabelledTally], passes: Callable[[float], bool]
) -> list[float]:
    """The strengths that pass, best first. Those that are tried on the way join `sweep`."""
    task = trainer.task

    def ranked() -> list[float]:
        objective = task.objective or MSE
        return sorted(filter(passes, sweep), key=lambda s: defined(objective, sweep[s]).value())

    # The gap can fall steeply, so the step below the best strength is cut finer.
    best = next(iter(ranked()), None)
    if task.requirements and best in STRENGTHS[1:]:
        below = STRENGTHS[STRENGTHS.index(best) - 1]
        sweep |= trainer.held_out(np.linspace(below, best, 5)[1:-1].round(2).tolist())
    return ranked()


def _safest(
    trainer: _Trainer, sweep: dict[float, LabelledTally], exact: float, aim: float
) -> float:
    """The best strength that holds with the chance `aim`, or else the likeliest of the cheap."""
    task = trainer.task

    def is_sound(strength: float, worth: float) -> bool:
        mse, least = (defined(MSE, sweep[each]).value() for each in (strength, exact))
        is_cheap = not task.run.options.may_settle or costs_under(mse, least, sweep[exact], worth)
        return is_cheap and task.met(sweep[strength])

    def is_safe(strength: float) -> bool:
        return (
            is_sound(strength, WHOLE_WORTH) and trainer.held_out_risk(strength).failing <= 1 - aim
        )

    for strength in _ranked(trainer, sweep, is_safe):
        if trainer.risk(strength).failing <= 1 - aim:
            return strength
    cheap = (strength for strength in sweep if is_sound(strength, SHORT_WORTH))
    likeliest = sorted(cheap, key=lambda strength: trainer.held_out_risk(strength).failing)
    return next((s for s in likeliest if (trainer.risk(s).slack >= 0).all()), exact)
