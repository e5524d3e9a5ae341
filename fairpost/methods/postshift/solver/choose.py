"""Choose among the candidates of a search, on oracle rows that the fit did not see.

On a small oracle the best held-out value is mostly luck, so the usual form stays unless a rival
beats it by a margin of standard errors. The held-out figure includes that choice: each fold is
decided by the form that the other folds prefer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairpost.methods.postshift.solver.climb import start
from fairpost.methods.postshift.solver.oracle import BlackBox, Oracle
from fairpost.methods.postshift.solver.probes import SMALL, choose_probes
from fairpost.methods.postshift.solver.rows import RuleMixture
from fairpost.methods.postshift.solver.search import MIXTURE, OWN, Elicitation, Search, search
from fairpost.tables.arrays import Floats, Ints

WeightedMetric = Callable[[Floats, Floats], float]
"""Like a `BlackBox`, but it first takes a mass for each row [rows], so rows can be held out."""

FOLDS = 5
BLOCKS = 20  # parts of the folds, whose differences give a standard error
MARGIN = 2.0


@dataclass(frozen=True)
class Chosen:
    search: Search
    name: str
    held_out: dict[str, float]  # each candidate's value; empty if there are no held-out rows
    held_out_chances: Floats | None  # [classes, rows], of the whole procedure

    @property
    def mixture(self) -> RuleMixture:
        return self.search.candidates[self.name]


def choose_in_sample(metric: BlackBox, problem: Elicitation, *, lottery: bool) -> Chosen:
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
    return Chosen(found, chosen, {}, None)


def choose_held_out(
    weighted: WeightedMetric, problem: Elicitation, blocks: Ints, *, lottery: bool
) -> Chosen:
    """Fit to a metric that can be had for any masses [rows], given each row's block [rows]."""
    metric = partial(weighted, problem.rows.mass)
    found = search(Oracle(metric, problem.budget), problem, SMALL)
    names = [name for name in found.candidates if lottery or name != MIXTURE]
    chances = _cross_validate(weighted, problem, blocks % FOLDS, found)
    if chances is None:
        return Chosen(found, _or_own(found, names[0]), {}, None)
    usual = chances[names[0]]
    edges = np.array([_edges(metric, usual, chances[name], blocks) for name in names])
    procedure = usual.copy()
    for fold in range(FOLDS):
        others = np.arange(BLOCKS) % FOLDS != fold
        preferred = chances[names[_winner(edges[:, others])]]
        procedure = np.where(blocks % FOLDS == fold, preferred, procedure)
    values = {name: metric(held_out) for name, held_out in chances.items()}
    return Chosen(found, _or_own(found, names[_winner(edges)]), values, procedure)


def _cross_validate(
    weighted: WeightedMetric, problem: Elicitation, folds: Ints, found: Search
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
        metric = partial(weighted, rest.mass)
        if not math.isfinite(metric(SMALL.stirred(rows, rows.scores))):
            return None
        refit = search(Oracle(metric, problem.budget), replace(problem, rows=rest), SMALL)
        for name, held_out in chances.items():
            np.copyto(held_out, refit.candidates[name].chances(rows), where=folds == fold)
    return chances


def _edges(metric: BlackBox, usual: Floats, rival: Floats, blocks: Ints) -> Floats:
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
