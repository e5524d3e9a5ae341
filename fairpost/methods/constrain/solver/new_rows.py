"""What to expect of a policy on rows that it was not fitted to."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.family import Family, Optimum
from fairpost.methods.constrain.solver.optimize import NODES, ROUGHLY, best_mixture, best_pure
from fairpost.methods.constrain.solver.problem import Problem, Solution
from fairpost.methods.constrain.solver.relaxation import MANY_LADDERS
from fairpost.methods.constrain.solver.steadying import steadied
from fairpost.methods.constrain.solver.strata import FOLDS, Strata, share_of
from fairpost.methods.constrain.solver.terms import ShareTerm
from fairpost.methods.constrain.solver.thresholds import ThresholdFamily
from fairpost.tables.arrays import Floats

_TRACE = 1e-6  # of a wholly held-out stratum stays in the fit, so that its rates are defined
_DRAWS = 400
_SLIGHT = 0.1  # a share of the rows in a training sample, under which its luck hardly shows


def with_drift(family: Family, problem: Problem, *, lottery: bool) -> Problem:
    """The problem with how much the family's fits flatter, if its margins must allow for that."""
    if not (problem.takes_margins and family.freedom and family.coverage > _SLIGHT):
        return problem
    solve = partial(_refit, lottery)
    fitted, held_out = _refits(family, replace(problem, may_settle=True), solve)
    # Rows outside a training sample are as good as held out already.
    return replace(problem, drift=family.coverage * np.nan_to_num(held_out - fitted))


def held_out_share(optimum: Optimum) -> Floats:
    """[slots] the share when each fold is decided by the same fit on the other folds."""
    family, problem, share = optimum.family, optimum.problem, optimum.chosen.share
    if problem.held_out or family.coverage <= _SLIGHT:
        return share
    if problem.drift is not None:
        return (share + problem.drift).clip(0, 1)
    problem = replace(problem, anchor=optimum.mixed.problem.anchor, may_settle=True)
    same_rungs = isinstance(family, ThresholdFamily)
    solve = partial(_refit_near, optimum) if same_rungs else partial(_refit, optimum.lottery)
    held_out = _refits(family, problem, solve)[1]
    return share + family.coverage * np.nan_to_num(held_out - share)


def _refit(lottery: bool, problem: Problem) -> Solution:
    mixed = best_mixture(problem)
    return mixed if lottery else best_pure(mixed, NODES // FOLDS)


def _refit_near(optimum: Optimum, problem: Problem) -> Solution:
    """With the optimum's own margins, and starting from its rungs."""
    chosen, nodes = optimum.chosen, NODES // FOLDS
    problem = replace(problem, confidence=None, padding=chosen.problem.padding)
    if chosen.guide:
        guided, nodes = len(problem.ladders) <= MANY_LADDERS, NODES // ROUGHLY
        mixed = steadied(problem, optimum.mixed, best_mixture, guided=guided)
    else:
        mixed = best_mixture(problem, optimum.mixed.mixture)
    return mixed if optimum.lottery else best_pure(mixed, nodes)


def _refits(
    family: Family, problem: Problem, solve: Callable[[Problem], Solution]
) -> tuple[Floats, Floats]:
    """[slots] the shares that fits give their own folds, and the one left out; NaN for no rows."""
    strata = problem.strata
    whole = np.bincount(family.stratum, family.mass, len(strata))
    decided, counted = np.zeros((2, len(strata), strata.decisions - 1)), whole > 0
    for held in family.folds():
        mass = family.mass - held
        mass += _TRACE * held * (np.bincount(family.stratum, mass) == 0)[family.stratum]
        kept = np.full(len(strata), 1 - 1 / FOLDS)
        np.divide(np.bincount(family.stratum, mass, len(strata)), whole, out=kept, where=counted)
        # Masses keep their total, so that a limit on a count means the same.
        fewer = replace(
            strata,
            mass=strata.mass * kept * whole.sum() / mass.sum(),
            rows=np.maximum(strata.rows * kept, 1),
        )
        choices = family.choices(replace(problem, strata=fewer), mass)
        solution = solve(replace(problem, strata=fewer, ladders=choices.ladders))
        problem = replace(problem, anchor=solution.problem.anchor)
        for later, chances in enumerate(np.atleast_2d(choices.chances(solution.mixture))):
            for side, amount in enumerate([mass / (FOLDS - 1), held]):
                decided[side, :, later] += np.bincount(
                    family.stratum, amount * chances, len(strata)
                )
    fitted, held_out = decided.reshape(2, -1) / strata.by_slot(np.where(counted, whole, np.nan))
    return fitted, held_out


def chance_of_holding(
    excess: Callable[[Floats], Floats], strata: Strata, mass: Floats, repeats: float
) -> float:
    """How often `excess` is at most 0, by the Bayesian bootstrap around the entries' `mass`.

    So many `repeats` of a row are worth one as evidence.
    """
    row_mass = np.repeat(repeats * strata.mass / strata.rows, strata.decisions)[:, None]
    drawn = np.random.default_rng(0).standard_gamma(mass[:, None] / row_mass, (len(mass), _DRAWS))
    drawn *= row_mass
    drawn *= mass.sum() / drawn.sum(axis=0)
    return float(np.mean(excess(drawn) <= 1e-12))


def values_of(term: ShareTerm, strata: Strata, drawn: Floats) -> Floats:
    """[draws] the term at each column of masses [strata * decisions, draws]."""
    values = []
    for masses in drawn.reshape(len(strata), strata.decisions, -1).T:
        mass = masses.sum(axis=0)
        share = share_of(masses / np.where(mass > 0, mass, 1))
        values.append(terms.value(term, replace(strata, mass=mass), share))
    return np.array(values)


def thinnest_groups(term: ShareTerm, strata: Strata) -> list[tuple[str, int]]:
    """The groups that a term reads, with the effective rows under their rates, fewest first."""
    fewest: dict[str, int] = {}
    for statistic in terms.statistics(term):
        counted = 1 if statistic.denominator is None else statistic.denominator > 0
        rows = round(float((strata.rows[statistic.strata] * counted).sum()))
        fewest[statistic.group] = min(rows, fewest.get(statistic.group, rows))
    return sorted(fewest.items(), key=lambda pair: pair[1])
