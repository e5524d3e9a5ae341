"""Rules that give the actions in order as one score rises.

A rule is its cut-offs [decisions - 1], ascending: a row's action is the number of them that its
score exceeds. Let G[d](c) be what the scores up to c would earn under action d. A rule earns a
constant plus the sum of G[j](c[j]) - G[j + 1](c[j]), which one pass for each cut-off maximizes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fairpost.methods.constrain.solver.bins import between
from fairpost.methods.constrain.solver.columns.pool import CellRows, Rule
from fairpost.tables.arrays import Floats, Ints

_FEW_STRATA = 12


class BandShape:
    noise = 0.0

    def __init__(self, scores: Floats, decisions: int) -> None:
        """`scores` is [n, 1]."""
        self.score, self._decisions = scores[:, 0], decisions
        self.levels, self.rank = np.unique(self.score, return_inverse=True)

    def cutting(self, ranks: Iterable[int]) -> Rule:
        """The rule whose cut-offs each lie just under one of the ranks."""
        cuts = [
            between(*self.levels[rank - 1 : rank + 1])
            if 0 < rank < len(self.levels)
            else np.inf * (1 if rank else -1)
            for rank in ranks
        ]
        return np.maximum.accumulate(cuts)

    def always(self, decision: int) -> Rule:
        return np.where(np.arange(self._decisions - 1) < decision, -np.inf, np.inf)

    def decide(self, rule: Rule) -> Ints:
        ends = np.searchsorted(self.levels, np.sort(rule), side="right")
        widths = np.diff(ends, prepend=0, append=len(self.levels))
        return np.arange(self._decisions).repeat(widths).take(self.rank)

    def pricer(self, rows: CellRows) -> Callable[[Floats], list[tuple[Rule, Ints]]]:
        def below(gain: Floats) -> Floats:
            """[levels + 1] what the rows under each rank earn, at a gain [k] for each stratum."""
            size = len(self.levels) + 1
            return np.bincount(self.rank + 1, gain[rows.column] * rows.part, size).cumsum()

        # That is linear in the gain, so few strata need only be summed once.
        table = None
        if len(rows.strata) <= _FEW_STRATA:
            table = np.array([below(one) for one in np.eye(len(rows.strata))])

        def price(worth: Floats) -> list[tuple[Rule, Ints]]:
            earned: list[Floats] = [np.zeros(len(self.levels) + 1)]
            for gain in -np.diff(worth, axis=1).T:
                own = below(gain) if table is None else gain @ table
                earned.append(own + np.maximum.accumulate(earned[-1]))
            ranks = [len(self.levels)]
            for best in earned[:0:-1]:
                ranks.append(int(best[: ranks[-1] + 1].argmax()))
            rule = self.cutting(ranks[:0:-1])
            return [(rule, self.decide(rule))]

        return price

    def matching(self, rates: Floats, mass: Floats, like: Rule | None = None) -> Rule:
        under = np.bincount(self.rank + 1, mass).cumsum() / mass.sum()
        return self.cutting(int(np.abs(under - x).argmin()) for x in rates.cumsum()[:-1])

    def dials(self, rule: Rule) -> "_Cutoffs":
        return _Cutoffs(self, rule.copy())


@dataclass
class _Cutoffs:
    shape: BandShape
    rule: Rule

    def __len__(self) -> int:
        return len(self.rule)

    def read(self, dial: int) -> tuple[float, Floats, Ints, Ints]:
        decided = self.shape.decide(self.rule)
        reached = (decided == dial) | (decided == dial + 1)
        position = np.where(reached, self.shape.score, np.inf)
        lower = np.full(len(position), dial)
        return float(self.rule[dial]), position, lower + 1, lower

    def turn(self, dial: int, value: float) -> None:
        cuts = [-np.inf, *self.rule, np.inf]
        self.rule[dial] = min(max(value, cuts[dial]), cuts[dial + 2])
