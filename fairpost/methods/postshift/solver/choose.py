"""Choose among the candidates of a search, on oracle rows that the fit did not see.

On a small oracle the best held-out value is mostly luck, so the usual form stays unless a rival
beats it by a margin of standard errors. The held-out figure includes that choice: each fold is
decided by the form that the other folds prefer.

Held-out values judge a way of searching, and the search on all rows can go astray where those on
the folds did not. So the policy that would be returned is judged too. On the rows that it was
fitted to, it should reach what the best candidate reaches on held-out ones; if it falls short by
more than chance explains, it is out.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.postshift.solver.climb import SLIGHT, start
from fairpost.methods.postshift.solver.oracle import BlackBox, CellMetric, Oracle
from fairpost.methods.postshift.solver.probes import SMALL, choose_probes
from fairpost.methods.postshift.solver.rows import RuleMixture, ScoredRows
from fairpost.methods.postshift.solver.search import (
    MIXTURE,
    OWN,
    RECALIBRATED,
    Elicitation,
    Search,
    search,
)
from fairpost.tables.arrays import Floats, Ints

FOLDS = 5
BLOCKS = 20  # parts of the folds, whose differences give a standard error
MARGIN = 2.0
SHORTFALL = 1.5  # in standard errors, as is the margin
LITTLE = 0.2  # of what a fit gains over the model's own decisions


@frozen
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
    return Chosen(found, _best_fitted(found, lottery=lottery), {}, None)


def _best_fitted(found: Search, *, lottery: bool) -> str:
    values = found.values
    chosen = max([OWN, *(name for name in values if name != MIXTURE)], key=values.__getitem__)
    # A little more on fitted rows does not carry over. Elicited weights often gain that little
    # over recalibrated scores, and mixing nearly always does over one rule.
    little = (values[chosen] - values[OWN]) * LITTLE
    if values.get(RECALIBRATED, -math.inf) > values[chosen] - little:
        chosen = RECALIBRATED
    if lottery and values.get(MIXTURE, -math.inf) > values[chosen] + little:
        chosen = MIXTURE
    return chosen


def choose_held_out(
    metric: CellMetric, problem: Elicitation, blocks: Ints, *, lottery: bool
) -> Chosen:
    """Fit to a metric that can be had for any of the rows, given each row's block [rows]."""
    found = search(Oracle(metric, problem.budget), problem, SMALL)
    names = [name for name in found.candidates if lottery or name != MIXTURE]
    chances = _cross_validate(metric, problem, blocks % FOLDS, found)
    if chances is None:
        return Chosen(found, _best_fitted(found, lottery=lottery), {}, None)
    values = {name: metric(held_out) for name, held_out in chances.items()}
    names = _sound(metric, found, names, values, problem.rows, blocks)
    usual = chances[names[0]]
    edges = np.array([_edges(metric, usual, chances[name], blocks) for name in names])
    procedure, unseen = usual.copy(), _one_row(metric, problem, usual)
    for fold in range(FOLDS):
        others = np.arange(BLOCKS) % FOLDS != fold
        preferred = chances[names[_winner(edges[:, others], unseen)]]
        procedure = np.where(blocks % FOLDS == fold, preferred, procedure)
    return Chosen(found, _or_own(found, names[_winner(edges, unseen)]), values, procedure)


def _sound(
    metric: BlackBox,
    found: Search,
    names: list[str],
    held_out: Mapping[str, float],
    rows: ScoredRows,
    blocks: Ints,
) -> list[str]:
    """The candidates whose final policies are not clearly worse than the most trusted one.

    That one is worth the lower of its fitted and held-out values, which flatters it least.
    """
    worth = {name: float(np.fmin(found.values[name], held_out[name])) for name in names}
    trusted = max(names, key=worth.__getitem__)
    decided = found.candidates[trusted].chances(rows)

    def is_sound(name: str) -> bool:
        if found.values[name] >= worth[trusted] - SLIGHT * abs(worth[trusted]):
            return True
        edges = _edges(metric, decided, found.candidates[name].chances(rows), blocks)
        return bool(worth[trusted] - found.values[name] <= SHORTFALL * np.linalg.norm(edges))

    return list(filter(is_sound, names))


def _cross_validate(
    whole: CellMetric, problem: Elicitation, folds: Ints, found: Search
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
        metric = replace(whole, mass=rest.mass)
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


def _one_row(metric: CellMetric, problem: Elicitation, chances: Floats) -> float:
    """The most that the metric moves with the decision on an average row of one class."""
    rows = problem.rows if problem.labels is None else problem.rows.with_labels(problem.labels)
    counts = (rows.outcomes @ rows.effective_mass).clip(1)
    changes = metric.probed(chances, rows.outcomes / counts[:, None]) - metric(chances)
    return float(np.abs(changes[np.isfinite(changes)]).max(initial=0))


def _winner(edges: Floats, unseen: float) -> int:
    """The candidate whose edges [candidates, blocks] are clearly best; else the first."""
    # As in McNemar's test, not centred: a few rows that happen to agree are not certainty.
    # Nor are the few rows of a rare class, so a rival is doubted by one `unseen` row more.
    error = np.hypot(np.linalg.norm(edges, axis=1), unseen)
    error[0] = 0
    return int(np.argmax(edges.sum(axis=1) - MARGIN * error))


def _or_own(found: Search, name: str) -> str:
    return OWN if found.candidates[name] is found.candidates[OWN] else name
