"""Why a regression errs more for one group than for another (Chi, Tian, Gordon and Zhao, 2021).

With p the share of a group's rows in a label bin and e their mean squared error there,

    mse_a - mse_b = sum (p_a - p_b) (e_a + e_b) / 2     the labels differ
                  + sum (e_a - e_b) (p_a + p_b) / 2     the errors differ at the same label

exactly. In a bin that only one of the two reaches, its error stands for both.
"""

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.groups import Grouping
from fairpost.metrics.labelled_tally import LABEL, LabelledTally
from fairpost.tables.arrays import Floats


@frozen
class ErrorProfile:
    """One group's rows by label bin. Arrays are [bins]; the means are 0 in an empty bin."""

    name: str
    share: Floats
    label: Floats
    error: Floats
    squared_error: Floats

    @property
    def mse(self) -> float:
        return float(self.share @ self.squared_error)


@frozen
class Split:
    worst: ErrorProfile
    best: ErrorProfile
    from_labels: float
    from_errors: float
    label_distance: float  # total variation
    discrepancy: float  # of the mean predictions given the label

    @property
    def gap(self) -> float:
        return self.worst.mse - self.best.mse


def profiles(tallied: LabelledTally, groups: Grouping, axis: str) -> list[ErrorProfile]:
    """The compared groups that have labelled rows, from the highest mse to the lowest."""
    tally = tallied.tally
    judged = tallied.has_error(axis)
    scope, bins = groups.scope, len(tally.axes[LABEL].levels)
    slots = scope.parts * bins + tally.codes(LABEL)[scope.entries]
    mass, *sums = (
        np.bincount(
            slots, (values * judged)[scope.entries] * scope.weights, len(scope) * bins
        ).reshape(-1, bins)[:, :-1]
        for values in (
            tally.mass,
            *(tally.sums[name] for name in ("label", f"signed{axis}", f"squared{axis}")),
        )
    )
    label, error, squared = (values / np.where(mass > 0, mass, 1) for values in sums)
    label = label + tallied.label_centre * (mass > 0)
    found = [
        ErrorProfile(groups.scope.names[g], mass[g] / mass[g].sum(), label[g], error[g], squared[g])
        for g in np.flatnonzero(groups.compared & mass.any(axis=1)).tolist()
    ]
    return sorted(found, key=lambda profile: -profile.mse)


def split(worst: ErrorProfile, best: ErrorProfile) -> Split:
    shared = (worst.share > 0) & (best.share > 0)
    typical = (worst.squared_error + best.squared_error) / (1 + shared)
    extra = (worst.squared_error - best.squared_error) * shared
    apart = np.abs(worst.label + worst.error - best.label - best.error) * shared
    return Split(
        worst,
        best,
        from_labels=float((worst.share - best.share) @ typical),
        from_errors=float((worst.share + best.share) @ extra / 2),
        label_distance=float(np.abs(worst.share - best.share).sum() / 2),
        discrepancy=float(min(worst.share @ apart, best.share @ apart)),
    )
