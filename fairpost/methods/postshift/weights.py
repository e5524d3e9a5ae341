"""The elicited weights as a table and a picture."""

from collections.abc import Sequence

import numpy as np

from fairpost.policies.kinds.plug_in import PlugIn
from fairpost.reports.model import Bars, Cell, Section, Table

_BARS = 40
_NOTE = (
    "Weight: how much more a right decision on this class is worth than the average wrong one; "
    "only ratios matter. Counts most for: the decision that this class's probability supports. "
    "Lines below those of all rows add to them."
)


def weight_sections(rules: PlugIn, classes: Sequence[str]) -> list[Section]:
    """A mixture's weights are averaged by share."""
    shares = [member.share for member in rules.members]
    weights = np.average([member.weights for member in rules.members], axis=0, weights=shares)
    right = weights.diagonal(axis1=1, axis2=2)  # [basis functions, classes]
    advantage = right - (weights.sum(axis=2) - right) / (len(classes) - 1)
    names = rules.basis.names()
    rows: list[list[Cell]] = [
        [names[b], classes[i], float(advantage[b, i]), classes[weights[b, i].argmax()]]
        for b, i in np.argwhere(np.ptp(weights, axis=2) > 0)
    ]
    columns = ["basis function", "class", "weight", "counts most for"]
    if len(names) < len(classes):
        bars, series = classes, dict(zip(names, advantage[:, :_BARS].tolist(), strict=True))
    else:
        bars, series = names, dict(zip(classes, advantage.T[:, :_BARS].tolist(), strict=True))
    return [
        Bars("The weight of a right decision", "weight", bars[:_BARS], series),
        Table("weights", "Elicited weights", columns, rows, [_NOTE], labels=2),
    ]
