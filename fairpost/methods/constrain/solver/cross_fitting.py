"""Corrections that are judged on rows which they were not trained on, so that margins can hold.

A correction is trained once for each fold, without that fold. The policy gets the mean of these,
and its rungs are counted by deciding each row with the one that never saw it. Weaker and stronger
copies are rungs too, so features that only fit noise are shrunk away.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairpost.methods.constrain.solver.iterates import (
    MAX_SHARES,
    Iterates,
    TrainingRows,
    ladder_of,
)
from fairpost.methods.constrain.solver.lagrangian import GAMES
from fairpost.methods.constrain.solver.strata import FOLDS, Ladder
from fairpost.tables.arrays import Floats, Ints, Mask

MULTIPLES = np.array([0.15, 0.3, 0.5, 0.7, 0.85, 1.0, 1.15, 1.35, 1.7])
REACH = 0.8  # of the cuts on each side of a correction's own, in spreads of the score
CUTS = (41, 401)  # fewer where the strata are many
BLUR = 0.3  # of the cuts' range is smoothed over, at one row; less by the fifth root of the rows


def cross_fitted(
    sample: TrainingRows,
    fold: Ints,
    plain: Iterates,
    play: Callable[[TrainingRows], Floats],
    size: int,
) -> tuple[Iterates, Ladder]:
    """The rungs, beginning with `plain`. `play` gives the games' iterates on some of the rows."""
    played = np.array(
        [play(replace(sample, mass=_without(sample, fold == f))) for f in range(FOLDS)]
    )
    # The games circle their limits, so each is taken at the mean of its second half.
    games = played.reshape(FOLDS, -1, len(GAMES), played.shape[-1])
    models = games[:, games.shape[1] // 2 :].mean(axis=1)  # [folds, games, inputs + 1]
    weights = np.concatenate([multiple * models[..., :-1] for multiple in MULTIPLES], axis=1)
    held_out = np.empty((weights.shape[1], len(fold)))
    for each, own in enumerate(weights):
        held = np.flatnonzero(fold == each)
        inputs = sample.inputs[:, held if sample.whole is None else sample.whole[held]]
        rows = replace(sample, inputs=inputs, whole=None)
        held_out[:, held] = sample.score[held] + rows.shifts(own)

    # Each copy's cuts lie around the one that selects as many rows as its game does.
    mean = models.mean(axis=0)
    negative = (sample.score + sample.shifts(mean[:, :-1]) <= mean[:, -1:]).mean(axis=1)
    centres = list(map(np.quantile, held_out, np.tile(negative, len(MULTIPLES))))
    count = int(np.clip(MAX_SHARES // (size * len(held_out)), *CUTS))
    copies = np.column_stack([weights.mean(axis=0), centres])
    found = Iterates.around(sample, copies, np.linspace(-REACH, REACH, count))
    cuts = found.cut.reshape(len(held_out), count)
    blocks = [plain.positive(sample, size)]
    blocks += [sample.positive(*pair, size) for pair in zip(held_out, cuts, strict=True)]
    blur = BLUR * len(fold) ** -0.2
    smooth = ladder_of(np.vstack([_blurred(block, blur) for block in blocks]))
    return Iterates.joined([plain, found]), replace(ladder_of(np.vstack(blocks)), smooth=smooth)


def _without(sample: TrainingRows, held: Mask) -> Floats:
    """[rows] masses. A stratum that is wholly held stays in, so that its rates are defined."""
    mass = sample.mass * ~held
    return np.where(np.bincount(sample.stratum, mass)[sample.stratum] > 0, mass, sample.mass)


def _blurred(block: Floats, width: float) -> Floats:
    """[cuts, strata] smoothed along the cuts by a normal kernel, with both ends kept."""
    deviation = width * len(block)
    reach = int(3 * deviation)
    if not reach:
        return block
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    padded = np.pad(block, [(reach, reach), (0, 0)], mode="reflect", reflect_type="odd")
    return np.apply_along_axis(np.convolve, 0, padded, kernel / kernel.sum(), "valid")
