"""How far to go: the model as it is, a line, a curve, the columns' effects, or trees as well."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.calibrate.solver.curve import IDENTITY, CurveFitter, Polyline
from fairpost.methods.calibrate.solver.effects import fit_effects
from fairpost.methods.calibrate.solver.rows import Binned, OutcomeRows, Tables, probabilities
from fairpost.methods.calibrate.solver.trees import boost
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.features import MIN_ROWS

_STIFFNESS = (30.0, 3.0, 0.3)
_TREE_SHARES = (0.5, 0.75, 1.0)  # of the log odds, the rest being the effects'
_TO_CHANGE = 5.0  # the held-out log likelihood ratio for which the model is changed at all
_TO_REFINE = 0.3  # the held-out gain, in standard errors, for which a more flexible fit is taken

Curves = Sequence[Polyline]  # for each outcome
OutcomeColumns = Sequence[Sequence[Binned]]  # for each outcome: its score, then the columns


@frozen
class Calibrated:
    """The mean of the fits on all the splits."""

    shape: str  # "unchanged", "line" or "curve"
    curves: Curves
    held: Floats  # [outcomes, held]: probabilities from fits that did not see the row
    tables: Sequence[Tables] = ()  # for each outcome, if the columns are used
    rounds: int = 0  # of trees


def calibrate(
    rows: OutcomeRows, columns: OutcomeColumns, threads: int = 1
) -> tuple[Calibrated, Calibrated]:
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
    if rows.is_log_odds and _evidence(rows, chosen, plain) < _TO_CHANGE:
        chosen = plain
    return plain, chosen


def _shapes(rows: OutcomeRows) -> list[tuple[str, Sequence[Curves]]]:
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


def _averaged(rows: OutcomeRows, shape: str, by_split: Sequence[Curves]) -> Calibrated:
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
    rows: OutcomeRows,
    columns: OutcomeColumns,
    chosen: Calibrated,
    starts: Sequence[Floats],
    threads: int,
) -> Calibrated:
    """`starts` has the chosen curves' log odds [outcomes, rows] on each split."""
    smooth, effects = _effects(rows, columns, starts)
    best = replace(chosen, held=probabilities(smooth), tables=effects)
    # Trees do not start from the effects, which are what leads a tree to an interaction.
    if trees := boost(rows, columns, starts, threads):
        for share in _TREE_SHARES:
            rival = replace(
                chosen,
                held=probabilities(share * trees.held + (1 - share) * smooth),
                tables=[_blend(*pair, share) for pair in zip(effects, trees.tables, strict=True)],
                rounds=trees.rounds,
            )
            if _beats(rows, rival, best, _TO_REFINE):
                best = rival
    if not _beats(rows, best, chosen, _TO_REFINE):
        return chosen
    fitted = np.unique(np.concatenate([fitted for fitted, _ in rows.splits]))
    tables = [_filled(*pair, fitted) for pair in zip(best.tables, columns, strict=True)]
    return replace(best, tables=tables)


def _effects(
    rows: OutcomeRows, columns: OutcomeColumns, starts: Sequence[Floats]
) -> tuple[Floats, list[Tables]]:
    """The log odds [outcomes, held] with the effects, and each outcome's mean effects."""
    means: list[Tables] = [{(p,): np.zeros(c.size) for p, c in enumerate(own)} for own in columns]
    parts = []
    for start, (fitted, held) in zip(starts, rows.splits, strict=True):
        parts.append(start[:, held])
        for k, own in enumerate(columns):
            effects = fit_effects(own, rows.hit[k], rows.weight, start[k], fitted)
            for place, effect in enumerate(effects):
                parts[-1][k] += effect.take(own[place].codes[held])
                means[k][place,] += effect / len(starts)
    return np.concatenate(parts, axis=1), means


def _blend(effects: Tables, trees: Tables, share: float) -> Tables:
    """`share` is the trees'. Their tables can be shorter, as they pool a column's rarer values."""
    tables = {places: share * table for places, table in trees.items()}
    for places, effect in effects.items():
        more = tables.get(places, np.zeros(1)).take(np.arange(len(effect)), mode="clip")
        tables[places] = (1 - share) * effect + more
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


def _evidence(rows: OutcomeRows, rival: Calibrated, holder: Calibrated) -> float:
    """The log likelihood ratio, less what weights and repeated keys make it overstate.

    If the holder is right, the ratio for a rival that did not see the rows averages 1, so its
    logarithm seldom passes a few. Unlike a standard error, it loses no power to rare large gains.
    """
    gains, weight = rows.held_loss(holder.held) - rows.held_loss(rival.held), rows.weight[rows.held]
    gain, error = rows.held_mean(gains)
    return gain * np.average((gains - gain) ** 2, weights=weight) / error**2 if error else 0.0


def _beats(rows: OutcomeRows, rival: Calibrated, holder: Calibrated, errors: float) -> bool:
    gain, error = rows.held_mean(rows.held_loss(holder.held) - rows.held_loss(rival.held))
    return gain > errors * error + 1e-12
