"""Where many rows share a score, a boundary moves in jumps, and the best lies between two rules."""

from contextlib import suppress
from itertools import product

import numpy as np

from fairpost.methods.postshift.solver.climb import Round, best
from fairpost.methods.postshift.solver.oracle import Oracle, OutOfQueriesError
from fairpost.methods.postshift.solver.rows import RuleMixture, ScoredRows
from fairpost.tables.arrays import Floats

MAX_MEMBERS = 3
_MAX_RULES = 8


def has_ties(rows: ScoredRows) -> bool:
    counts = np.unique(rows.scores[0], return_counts=True)[1]
    return bool(counts.max() >= max(5, counts.sum() / 50))


def neighbours(oracle: Oracle, rows: ScoredRows, path: list[Round]) -> list[Floats]:
    """The best round, the start and the rules a jump from the last rounds; the best first."""
    around = [
        done.weights + size * (done.gradient - done.weights)
        for done in path[:-4:-1]
        for size in (0, 1 / 8, 1 / 4, 1 / 2, 1)
    ]
    different: dict[bytes, Floats] = {}
    for weights in (best(path).weights, path[0].weights, *around):
        different.setdefault(rows.plug_in(weights).argmax(axis=0).tobytes(), weights)
    rules = list(different.values())[:_MAX_RULES]
    with suppress(OutOfQueriesError):
        return sorted(rules, key=lambda weights: -oracle(rows.plug_in(weights)))
    return rules


def mix(oracle: Oracle, rows: ScoredRows, rules: list[Floats]) -> RuleMixture:
    """Frank-Wolfe steps from the first rule toward the others, with a line search."""
    decisions = np.array([rows.plug_in(weights) for weights in rules])  # [rules, classes, rows]
    corners = np.eye(len(rules))
    shares = corners[0]

    def value(step: tuple[Floats, float]) -> float:
        return oracle(np.tensordot(shares + step[1] * step[0], decisions, axes=1))

    with suppress(OutOfQueriesError):
        for _ in range(MAX_MEMBERS - 1):
            way, size = max(product(corners - shares, (0.1, 0.3, 0.5)), key=value)
            for change in (0.2, 0.1, 0.05, 0.025):
                sizes = (size, max(size - change, 0), size + change)
                way, size = max(product([way], sizes), key=value)
            if value((way, size)) <= value((way, 0)):
                break
            shares = shares + size * way
    members = np.flatnonzero(shares > 1e-9)
    return RuleMixture(tuple(rules[i] for i in members), tuple(shares[members].tolist()))
