"""What to expect of a policy on rows that it was not fitted to."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.family import Optimum
from fairpost.methods.constrain.solver.optimize import NODES
from fairpost.methods.constrain.solver.strata import FOLDS, Strata, share_of
from fairpost.methods.constrain.solver.terms import ShareTerm
from fairpost.tables.arrays import Floats

_TRACE = 1e-6  # of a wholly held-out stratum stays in the fit, so that its rates are defined
_DRAWS = 400


def held_out_share(optimum: Optimum) -> Floats:
    """[slots] the share when each fold is decided by the same fit on the other folds."""
    family, strata = optimum.family, optimum.problem.strata
    whole = np.bincount(family.stratum, family.mass, len(strata))
    decided, counted = np.zeros((len(strata), strata.decisions - 1)), whole > 0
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
        problem = replace(optimum.problem, strata=fewer, anchor=optimum.mixed.problem.anchor)
        choices = family.choices(problem, mass)
        solution = optimum.solve(replace(problem, ladders=choices.ladders), NODES // FOLDS)
        for later, chances in enumerate(np.atleast_2d(choices.chances(solution.mixture))):
            decided[:, later] += np.bincount(family.stratum, held * chances, len(strata))
    total = strata.by_slot(whole)
    share = np.divide(decided.ravel(), total, out=optimum.chosen.share.copy(), where=total > 0)
    # Rows outside a training sample are as good as held out already.
    return family.coverage * share + (1 - family.coverage) * optimum.chosen.share


def chance_of_holding(excess: Callable[[Floats], Floats], strata: Strata, mass: Floats) -> float:
    """How often `excess` is at most 0, by the Bayesian bootstrap around the entries' `mass`."""
    row_mass = np.repeat(strata.mass / strata.rows, strata.decisions)[:, None]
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
