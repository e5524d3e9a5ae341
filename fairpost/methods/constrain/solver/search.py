"""The best single rung on each ladder: branch and bound, helped by a local search.

Each node keeps every ladder to a range of rungs, and the best mixture within the ranges bounds all
the choices there. A ladder that mixes rungs has its range cut between them. The work is counted in
nodes and moves, never in seconds, so every machine finds the same answer.
"""

import heapq
from collections.abc import Sequence
from itertools import count

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.blocks import split_program
from fairpost.methods.constrain.solver.decomposition import relaxations
from fairpost.methods.constrain.solver.descent import Descent
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.relaxation import MANY_LADDERS, TOLERANCE, Relaxed
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.tables.arrays import Ints


@frozen
class Found:
    rungs: Ints | None  # [ladders]; None if no choice was found that meets the rows
    exhaustive: bool  # nothing better exists; with no rungs, nothing exists


def search(
    program: Program, ladders: list[Ladder], nodes: int, starts: Sequence[Ints] = ()
) -> Found:
    """Look at no more than `nodes` nodes. `starts` are choices worth improving on."""
    near = Mixture.pure(starts[0]) if starts and len(ladders) > MANY_LADDERS else None
    blocks = split_program(program, ladders)
    relax = relaxations(program, ladders, blocks, near)
    # Blocks leave out an objective that is the largest of several rows.
    descent = Descent(program, ladders, blocks if len(program.pieces_of[-1]) == 1 else None)
    order = count()
    waiting = [(-np.inf, next(order), np.array([(0, len(ladder)) for ladder in ladders]))]
    for node in range(nodes):
        if not waiting or waiting[0][0] >= descent.objective - TOLERANCE:
            return Found(descent.best, exhaustive=True)
        ranges = heapq.heappop(waiting)[2]
        relaxed = relax(ranges)
        if not relaxed.feasible or relaxed.objective >= descent.objective - TOLERANCE:
            continue
        centres = relaxed.mixture.centres()
        descent.consider(centres)
        if node & (node - 1) == 0:  # at the root, then ever more rarely
            for start in [centres, *(starts if node == 0 else ())]:
                descent.improve(start, relaxed.helpers, relaxed.prices)
        for part in _split(ranges, relaxed, centres, ladders):
            heapq.heappush(waiting, (relaxed.objective, next(order), part))
    return Found(descent.best, exhaustive=not waiting)


def _split(ranges: Ints, relaxed: Relaxed, centres: Ints, ladders: list[Ladder]) -> list[Ints]:
    """Cut the ladder whose mixture is least like a single rung."""
    mixture = relaxed.mixture
    lengths = np.array([len(ladder) for ladder in ladders])
    distance = np.abs(mixture.rung - centres[mixture.ladder])
    spread = np.bincount(mixture.ladder, mixture.weight * distance) / lengths
    if not spread.any():
        return []
    ladder = spread.argmax()
    before, after = ranges.copy(), ranges.copy()
    before[ladder, 1] = after[ladder, 0] = min(centres[ladder] + 1, ranges[ladder, 1] - 1)
    return [before, after]
