"""Move all the numbers of one plug-in rule in each cell together, toward the program's limits.

Offsets alone cannot always do what a mixture does, such as making one group's decisions a little
less accurate. The rows whose two best decisions nearly tie show how each number moves the share.
A small linear program finds the best step within a trust region by those slopes, and the step is
kept if the real counts bear it out. Each changed decision has a price, so noise is not chased.
"""

from collections.abc import Sequence

import numpy as np

from fairpost.methods.constrain.solver.columns.points import PointShape, Standing
from fairpost.methods.constrain.solver.columns.pool import Pool, Rule
from fairpost.methods.constrain.solver.descent import GROWTH, first_weights, touched_by
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.methods.constrain.solver.relaxation import new_highs
from fairpost.tables.arrays import Floats, Ints

STEPS = 40
FIRST_RADIUS, LEAST_RADIUS = 0.2, 0.002  # in units of a cell's usual lead of its best decision
NEAR_SHARE, NEAR_ROWS = 0.15, 100  # of a cell's rows, at least, count as nearly tied
CHANGE_PRICE = 0.2  # of what a decision typically adds to the objective


def follow_slopes(
    program: Program, pools: Sequence[Pool], rules: Sequence[Rule], prices: Floats
) -> tuple[list[Rule], bool]:
    """The rules as moved, and whether they meet every row. `prices` are a nearby mixture's."""
    shapes = [pool.shape for pool in pools if isinstance(pool.shape, PointShape)]
    touched, gains = zip(*(touched_by(program, pool.strata) for pool in pools), strict=True)
    size, soft = program.gains.shape[1], program.defines == NONE
    spans = abs(program.gains) @ np.ones(size)
    total = sum(pool.rows.mass.sum() for pool in pools)
    price = CHANGE_PRICE * spans[program.pieces_of[-1]].max() / total
    weights = 2 * first_weights(program, prices) * soft
    weights += soft * (price * total or 1.0) / np.where(spans > 0, spans, 1.0)
    counts = np.ones(size)
    for pool in pools:
        counts[pool.strata] = pool.rows.counts.repeat(pool.rows.decisions - 1)
    half_row = program.gains.largest(1 / counts) * soft / 2
    inside = half_row.copy()

    def assess(rules: Sequence[Rule]) -> tuple[list[Standing], Floats, Floats, float]:
        standings, share = list(map(PointShape.standing, shapes, rules)), np.zeros(size)
        for pool, standing in zip(pools, standings, strict=True):
            share[pool.strata] = pool.rows.share(standing.best)
        rows, helpers = program.evaluate(share)
        return standings, share, rows, float(helpers[-1])

    current, radius = list(rules), FIRST_RADIUS
    standings, share, rows, value = assess(current)
    best, least = None, np.inf
    for _ in range(STEPS):
        broken = program.broken(rows)
        if not broken.size and value < least:
            best, least = current, value
        if radius < (LEAST_RADIUS if best is None else FIRST_RADIUS / 8):
            break
        weights[broken] *= GROWTH
        if radius < FIRST_RADIUS / 4:  # the slopes are then too rough to land on a limit
            inside[broken] += half_row[broken]
        cells = zip(pools, shapes, standings, gains, strict=True)
        slopes = [_slopes(*cell, radius) for cell in cells]
        columns = [
            (own, effect, price * flux)
            for own, (effect, flux, _) in zip(touched, slopes, strict=True)
        ]
        steps = _step(program, program.offsets + program.gains @ share + inside, columns, weights)
        moved = [
            (rule + reach * step.reshape(rule.shape)).round(6)
            for rule, step, (_, _, reach) in zip(current, steps, slopes, strict=True)
        ]
        tried = assess(moved)
        if tried[3] + weights @ tried[2].clip(0) < value + weights @ rows.clip(0):
            current, (standings, share, rows, value) = moved, tried
            radius *= 0.9 if best is None else 0.5
        else:
            radius *= 0.6 if best is None else 0.5
    return (current, False) if best is None else (best, True)


def _slopes(
    pool: Pool, shape: PointShape, standing: Standing, gains: Floats, radius: float
) -> tuple[Floats, Floats, float]:
    """For a full step in each number: its effect [rows, numbers] and the mass that it changes.

    `gains` is [rows, slots]. The last result is the length of that step.
    """
    cell, inputs = pool.rows, len(shape.inputs)
    decisions, counted = cell.decisions, cell.mass > 0
    leads = np.sort(standing.lead[counted & (standing.lead > 0)])
    effect, flux = np.zeros((len(gains), inputs, decisions)), np.zeros((inputs, decisions))
    if pool.pinned or not len(leads):
        return effect.reshape(len(gains), -1), flux.ravel(), 0.0
    reach = radius * float(leads[len(leads) // 2])
    width = max(reach, leads[min(max(int(NEAR_SHARE * len(leads)), NEAR_ROWS), len(leads) - 1)])
    near = np.flatnonzero(counted & (standing.lead <= width))
    best, second, column = standing.best[near], standing.second[near], cell.column[near]
    pull = shape.inputs[:, near] * (reach / (2 * width))  # [inputs, near]
    pull *= cell.part[near]
    by_stratum = gains.T.reshape(len(cell.strata), decisions - 1, len(gains))
    worth = np.pad(by_stratum, [(0, 0), (1, 0), (0, 0)])  # [k, decisions, rows]
    for decision in range(decisions):
        # Raising a decision's points takes rows from each of its rivals.
        own = np.flatnonzero((best == decision) | (second == decision))
        stratum, rival = column[own], best[own] + second[own] - decision
        effect[:, :, decision] = (
            pull[:, own] @ (worth[stratum, decision] - worth[stratum, rival])
        ).T
        flux[:, decision] = pull[:, own] @ cell.whole[stratum]
    return effect.reshape(len(gains), -1), flux.ravel(), reach


def _step(
    program: Program, rows: Floats, cells: Sequence[tuple[Ints, Floats, Floats]], weights: Floats
) -> list[Floats]:
    """Each number's step, from -1 to 1. A cell is its rows, the effects on them, and the costs."""
    highs, count, unit = new_highs(), len(rows), program.units[-1]
    nothing = np.zeros(0)
    highs.addRows(
        count, np.full(count, -np.inf), -rows / program.sizes, 0, nothing, nothing, nothing
    )

    def add(touched: Ints, values: Floats, costs: Floats, low: float, high: float) -> None:
        column, row = np.nonzero(values.T)
        entries, ones = values[row, column] / program.sizes[touched[row]], np.ones(len(costs))
        starts = np.searchsorted(column, np.arange(len(costs)))
        highs.addCols(
            len(costs),
            costs / unit,
            low * ones,
            high * ones,
            len(row),
            starts,
            touched[row],
            entries,
        )

    for touched, effects, costs in cells:
        add(touched, np.hstack([effects, -effects]), np.tile(costs, 2), 0.0, 1.0)
    objective = np.append(np.zeros(len(program.units) - 1), unit)
    add(np.arange(count), program.links * program.units, objective, -np.inf, np.inf)
    soft = np.flatnonzero(weights)
    ones, slack_costs = np.ones(len(soft)), (weights * program.sizes)[soft] / unit
    highs.addCols(
        len(soft),
        slack_costs,
        0 * ones,
        np.inf * ones,
        len(soft),
        np.arange(len(soft)),
        soft,
        -ones,
    )
    highs.run()
    ends = np.cumsum([2 * len(costs) for _, _, costs in cells])
    values = np.split(np.array(highs.getSolution().col_value), ends)[:-1]
    return [np.subtract(*both.reshape(2, -1)) for both in values]
