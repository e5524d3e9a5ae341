"""How far to go: the model as it is, a line, a curve, the columns' effects, or trees as well."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairpost.methods.calibrate.solver.curve import IDENTITY, CurveFitter, Polyline
from fairpost.methods.calibrate.solver.effects import fit_effects
from fairpost.methods.calibrate.solver.rows import Binned, Rows, Tables, probabilities
from fairpost.methods.calibrate.solver.trees import boost
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.features import MIN_ROWS

_STIFFNESS = (30.0, 3.0, 0.3)
# The held-out gain, in standard errors, for which the model is changed at all, and for which one
# fit is given up for a more flexible one.
_TO_CHANGE, _TO_REFINE = 1.5, 0.3

Curves = Sequence[Polyline]  # for each outcome
Columns = Sequence[Sequence[Binned]]  # for each outcome: its score, then the columns


@dataclass(frozen=True)
class Calibrated:
    """The mean of the fits on all the splits."""

    shape: str  # "unchanged", "line" or "curve"
    curves: Curves
    held: Floats  # [outcomes, held]: probabilities from fits that did not see the row
    tables: Sequence[Tables] = ()  # for each outcome, if the columns are used
    rounds: int = 0  # of trees


def calibrate(rows: Rows, columns: Columns, threads: int = 1) -> tuple[Calibrated, Calibrated]:
    """The plainest reading of the score, and the choice. Without `columns` there are no tables."""
    shapes = _shapes(rows)
    curved = [_averaged(rows, name, by_split) for name, by_split in shapes]
    plain, place = curved[0], 0
    for rival in range(1, len(curved)):
        if _beats(rows, curved[rival], curved[place], _TO_REFINE):
            place = rival
    chosen = curved[place]
    if columns:
        starts = [_log_odds(curves, rows.score) for curves in shapes[place][1]]
        chosen = _with_columns(rows, columns, chosen, starts, threads)
    if rows.is_log_odds and not _beats(rows, chosen, plain, _TO_CHANGE):
        chosen = plain
    return plain, chosen


def _shapes(rows: Rows) -> list[tuple[str, Sequence[Curves]]]:
    """From the plainest to the most flexible, each with its curves on every split."""
    fitters = [
        CurveFitter(x, hit, rows.weight, rows.is_log_odds)
        for x, hit in zip(rows.score, rows.hit, strict=True)
    ]
    fits = [[fitter.fit(fitted, _STIFFNESS) for fitter in fitters] for fitted, _ in rows.splits]
    shapes: list[tuple[str, Sequence[Curves]]] = [
        (name, [[outcome[place] for outcome in split] for split in fits])
        for place, name in enumerate(["line", *["curve"] * len(_STIFFNESS)])
    ]
    if rows.is_log_odds:
        shapes.insert(0, ("unchanged", [[IDENTITY] * len(fitters)] * len(fits)))
    return shapes


def _log_odds(curves: Curves, score: Floats) -> Floats:
    return np.stack([curve(x) for curve, x in zip(curves, score, strict=True)])


def _averaged(rows: Rows, shape: str, by_split: Sequence[Curves]) -> Calibrated:
    held = [
        probabilities(_log_odds(curves, rows.score[:, part]))
        for curves, (_, part) in zip(by_split, rows.splits, strict=True)
    ]
    means = [
        Polyline(same[0].knots, np.mean([curve.heights for curve in same], axis=0))
        for same in zip(*by_split, strict=True)
    ]
    return Calibrated(shape, means, np.concatenate(held, axis=1))


def _with_columns(
    rows: Rows, columns: Columns, chosen: Calibrated, starts: Sequence[Floats], threads: int
) -> Calibrated:
    """`starts` has the chosen curves' log odds [outcomes, rows] on each split."""
    shifted, effects = _with_effects(rows, columns, starts)
    held = [z[:, part] for z, (_, part) in zip(shifted, rows.splits, strict=True)]
    rival = replace(chosen, held=probabilities(np.concatenate(held, axis=1)), tables=effects)
    if _beats(rows, rival, chosen, 0):
        best, starts = rival, shifted
    else:
        best = replace(chosen, tables=[{} for _ in columns])
    if trees := boost(rows, columns, starts, threads):
        tables = [_added(*pair) for pair in zip(best.tables, trees.tables, strict=True)]
        rival = replace(best, held=trees.held, tables=tables, rounds=trees.rounds)
        if _beats(rows, rival, best, _TO_REFINE):
            best = rival
    if not _beats(rows, best, chosen, _TO_REFINE):
        return chosen
    fitted = np.unique(np.concatenate([fitted for fitted, _ in rows.splits]))
    tables = [_filled(*pair, fitted) for pair in zip(best.tables, columns, strict=True)]
    return replace(best, tables=tables)


def _with_effects(
    rows: Rows, columns: Columns, starts: Sequence[Floats]
) -> tuple[list[Floats], list[Tables]]:
    """Each split's log odds with its effects, and each outcome's mean effects."""
    shifted = [start.copy() for start in starts]
    means: list[Tables] = [{(p,): np.zeros(c.size) for p, c in enumerate(own)} for own in columns]
    for log_odds, (fitted, _) in zip(shifted, rows.splits, strict=True):
        for z, own, hit, mean in zip(log_odds, columns, rows.hit, means, strict=True):
            for place, effect in enumerate(fit_effects(own, hit, rows.weight, z, fitted)):
                z += effect.take(own[place].codes)
                mean[place,] += effect / len(shifted)
    return shifted, means


def _added(effects: Tables, trees: Tables) -> Tables:
    tables = trees | effects
    for places in effects.keys() & trees.keys():
        more = trees[places].take(np.arange(len(effects[places])), mode="clip")
        tables[places] = effects[places] + more
    return dict(sorted(tables.items()))


def _filled(tables: Tables, columns: Sequence[Binned], fitted: Ints) -> Tables:
    """A code with under ten rows, such as that of unseen values, gets the mean of the others."""
    counts = [np.bincount(column.codes[fitted], minlength=column.size) for column in columns]
    filled = {places: table.copy() for places, table in tables.items()}
    for places, table in filled.items():
        for axis, place in enumerate(places):
            along = np.moveaxis(table, axis, 0)
            rows = np.add.reduceat(counts[place], np.arange(len(along)))
            few = rows < MIN_ROWS
            along[few] = np.average(along[~few], axis=0, weights=rows[~few]) if (~few).any() else 0
    return filled


def _beats(rows: Rows, rival: Calibrated, holder: Calibrated, errors: float) -> bool:
    gain, error = rows.held_mean(rows.held_loss(holder.held) - rows.held_loss(rival.held))
    return gain > errors * error + 1e-12
