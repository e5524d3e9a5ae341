"""A program of many ladders, cut into one small block for each.

Among many cells, a gap is stated by rows that each read one cell and a helper variable. Once the
helpers have values the cells are independent, and blocks of like shape are worked on as one array.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.methods.constrain.solver.relaxation import MANY_LADDERS
from fairpost.methods.constrain.solver.strata import Ladder
from fairpost.tables.arrays import Floats, Ints

MAX_ROWS = 64  # of one block, whose basis is inverted at every pivot


@frozen
class Blocks:
    """Ladders with equally many rows, and about equally many rungs."""

    ladders: Ints  # [blocks]
    rows: Ints  # [blocks, own] the program's rows that only this ladder moves
    gains: Floats  # [blocks, own, rungs] what each rung adds to them
    costs: Floats  # [blocks, rungs] what it adds to the objective; infinite past a ladder's end


def split_program(program: Program, ladders: list[Ladder]) -> list[Blocks] | None:
    """None if the ladders are few, can grow, or share any row but a linear objective."""
    if len(ladders) <= MANY_LADDERS or any(type(ladder) is not Ladder for ladder in ladders):
        return None
    gains, widths = program.gains, [len(ladder.strata) for ladder in ladders]
    slots = np.concatenate([ladder.strata for ladder in ladders])
    ladder_of = np.full(gains.shape[1], NONE)
    ladder_of[slots] = np.repeat(np.arange(len(ladders)), widths)
    objective, worth = program.pieces_of[-1], np.zeros(gains.shape[1])
    linear = (gains.row == objective[0]) & (len(objective) == 1)
    worth[gains.column[linear]] = gains.value[linear]
    kept = ~linear & (ladder_of[gains.column] != NONE)
    row, column, value = gains.row[kept], gains.column[kept], gains.value[kept]
    owner = np.full(gains.shape[0], NONE)
    owner[row] = ladder_of[column]
    heights = np.bincount(owner[owner != NONE], minlength=len(ladders))
    shared = np.bincount(slots).max() > 1 or (owner[row] != ladder_of[column]).any()
    if shared or heights.max() > MAX_ROWS:
        return None

    alike = defaultdict[tuple[int, int, int], list[int]](list)
    for index, height in enumerate(heights.tolist()):
        alike[height, widths[index], len(ladders[index]).bit_length()].append(index)
    found = []
    for (height, width, _), members in alike.items():
        rows = np.flatnonzero(np.isin(owner, members))
        rows = rows[np.argsort(owner[rows], kind="stable")]
        own = np.array([ladders[index].strata for index in members])
        row_place, slot_place = np.full(gains.shape[0], NONE), np.zeros(gains.shape[1], np.intp)
        row_place[rows], slot_place[own] = np.arange(len(rows)), np.arange(width)
        inside, matrix = row_place[row] != NONE, np.zeros((len(rows), width))
        matrix[row_place[row[inside]], slot_place[column[inside]]] = value[inside]
        shares, costs = _stacked([ladders[index] for index in members])
        found.append(
            Blocks(
                np.array(members),
                rows.reshape(len(members), height),
                matrix.reshape(len(members), height, width) @ shares,
                costs + (worth[own][:, None] @ shares)[:, 0],
            )
        )
    return found


def _stacked(ladders: list[Ladder]) -> tuple[Floats, Floats]:
    """The shares [ladders, slots, rungs] and the costs [ladders, rungs]."""
    longest = max(map(len, ladders))
    shares = np.zeros((len(ladders), len(ladders[0].strata), longest))
    costs = np.full((len(ladders), longest), np.inf)
    for index, ladder in enumerate(ladders):
        shares[index, :, : len(ladder)] = ladder.shares.T
        costs[index, : len(ladder)] = ladder.costs
    return shares, costs
