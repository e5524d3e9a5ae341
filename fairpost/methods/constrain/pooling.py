"""Which --using cells get rules of their own, and which are pooled for having too few rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from fairpost.metrics.tally import Tally
from fairpost.policies.rare import Rare, split_rare
from fairpost.policies.rules import cells_of
from fairpost.reports.cells import plural
from fairpost.tables.arrays import Ints
from fairpost.tables.features import MIN_ROWS


@dataclass(frozen=True)
class Pooling:
    named: Sequence[tuple[str, ...]]
    cell: Ints  # [strata]: a place among the named cells, or the one past them for the pooled
    rare: Rare | None
    rows: int  # in the rare cells together

    @classmethod
    def of(cls, strata: Tally, using: Sequence[str]) -> Pooling:
        cell, values = cells_of(strata, using)
        rows = np.bincount(cell, strata.rows * (strata.mass > 0))
        named, rare = split_rare(values, rows)
        place = np.where(named, np.cumsum(named) - 1, named.sum())
        return cls(list(compress(values, named)), place[cell], rare, int(rows[~named].sum()))

    def findings(self) -> list[str]:
        if self.rare is None:
            return []
        return [
            f"The pooled rule decides {plural(len(self.rare.sha256), 'cell')} with under "
            f"{MIN_ROWS} rows. Where a requirement compares so small a group, the others must "
            f"match it; --min-group-size {MIN_ROWS} leaves it out."
        ]
