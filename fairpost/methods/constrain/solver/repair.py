"""Move a policy's cut-offs until the lottery's actual outcome meets the requirements.

The optimum sits on its limits, so the draws would break them about half the time. Each threshold
and each chance is a dial with a ladder of nearby settings, and the search that finds lottery-free
policies finds the settings that change the fewest decisions. The objective plays no part: choosing
draws for their accuracy would be overfitting.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.cells import Cutoffs, drawable
from fairpost.methods.constrain.solver.descent import Descent, touched_by
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.search import search
from fairpost.methods.constrain.solver.strata import Ladder, Strata
from fairpost.tables.arrays import Floats, Ints, Mask

ROUNDS = 12
NODES = 600  # divided by the number of dials
MANY_CELLS = 30
STUBBORN, TRIALS = 300, 400  # at most so many cells are shaken, each with so many moves a round
_PENALTY = 20.0
REACH = 3.0  # a threshold moves past at most this many times the root of its cell's rows


@frozen
class AllowedCutoffs:
    """Where one cell's cut-offs may go: dense near where they are, sparse further off."""

    rungs: Ints  # ascending
    chances: Floats  # ascending from 0


@frozen
class CutoffDraws:
    """One cell's rows within reach of its settings, with ranks and draws rounded down to those."""

    strata: Ints  # [k]
    sure: Floats  # [k] the share that is positive at every setting
    column: Ints  # [n] position in `strata`
    rank: Ints  # [n]
    draw: Floats  # [n]
    share: Floats  # [n] of the stratum's mass

    def positive(self, cutoffs: Cutoffs) -> Floats:
        """[k] the share of each stratum that the lottery decides positive."""
        won = self.draw < cutoffs.chance(self.rank)
        return self.sure + np.bincount(self.column, self.share * won, len(self.strata))

    def expected(self, cutoffs: Cutoffs) -> Floats:
        chances = self.share * cutoffs.chance(self.rank)
        return self.sure + np.bincount(self.column, chances, len(self.strata))


def allowed_cutoffs(
    policy: list[Cutoffs], rows_before: list[Floats], density: float
) -> list[AllowedCutoffs]:
    """Where each cell's cut-offs may go: `density` settings for each e-fold of distance.

    `rows_before[cell][rung]` is the number of rows that the rung decides positive.
    """
    result = []
    split = np.array([0.25, 0.5, 0.75] if len(policy) > MANY_CELLS else [])  # for `_shaken`
    for cutoffs, before in zip(policy, rows_before, strict=True):
        at = before[cutoffs.rungs]
        steps = _steps(REACH * np.sqrt(before[-1]), density)
        rungs = np.searchsorted(before, at[:, None] + steps).clip(max=len(before) - 1)
        chances = [
            drawable(chance + _steps(4 * rows, density) / (4 * rows))
            for chance, rows in zip(cutoffs.chances, np.maximum(np.diff(at), 1), strict=False)
        ]
        result.append(
            AllowedCutoffs(
                np.unique(np.append(rungs, cutoffs.rungs)),
                np.unique(np.concatenate([cutoffs.chances, [1.0], *(chances or [split])])),
            )
        )
    return result


def _steps(reach: float, density: float) -> Floats:
    """Distances from -reach to reach: one apart near 0, then growing geometrically."""
    count = np.ceil(density * np.arcsinh(reach / density))
    return density * np.sinh(np.arange(-count, count + 1) / density)


def repair_cutoffs(
    program: Program,
    strata: Strata,
    policy: list[Cutoffs],
    allowed: list[AllowedCutoffs],
    draws: list[CutoffDraws],
) -> tuple[list[Cutoffs], Floats]:
    """The policy as moved, and the share that its decisions give. It may still break a row."""
    if len(policy) > MANY_CELLS:
        policy = _mend_cells(program, strata, policy, allowed, draws)
    # Past this, one node of the search costs more than the whole fit.
    rounds = ROUNDS if len(policy) <= NODES else 0
    for attempt in range(rounds + 1):
        share = np.zeros(len(strata))
        for cutoffs, rows in zip(policy, draws, strict=True):
            share[rows.strata] = rows.positive(cutoffs)
        if attempt == rounds or not program.broken(program.evaluate(share)[0]).size:
            break
        # Two dials of one cell can both reach a row, so the sum of their effects is checked again.
        dials = [list(_dials(*cell, strata)) for cell in zip(policy, allowed, draws, strict=True)]
        ladders = [ladder for cell in dials for _, ladder in cell]
        moved = replace(program, offsets=program.offsets + program.gains @ share)
        found = search(moved, ladders, max(NODES // len(ladders), 1))
        if found.rungs is None:
            break
        chosen = iter(found.rungs)
        policy = [_turned([values[next(chosen)] for values, _ in cell]) for cell in dials]
    return list(map(_tidied, policy, draws)), share


def _mend_cells(
    program: Program,
    strata: Strata,
    policy: list[Cutoffs],
    allowed: list[AllowedCutoffs],
    draws: list[CutoffDraws],
) -> list[Cutoffs]:
    """Moves only the cells that break a row, with the helper variables where the plan has them.

    Among many cells the ends of a gap have no cause to move, and each cell can then mend itself.
    """
    policy, (planned, share) = list(policy), np.zeros((2, len(strata)))
    cell = np.zeros(len(strata), np.intp)
    for index, (cutoffs, own) in enumerate(zip(policy, draws, strict=True)):
        planned[own.strata], share[own.strata] = own.expected(cutoffs), own.positive(cutoffs)
        cell[own.strata] = index
    offsets = program.offsets + program.links @ program.roomy_helpers(planned)
    # To break a row by one decision costs more than to change a good many.
    weights = _PENALTY / np.maximum(program.gains.largest(1 / strata.rows), 1e-30)
    weights[program.pieces_of[-1]] = 0
    worth_trying, random = len(policy), np.random.default_rng(0)
    for attempt in range(2 * ROUNDS):
        rows = offsets + program.gains @ share
        broken = np.setdiff1d(program.broken(rows), program.pieces_of[-1])
        moving = np.unique(cell[program.gains.column[np.isin(program.gains.row, broken)]]).tolist()
        if not 0 < len(moving) <= worth_trying:
            break
        # Many cells that stay broken have too few rows to meet the limits.
        worth_trying = max(STUBBORN, len(moving) * 2 // 3)
        dials = [list(_dials(policy[c], allowed[c], draws[c], strata)) for c in moving]
        ladders = [ladder for own in dials for _, ladder in own]
        start = np.array([ladder.costs.argmin() for ladder in ladders])
        chosen = iter(Descent(program, ladders).mend(start, rows, weights))
        for index, turned in zip(moving, dials, strict=True):
            own = draws[index]
            policy[index] = _turned([values[next(chosen)] for values, _ in turned])
            if attempt >= ROUNDS // 2 and len(moving) <= STUBBORN:
                touched, gains = touched_by(program, own.strata)
                fixed = rows[touched] - gains @ share[own.strata]
                excess = partial(_excess, fixed, gains, weights[touched])
                policy[index] = _shaken(policy[index], allowed[index], own, excess, random)
            share[own.strata] = own.positive(policy[index])
        weights[broken] *= 2
    return policy


def _excess(fixed: Floats, gains: Floats, weights: Floats, shares: Floats) -> Floats:
    """[trials]: by how much a cell's shares [trials, k] break the rows that it touches."""
    return (fixed + shares @ gains.T).clip(0) @ weights


def _shaken(
    cutoffs: Cutoffs,
    allowed: AllowedCutoffs,
    draws: CutoffDraws,
    excess: Callable[[Floats], Floats],
    random: np.random.Generator,
) -> Cutoffs:
    """The best of many moves of all a cell's dials at once, where no single dial mends it.

    One threshold is first split in two, so that the trials can draw lots between them.
    """
    rungs, chances = cutoffs.rungs, cutoffs.chances[:-1]
    if not len(chances):
        rungs, chances = rungs.repeat(2), np.array([0.5])
    reach = np.append(0, np.geomspace(0.02, 1, TRIALS))[:, None]  # the first trial moves nothing

    def moved(values: Any, own: Any) -> Any:
        steps = reach * random.normal(size=(len(reach), len(own))) * len(values) / len(own) / 4
        places = np.searchsorted(values, own) + steps.round().astype(np.intp)
        return np.sort(values.take(places, mode="clip"))

    rungs, chances = moved(allowed.rungs, rungs), moved(allowed.chances, chances)[:, ::-1]
    trials = [Cutoffs(*pair) for pair in zip(rungs, np.pad(chances, [(0, 0), (0, 1)]), strict=True)]
    return trials[int(excess(np.array(list(map(draws.positive, trials)))).argmin())]


def _tidied(cutoffs: Cutoffs, draws: CutoffDraws) -> Cutoffs:
    """Drops a last band that nobody won, and makes sure a first band that everybody won."""
    if len(cutoffs.rungs) == 1:
        return cutoffs
    for band, sure in ((-2, 0.0), (0, 1.0)):
        chances = cutoffs.chances.copy()
        chances[band] = sure
        plainer = Cutoffs(cutoffs.rungs, chances)
        if np.array_equal(draws.positive(plainer), draws.positive(cutoffs)):
            cutoffs = plainer
    return cutoffs


def _turned(values: list[float]) -> Cutoffs:
    """The dials come as rung, chance, rung, ..., rung."""
    return Cutoffs(np.array(values[::2], dtype=np.intp), np.array([*values[1::2], 0.0]))


def _dials(
    cutoffs: Cutoffs, allowed: AllowedCutoffs, draws: CutoffDraws, strata: Strata
) -> Iterator[tuple[Floats, Ladder]]:
    rungs, chances = cutoffs.rungs.astype(float), cutoffs.chances
    for index, (above, below) in enumerate(zip([1.0, *chances], chances, strict=False)):
        reached = (below <= draws.draw) & (draws.draw < above)
        values = _between_neighbours(allowed.rungs.astype(float), rungs, rungs[index])
        yield _dial(values, rungs[index], draws.rank, reached, draws, strata)
        if index + 1 < len(rungs):
            reached = (rungs[index] <= draws.rank) & (draws.rank < rungs[index + 1])
            values = _between_neighbours(allowed.chances, chances[:-1], below)
            yield _dial(values, below, draws.draw, reached, draws, strata)


def _between_neighbours(values: Floats, dials: Floats, own: float) -> Floats:
    """The values nearer to `own` than to any other dial, so that no two dials can cross."""
    if np.count_nonzero(dials == own) > 1:
        return np.array([own])
    others = np.abs(values[:, None] - dials[dials != own]).min(axis=1, initial=np.inf)
    return values[np.abs(values - own) < others]


def _dial(
    values: Floats,
    own: float,
    position: Floats | Ints,
    reached: Mask,
    draws: CutoffDraws,
    strata: Strata,
) -> tuple[Floats, Ladder]:
    """A reached row is positive when its position is below the dial's value."""
    width = len(draws.strata)
    first = np.searchsorted(values, position[reached], side="right")
    flat = first * width + draws.column[reached]
    shares = np.bincount(flat, draws.share[reached], (len(values) + 1) * width)
    shares = shares.reshape(-1, width).cumsum(axis=0)[:-1]
    here = int(np.searchsorted(values, own))
    shares = shares - shares[here]
    changed = shares @ strata.rows[draws.strata]
    # Of the settings that decide alike, keep the one nearest to where the dial is.
    keep = np.insert(np.diff(changed) > 0, here, True)
    return values[keep], Ladder(draws.strata, shares[keep], np.abs(changed[keep]))
