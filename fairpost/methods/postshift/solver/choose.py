"""Fit every form of weights, and choose among them on oracle rows that the fit did not see.

On a small oracle the best held-out value is mostly luck, so the usual form stays unless a rival
beats it by a margin of standard errors. The held-out figure includes that choice: each fold is
decided by the form that the other folds prefer.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fairpost.methods.postshift.solver.climb import Round, best, climb, start
from fairpost.methods.postshift.solver.elicit import Diagonal, Form, Full, Training
from fairpost.methods.postshift.solver.oracle import Metric, Oracle, OutOfQueriesError
from fairpost.methods.postshift.solver.probes import SIZING_QUERIES, SMALL, Probes, choose_probes
from fairpost.methods.postshift.solver.rows import Mixture, Rows
from fairpost.methods.postshift.solver.ties import has_ties, mix, neighbours
from fairpost.tables.arrays import Floats, Ints

Weights = Literal["auto", "full", "diagonal"]
OWN, BLEND, MIXTURE = "own", "blend", "mixture"

FOLDS = 5
BLOCKS = 20  # parts of the folds, whose differences give a standard error
MARGIN = 2.0


@dataclass(frozen=True)
class Problem:
    rows: Rows  # the oracle's
    training: Training
    weights: Weights
    budget: int


@dataclass(frozen=True)
class Search:
    """What one budget of queries found."""

    candidates: dict[str, Mixture]  # the usual one first; none is worse than the start
    values: dict[str, float]  # of each candidate, on the rows that were fitted
    paths: dict[str, list[Round]]  # of each form
    probes: Probes
    queries: int
    short_of_queries: bool  # whether the budget left some weights without a probe


@dataclass(frozen=True)
class Fit:
    search: Search
    chosen: str
    held_out: dict[str, float]  # each candidate's value; empty if there are no held-out rows
    held_out_chances: Floats | None  # [classes, rows], of the whole procedure

    @property
    def mixture(self) -> Mixture:
        return self.search.candidates[self.chosen]


def fewest_queries(classes: int, weights: Weights) -> int:
    """For one round of the weights that all rows share, with the start, the sizing and a step."""
    return classes ** (2 if weights == "full" else 1) + SIZING_QUERIES + 5


def fit_unseen(metric: Metric, problem: Problem, *, lottery: bool) -> Fit:
    """Fit to a metric that can only be asked about all of the oracle's rows at once."""
    oracle = Oracle(metric, problem.budget)
    start(oracle, problem.rows)
    found = search(oracle, problem, choose_probes(oracle, problem.rows))
    values = found.values
    chosen = max([OWN, *(name for name in values if name != MIXTURE)], key=values.__getitem__)
    # Mixing nearly always adds a little on fitted rows, and that little does not carry over.
    won = values[chosen] - values[OWN]
    if lottery and values.get(MIXTURE, -math.inf) > values[chosen] + won / 5:
        chosen = MIXTURE
    return Fit(found, chosen, {}, None)


def fit_held_out(
    metric_of: Callable[[Floats], Metric],
    problem: Problem,
    blocks: Ints,
    *,
    lottery: bool,
) -> Fit:
    """Fit to a metric that can be had for any masses [rows], given each row's block [rows]."""
    metric = metric_of(problem.rows.mass)
    found = search(Oracle(metric, problem.budget), problem, SMALL)
    names = [name for name in found.candidates if lottery or name != MIXTURE]
    chances = _cross_validate(metric_of, problem, blocks % FOLDS, found)
    if chances is None:
        return Fit(found, _or_own(found, names[0]), {}, None)
    usual = chances[names[0]]
    edges = np.array([_edges(metric, usual, chances[name], blocks) for name in names])
    procedure = usual.copy()
    for fold in range(FOLDS):
        others = np.arange(BLOCKS) % FOLDS != fold
        preferred = chances[names[_winner(edges[:, others])]]
        procedure = np.where(blocks % FOLDS == fold, preferred, procedure)
    values = {name: metric(held_out) for name, held_out in chances.items()}
    return Fit(found, _or_own(found, names[_winner(edges)]), values, procedure)


def search(oracle: Oracle, problem: Problem, probes: Probes) -> Search:
    """Climb with each form that the settings and the budget allow."""
    rows = problem.rows
    first = start(oracle, rows)
    forms, short = _forms(problem, probes, oracle.left - 1)
    paths, gauge = {}, max(problem.training.rows, rows, key=lambda some: len(some.mass))
    for number, (name, form) in enumerate(forms.items(), start=1):
        allowance = oracle.left if number == len(forms) else oracle.left * 3 // 4
        paths[name] = climb(oracle, form, max(allowance, form.queries + 1), gauge)
    candidates = {name: Mixture((best(path).weights,)) for name, path in paths.items()}
    if len(paths) > 1:
        blended = np.mean([rows.normalized(best(path).weights) for path in paths.values()], axis=0)
        candidates[BLEND] = Mixture((blended,))
    if has_ties(gauge):
        usual = next(iter(paths))
        rules = neighbours(oracle, rows, paths[usual])
        candidates[usual] = Mixture((rules[0],))
        if not probes.drawn:
            candidates[MIXTURE] = mix(oracle, rows, rules)
    candidates[OWN] = own = Mixture((first.weights,))
    values = dict.fromkeys(candidates, -math.inf)
    for name, candidate in candidates.items():
        with suppress(OutOfQueriesError):
            values[name] = oracle(candidate.chances(rows))
        if values[name] <= first.value:
            candidates[name], values[name] = own, first.value
    return Search(candidates, values, paths, probes, oracle.spent, short)


def _forms(problem: Problem, probes: Probes, budget: int) -> tuple[dict[str, Form], bool]:
    """The forms to climb with, the usual one first, and whether the budget is too small for it."""
    rows = problem.rows
    diagonal = Diagonal(rows, probes, budget, problem.training)
    if problem.weights == "diagonal":
        return {"diagonal": diagonal}, not diagonal.complete
    if problem.weights == "auto" and len(rows.scores) ** 2 + 2 > budget:
        return {"diagonal": diagonal}, True
    full = Full(rows, probes, budget)
    # Large probes are noisy: their queries are better spent on more rounds of one form.
    if problem.weights == "full" or probes.drawn:
        return {"full": full}, not full.complete
    return {"full": full, "diagonal": diagonal}, not full.complete


def _cross_validate(
    metric_of: Callable[[Floats], Metric], problem: Problem, folds: Ints, found: Search
) -> dict[str, Floats] | None:
    """Each candidate's chances for rows left out of its fit; None if a fit cannot spare them."""
    rows = problem.rows
    chances = {name: np.zeros_like(rows.scores) for name in found.candidates}
    for fold in range(FOLDS):
        mass = rows.mass * (folds != fold)
        if not mass.any():
            return None
        # Counts keep their scale, for metrics that compare them with fixed numbers.
        rest = replace(rows, mass=mass * (rows.mass.sum() / mass.sum()))
        metric = metric_of(rest.mass)
        if not math.isfinite(metric(SMALL.stirred(rows, rows.scores))):
            return None
        refit = search(Oracle(metric, problem.budget), replace(problem, rows=rest), SMALL)
        for name, held_out in chances.items():
            np.copyto(held_out, refit.candidates[name].chances(rows), where=folds == fold)
    return chances


def _edges(metric: Metric, usual: Floats, rival: Floats, blocks: Ints) -> Floats:
    """What the metric gains when the rival decides one block in place of the usual: [blocks]."""
    values = np.array([metric(np.where(blocks == block, rival, usual)) for block in range(BLOCKS)])
    return np.nan_to_num(values - metric(usual), nan=0, posinf=0, neginf=0)


def _winner(edges: Floats) -> int:
    """The candidate whose edges [candidates, blocks] are clearly best; else the first."""
    # As in McNemar's test, not centred: a few rows that happen to agree are not certainty.
    error = np.linalg.norm(edges, axis=1)
    return int(np.argmax(edges.sum(axis=1) - MARGIN * error))


def _or_own(found: Search, name: str) -> str:
    return name if found.values[name] > found.values[OWN] else OWN
