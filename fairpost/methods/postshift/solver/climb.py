"""The Frank-Wolfe loop.

Round t steps 2 / (t + 2) of the way to the newly elicited rule. The two rules are merged at once,
by averaging their weights: that moves a boundary, where mixing them would draw lots between two
boundaries, and it tests better on small oracles. A lottery is still worth having where scores
are tied: see `ties`.
"""

import math
from contextlib import suppress
from itertools import pairwise

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.postshift.solver.elicit import WeightForm
from fairpost.methods.postshift.solver.oracle import Oracle, OutOfQueriesError
from fairpost.methods.postshift.solver.rows import ScoredRows
from fairpost.tables.arrays import Floats

MAX_ROUNDS = 20
HALVINGS = 4
FALLS = 4
BALANCING = (0.5, 1)  # powers of the classes' shares
SLIGHT = 0.02  # of a value: a smaller shortfall is no sign of a search gone astray


@frozen
class Round:
    weights: Floats  # [basis functions, classes, classes]
    value: float
    gradient: Floats  # the weights that the round stepped toward


def start(oracle: Oracle, rows: ScoredRows) -> Round:
    """Round 0: the model's own decisions."""
    weights = rows.normalized(rows.own_weights())
    return Round(weights, oracle(rows.plug_in(weights)), weights)


def balanced_start(oracle: Oracle, rows: ScoredRows) -> list[Round]:
    """Round 0 and, if it does better, a rule that favors the classes with small probabilities.

    Where a class is never decided, a G-mean's gradient is all about that class, and the first step
    overshoots by more than later ones can mend.
    """
    first = start(oracle, rows)
    shares = np.maximum(np.average(rows.scores, axis=1, weights=rows.mass), 1e-9)
    rules = [rows.normalized(rows.own_weights() / shares**power) for power in BALANCING]
    found = max((Round(w, oracle(rows.plug_in(w)), w) for w in rules), key=lambda done: done.value)
    return [first, found] if found.value > first.value else [first]


def climb(
    oracle: Oracle,
    form: WeightForm,
    opening: list[Round],
    budget: int,
    gauge: ScoredRows,
    leeway: float = 0.0,
) -> list[Round]:
    """The opening, and each round until the decisions settle or the budget allows no other.

    They settle on the `gauge` rows: on a small oracle, a boundary can move far and pass no row.
    A step may always lose the `leeway`, which is a share of the value.
    """
    rows, reserve = form.rows, oracle.left - budget
    path = list(opening)
    with suppress(OutOfQueriesError):
        for number in range(MAX_ROUNDS):
            if oracle.left - reserve <= form.queries:
                break
            # Until a round has helped, the boundary is not worth a closer look.
            here, helped = path[-1].weights, path[-1].value > path[0].value
            gradient = rows.normalized(form.elicit(oracle, here, number, focused=helped))
            if not gradient.any():
                break
            path.append(_step(oracle, rows, path, gradient, 2 / (number + 2), leeway))
            if _falling(path) or (number and _settled(gauge, path[-1].weights, gradient)):
                break
    return path


def best(path: list[Round], leeway: float = 0.0) -> Round:
    """The best of the later rounds, or the start if that is ahead by the `leeway` or more.

    An early round that scores higher has usually just been lucky on the oracle's rows.
    """
    late = max(path[len(path) // 2 :], key=lambda done: done.value)
    floor = path[0].value * (1 - math.copysign(leeway, path[0].value))
    return late if late.value > floor else max(path, key=lambda done: done.value)


def _step(
    oracle: Oracle,
    rows: ScoredRows,
    path: list[Round],
    gradient: Floats,
    size: float,
    leeway: float,
) -> Round:
    """Step toward the gradient, less far if that would give up much of what has been won."""
    here = path[-1]
    won = here.value - path[0].value
    floor = here.value - (max(abs(won) / 5, leeway * abs(here.value)) if math.isfinite(won) else 0)
    for halvings in range(HALVINGS + 1):
        weights = here.weights + size / 2**halvings * (gradient - here.weights)
        value = oracle(rows.plug_in(weights))
        if value >= floor:
            break
    return Round(weights, value, gradient)


def _falling(path: list[Round]) -> bool:
    """Whether each of the last few rounds lost something: these weights do not suit the metric."""
    late = [done.value for done in path[-FALLS - 1 :]]
    return len(late) > FALLS and all(after < before for before, after in pairwise(late))


def _settled(rows: ScoredRows, before: Floats, after: Floats) -> bool:
    """Whether the two rules differ on few rows, also beside the number of the rarer ones."""
    old, new = rows.plug_in(before), rows.plug_in(after)
    changed = np.abs(new - old).sum(axis=0) @ rows.mass / 2
    uncommon = rows.mass.sum() - (new @ rows.mass).max()
    return bool(changed < min(0.01 * rows.mass.sum(), 0.04 * uncommon))
