"""A tally that joins neighbouring score bins as it grows, so that many groups fit in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.bins import ScoreBins
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import SCORE_BIN
from fairpost.tables.arrays import Ints
from fairpost.tables.categories import Categories

MAX_ENTRIES = 500_000  # more than a batch has rows
FEWEST_BINS = 64


@frozen
class Coarsened:
    """It ends with the finest bins that keep all the rows within bounds, whatever their order."""

    tally: Tally
    starts: Ints  # [bins] the first of the original bins that each holds
    edge: int  # an original bin that stays a start: the first above the plain threshold

    def __len__(self) -> int:
        return len(self.tally)

    @classmethod
    def merge(cls, parts: Sequence[Coarsened]) -> Coarsened:
        starts, edge = min((part.starts for part in parts), key=len), parts[0].edge
        merged = cls(Tally.merge([part._joined(starts) for part in parts]), starts, edge)
        while len(merged) > MAX_ENTRIES and len(starts) >= 2 * FEWEST_BINS:
            starts = np.union1d(starts[::2], edge)
            merged = cls(Tally.merge([merged._joined(starts)]), starts, edge)
        return merged

    def bins(self, original: ScoreBins) -> ScoreBins:
        if len(self.starts) == len(original):
            return original
        edges = self.starts[1:] - 1
        return ScoreBins(original.below[edges], original.above[edges], original.least, exact=False)

    def _joined(self, starts: Ints) -> Tally:
        """The same entries, in bins that are as coarse or coarser."""
        place = np.searchsorted(starts, self.starts, side="right").astype(np.int32) - 1
        axis = Categories.numbered(place[self.tally.codes(SCORE_BIN)], len(starts))
        return replace(self.tally, axes={**self.tally.axes, SCORE_BIN: axis})
