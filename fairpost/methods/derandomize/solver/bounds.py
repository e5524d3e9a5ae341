"""Each rate of the stochastic classifier beside that of the decisions, with the bounds."""

from collections.abc import Sequence

import numpy as np

from fairpost.methods.derandomize.solver.lots import (
    BUCKET,
    BUCKETS,
    CHANCE,
    DOUBT,
    ROUNDING,
    SIGNED,
    KeyMasses,
    Lots,
)
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.chances import ChanceTally
from fairpost.metrics.groups import grouping
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Expression
from fairpost.metrics.terms import Rate
from fairpost.tables.arrays import Floats
from fairpost.tables.categories import Categories, group_by

# A count sketch's estimate of V has a relative deviation under sqrt(2 / buckets): allow five.
_SKETCH_MARGIN = 1 + 5 * (2 / BUCKETS) ** 0.5
_CHEBYSHEV = 1 / 0.05


class Comparison:
    """Every result has a row for each group of some columns, or with none just one row."""

    def __init__(self, tallied: LabelledTally, classes: int, masses: KeyMasses) -> None:
        self._tallied, tally = tallied, tallied.tally
        chances = tally.sums[CHANCE].T / np.where(tally.mass > 0, tally.mass, 1)
        if classes == 2:
            chances = np.vstack([1 - chances, chances]).clip(0)
        self.stochastic = ChanceTally(tallied, classes).under(chances)
        self._lots = Lots.concatenate(masses.lots).condensed() if masses.lots else None
        if lots := self._lots:
            axes, self._keys, self._deviation = lots.axes, lots.numbered_keys(), lots.deviation
        else:
            axes = masses.sketch.axes
            self._keys, self._deviation = axes[BUCKET], masses.sketch.sums[SIGNED]
        self._entries = tally.match_entries(axes)

    def values(self, expression: Expression, columns: Sequence[str]) -> Floats:
        """[groups, 3]: the stochastic value, the decided one, and how far that is off."""
        stochastic = _bind(expression, self.stochastic, columns).values()
        decided = _bind(expression, self._tallied, columns).values()
        return np.column_stack([stochastic, decided, decided - stochastic])

    def bounds(self, expression: Expression, outcome: int, columns: Sequence[str]) -> Floats | None:
        """[groups, 3]: the lower, threshold and lottery bounds of the rate of an outcome.

        Its denominator must depend on the groups and the label alone. None where it is no rate.
        """
        rate, tally = _bind(expression, self._tallied, columns).term, self._tallied.tally
        if not isinstance(rate, Rate):
            return None
        scope = rate.scope.where(rate.denominator > 0)
        lots = scope.take(self._entries)
        # The rows of one key within one group draw together.
        groups = Categories.numbered(lots.parts, len(scope))
        draw, examples = group_by([groups, self._keys[lots.entries]], len(lots.entries))
        group = lots.parts[examples]

        def by_draw(values: Floats) -> Floats:
            return np.bincount(draw, values[lots.entries, outcome] * lots.weights) * 1.0

        variance = np.bincount(group, by_draw(self._deviation) ** 2, len(scope)) * 1.0
        mass, doubt = scope.total(tally.mass), tally.sums[DOUBT]
        rounding = scope.total(tally.sums.get(ROUNDING, doubt)[:, outcome])
        with np.errstate(invalid="ignore", divide="ignore"):
            if self._lots:
                heaviest = np.zeros(len(scope))
                np.maximum.at(heaviest, group, by_draw(self._lots.doubt))
            else:
                # The largest mass is at least the average one.
                heaviest = scope.total(doubt[:, outcome]) / scope.total(tally.rows)
                variance *= _SKETCH_MARGIN
            lottery = np.minimum(np.sqrt(_CHEBYSHEV * variance) / mass, 1)
            return np.column_stack([heaviest / mass, rounding / mass, lottery])


def _bind(expression: Expression, tallied: LabelledTally, columns: Sequence[str]) -> Formula:
    return bind(expression, tallied, by=grouping(tallied, columns) if columns else None)
