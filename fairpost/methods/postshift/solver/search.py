"""Spend one budget of queries on finding candidates: a rule for each form of weights, and more."""

import math
from contextlib import suppress
from typing import Literal

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.postshift.solver.climb import (
    BALANCING,
    SLIGHT,
    Round,
    balanced_start,
    best,
    climb,
    start,
)
from fairpost.methods.postshift.solver.elicit import (
    DiagonalWeights,
    FullWeights,
    LabelWeights,
    WeightForm,
)
from fairpost.methods.postshift.solver.oracle import Oracle, OutOfQueriesError
from fairpost.methods.postshift.solver.probes import SIZING_QUERIES, Probes
from fairpost.methods.postshift.solver.recalibrate import recalibrate, smoothing_for
from fairpost.methods.postshift.solver.rows import RuleMixture, ScoredRows
from fairpost.methods.postshift.solver.ties import has_ties, mix, neighbours
from fairpost.tables.arrays import Ints

Weights = Literal["auto", "full", "diagonal"]
OWN, BLEND, MIXTURE, RECALIBRATED = "own", "blend", "mixture", "recalibrated"
STAKE = 0.02  # of what a rule gains over deciding at random


@frozen
class Elicitation:
    rows: ScoredRows  # the oracle's
    training: ScoredRows  # a sample of the input's
    weights: Weights
    budget: int
    labels: Ints | None = None  # [rows] of the oracle, if it shows any: see `with_labels`


@frozen
class Search:
    """What one budget of queries found."""

    candidates: dict[str, RuleMixture]  # the usual one first; those of no use are replaced by `own`
    values: dict[str, float]  # of each candidate, on the rows that were fitted
    paths: dict[str, list[Round]]  # of each form
    probes: Probes
    queries: int
    short_of_queries: bool  # whether the budget left some weights without a probe


def fewest_queries(classes: int, weights: Weights) -> int:
    """Counts one round of the weights that all rows share, the start, the sizing and a step."""
    return classes ** (2 if weights == "full" else 1) + SIZING_QUERIES + 5


def search(oracle: Oracle, problem: Elicitation, probes: Probes) -> Search:
    """Climb with each form that the settings and the budget allow."""
    rows = problem.rows
    first = start(oracle, rows)
    paths, gauge = {}, max(problem.training, rows, key=lambda some: len(some.mass))
    recalibrated = _recalibrated(oracle, problem, probes, gauge)
    forms, short = _forms(problem, probes, oracle.left - 1)
    for number, (name, form) in enumerate(forms.items(), start=1):
        opening = [first]
        if name == "full" and oracle.left > form.queries + len(BALANCING) + 1:
            opening = balanced_start(oracle, rows)
        allowance = oracle.left if number == len(forms) else oracle.left * 3 // 4
        paths[name] = climb(oracle, form, opening, max(allowance, form.queries + 1), gauge)
    candidates = {name: RuleMixture((best(path).weights,)) for name, path in paths.items()}
    if len(paths) > 1:
        blended = np.mean([rows.normalized(best(path).weights) for path in paths.values()], axis=0)
        candidates[BLEND] = RuleMixture((blended,))
    if has_ties(gauge):
        usual = next(iter(paths))
        rules = neighbours(oracle, rows, paths[usual])
        candidates[usual] = RuleMixture((rules[0],))
        if not probes.drawn:
            candidates[MIXTURE] = mix(oracle, rows, rules)
    if recalibrated:
        candidates = {RECALIBRATED: recalibrated[0], **candidates}
        paths = {RECALIBRATED: recalibrated[1], **paths}
    candidates[OWN] = own = RuleMixture((first.weights,))
    values = dict.fromkeys(candidates, -math.inf)
    for name, candidate in candidates.items():
        with suppress(OutOfQueriesError):
            values[name] = oracle(candidate.chances(rows))
        if values[name] <= first.value and not any(
            _at_stake(candidate, some) for some in (rows, problem.training)
        ):
            candidates[name], values[name] = own, first.value
    return Search(candidates, values, paths, probes, oracle.spent, short)


def _recalibrated(
    oracle: Oracle, problem: Elicitation, probes: Probes, gauge: ScoredRows
) -> tuple[RuleMixture, list[Round]] | None:
    """The metric's best weights for recalibrated scores, from at most a third of the queries."""
    classes, labels = len(problem.rows.scores), problem.labels
    # The other forms keep what one round of their shared weights takes.
    needed = fewest_queries(classes, "full")
    needed = needed if needed <= oracle.left else fewest_queries(classes, "diagonal")
    budget = min(oracle.left // 3, oracle.left - needed) - len(BALANCING) - 1
    if labels is None or problem.weights != "auto" or budget < 0:
        return None
    smoothing = smoothing_for(problem.rows.scores, problem.training.scores)
    fitted = recalibrate(problem.rows.with_labels(labels), labels < classes, smoothing)
    rows = problem.rows.recalibrated(fitted).with_labels(labels)
    form: WeightForm = LabelWeights(rows, probes, budget)
    if not form.complete:
        form = DiagonalWeights(rows, probes, budget, rows)
    path = balanced_start(oracle, rows)
    # On calibrated scores the gradient is the best rule, and a start that is slightly ahead of it
    # has been lucky on the few rows of a rare class.
    if form.kept:
        path = climb(oracle, form, path, budget, gauge.recalibrated(fitted), SLIGHT)
    return RuleMixture((best(path, SLIGHT).weights,), recalibration=fitted), path


def _at_stake(rule: RuleMixture, rows: ScoredRows) -> bool:
    """Whether, by the rule's own probabilities and weights, the model's decisions lose much.

    They can still do better on the oracle, by luck on the few rows of a rare class.
    """
    if not rule.recalibration:
        return False
    gains = rows.gains(rule.weights[0], rows.recalibrated(rule.recalibration).scores)
    most, own = gains.max(axis=0), (gains * rows.plug_in(rows.own_weights())).sum(axis=0)
    return bool((most - own) @ rows.mass > STAKE * (most - gains.mean(axis=0)) @ rows.mass)


def _forms(problem: Elicitation, probes: Probes, budget: int) -> tuple[dict[str, WeightForm], bool]:
    """The forms to climb with, the usual one first, and whether the budget is too small for it."""
    rows = problem.rows
    diagonal = DiagonalWeights(rows, probes, budget, problem.training)
    if problem.weights == "diagonal":
        return {"diagonal": diagonal}, not diagonal.complete
    if problem.weights == "auto" and len(rows.scores) ** 2 + 2 > budget:
        return {"diagonal": diagonal}, True
    full = FullWeights(rows, probes, budget)
    # Large probes are noisy: their queries are better spent on more rounds of one form.
    if problem.weights == "full" or probes.drawn:
        return {"full": full}, not full.complete
    return {"full": full, "diagonal": diagonal}, not full.complete
