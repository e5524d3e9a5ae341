"""Held-out rows: what a fit will do on new ones, and the constant of the adaptive tolerance.

The folds are parts of the sample, and each fit sees every row of the file but its fold's. A
small file is thus cross-validated five ways, and a large one holds out its whole sample once.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.prepend.solver.decision_list import RuleList
from fairpost.methods.prepend.solver.experts import ExpertMixture
from fairpost.methods.prepend.solver.groups import EVERYONE
from fairpost.methods.prepend.solver.losses import GroupLosses
from fairpost.tables.arrays import Floats, Ints

FOLDS = 5
CONSTANTS = (1.0, 0.75, 0.55, 0.4, 0.25)
CONVINCING = 3.0  # standard errors by which a laxer constant must win: folds share training rows

Predictor = RuleList | ExpertMixture


@frozen
class HeldOutLosses:
    """Results on the sample, each row judged by fits that never saw it."""

    loss: Floats  # [predictors, rows]
    before: Floats  # [rows] the loss of the starting candidate
    fold: Ints  # [rows]
    best: Ints  # [folds, groups] each group's best candidate without that fold


def hold_out(
    losses: GroupLosses, fold: Ints, fit: Callable[[GroupLosses], Sequence[Predictor]]
) -> HeldOutLosses | None:
    """Judge the predictors that `fit` returns. None if some fold leaves too little to fit on."""
    sampled = len(fold) / losses.by_group.rows[EVERYONE]
    fold = np.unique(fold % max(round(FOLDS * sampled), 1), return_inverse=True)[1]
    by_fold, best = [], []
    for number in range(fold.max() + 1):
        rest, out = losses.without(fold == number), losses.sample.take(fold == number)
        if not rest.large[EVERYONE]:
            return None
        by_fold.append([out.loss[rest.start], *(predictor.loss(out) for predictor in fit(rest))])
        best.append(rest.best)
        del rest, out  # together a copy of the sample, which the next fold makes anew
    loss = np.empty((len(by_fold[0]), len(fold)))
    loss[:, np.argsort(fold, kind="stable")] = np.hstack(by_fold)
    return HeldOutLosses(loss[1:], loss[0], fold, np.array(best))


def choose(loss: Floats, weight: Floats, design_effect: float = 1) -> int:
    """Of loss[constants, rows], the best among the strictest and those that clearly beat it."""
    gain = weight * (loss[0] - loss)
    total = gain.sum(axis=1)
    convincing = total > CONVINCING * np.sqrt(design_effect * (gain**2).sum(axis=1))
    return int(np.argmax(total * convincing))
