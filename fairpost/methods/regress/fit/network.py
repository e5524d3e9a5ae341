"""`--method cenet` and `wasserstein`: train on a sample, at a strength that is given or chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from fairpost.errors import FairpostError
from fairpost.methods.regress.fit.result import RegressFit, Training, try_policy
from fairpost.methods.regress.gather.held_out import FOLDS, held_out
from fairpost.methods.regress.gather.sample import NetworkSample, gather_sample
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.methods.regress.solver.adversarial import Adversary, train
from fairpost.methods.regress.solver.problem import MSE, defined
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.policies.kinds.network import Network
from fairpost.policies.policy import PolicyDefinition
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
        found = trainer.fit(DEFAULT_STRENGTH if options.strength is None else options.strength)
        return replace(found, sweep=trainer.held_out(STRENGTHS)) if options.sweep else found


@dataclass(frozen=True)
class _Trainer:
    task: RegressTask
    sample: NetworkSample

    def held_out(self, strengths: Sequence[float]) -> dict[float, LabelledTally]:
        policies = {s: [self.policy(s, fold) for fold in range(FOLDS)] for s in strengths}
        return held_out(self.task, policies)

    def fit(self, strength: float, *, chosen: bool = False) -> RegressFit:
        training = Training(strength, len(self.sample.weights), self.sample.population, chosen)
        return replace(try_policy(self.task, self.policy(strength)), training=training)

    def policy(self, strength: float, without: int | None = None) -> PolicyDefinition:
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


def _at_best_strength(trainer: _Trainer) -> RegressFit:
    """The best strength that meets the requirements on held-out rows and on the fitted ones."""
    task, sweep = trainer.task, trainer.held_out(STRENGTHS)

    def passing() -> list[float]:
        met = (strength for strength in sweep if task.met(sweep[strength]))
        return sorted(met, key=lambda s: defined(task.objective or MSE, sweep[s]).value())

    if not passing():
        return replace(trainer.fit(0.0), policy=None, sweep=sweep)
    # The gap can fall steeply, so the step below the best strength is cut finer.
    if task.requirements and (place := STRENGTHS.index(passing()[0])):
        between = np.linspace(STRENGTHS[place - 1], STRENGTHS[place], 5)[1:-1]
        sweep |= trainer.held_out(between.round(2).tolist())
    for strength in passing():
        found = trainer.fit(strength, chosen=True)
        if found.met:
            break
    return replace(found, sweep=dict(sorted(sweep.items())))
