"""Holding the rare cells at the threshold that is fitted on all the rows."""

from fairpost.methods.constrain.family import Fit
from fairpost.methods.constrain.thresholds import Thresholds
from fairpost.tables.features import MIN_ROWS

_COST = 0.01  # of the objective may be lost, beyond what the rare rows themselves can explain


def with_pooled_rule(fit: Fit) -> tuple[Fit, str | None]:
    """The fit to use and, if none may be, why. In `fit` the rare cells are one free cell."""
    family = fit.family
    if not (isinstance(family, Thresholds) and family.pooling.rare and family.pooling.named):
        return fit, None
    if not fit.chosen.feasible:
        return fit, None
    held = Fit.of(family.pinned(fit.chosen.share), fit.problem, lottery=fit.lottery)
    best, value = (fit.problem.value(each.chosen.share) for each in (fit, held))
    own_part = 2 * family.pooling.rows / fit.problem.strata.rows.sum()
    if held.chosen.feasible and not value - best > (_COST + own_part) * max(1, abs(best)):
        return held, None
    if family.pooling.rows >= MIN_ROWS:
        return fit, None
    if not held.chosen.feasible:
        return held, None
    return held, (
        "No policy was written. The requirements can be met only by bending everyone's decisions "
        f"to those of under {MIN_ROWS} rows."
    )
