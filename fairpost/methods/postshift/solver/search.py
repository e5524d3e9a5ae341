"""Spend one budget of queries on finding candidates: a rule for each form of weights, and more."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairpost.methods.postshift.solver.climb import Round, best, climb, start
from fairpost.methods.postshift.solver.elicit import DiagonalWeights, FullWeights, WeightForm
from fairpost.methods.postshift.solver.oracle import Oracle, OutOfQueriesError
from fairpost.methods.postshift.solver.probes import SIZING_QUERIES, Probes
from fairpost.methods.postshift.solver.rows import RuleMixture, ScoredRows
from fairpost.methods.postshift.solver.ties import has_ties, mix, neighbours

Weights = Literal["auto", "full", "diagonal"]
OWN, BLEND, MIXTURE = "own", "blend", "mixture"


@dataclass(frozen=True)
class Elicitation:
    rows: ScoredRows  # the oracle's
    training: ScoredRows  # a sample of the input's
    weights: Weights
    budget: int


@dataclass(frozen=True)
class Search:
    """What one budget of queries found."""

    candidates: dict[str, RuleMixture]  # the usual one first; none is worse than the start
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
    forms, short = _forms(problem, probes, oracle.left - 1)
    paths, gauge = {}, max(problem.training, rows, key=lambda some: len(some.mass))
    for number, (name, form) in enumerate(forms.items(), start=1):
        allowance = oracle.left if number == len(forms) else oracle.left * 3 // 4
        paths[name] = climb(oracle, form, max(allowance, form.queries + 1), gauge)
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
    candidates[OWN] = own = RuleMixture((first.weights,))
    values = dict.fromkeys(candidates, -math.inf)
    for name, candidate in candidates.items():
        with suppress(OutOfQueriesError):
            values[name] = oracle(candidate.chances(rows))
        if values[name] <= first.value:
            candidates[name], values[name] = own, first.value
    return Search(candidates, values, paths, probes, oracle.spent, short)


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
