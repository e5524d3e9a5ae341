"""The sampling error of a program's rows, from each data row's influence on them.

A program's row is a weighted sum of statistics, so a data row's influence on it is that sum of its
influences on them (the delta method). Statistics that share data rows, such as one group's rate and
everyone's, are thereby correlated as they should be.
"""

from collections.abc import Sequence

import numpy as np

from fairpost.methods.constrain.solver.strata import Statistic, Strata
from fairpost.methods.constrain.solver.terms import Affine
from fairpost.methods.constrain.solver.unevenness import Unevenness
from fairpost.methods.sampling_error import SamplingError
from fairpost.tables.arrays import Floats, Ints


class Influence:
    """Of some pieces, none of them constant. A pair is a piece with a stratum that it reads."""

    def __init__(self, pieces: Sequence[Affine], strata: Strata, unevenness: Unevenness) -> None:
        self._strata, self._unevenness, self._pieces = strata, unevenness, len(pieces)
        uses = [(at, *use) for at, piece in enumerate(pieces) for use in piece.statistics()]
        statistics: list[Statistic] = [statistic for _, statistic, _ in uses]
        divisors = {statistic: statistic.divisor(strata) for statistic in set(statistics)}
        self._use_piece = np.array([at for at, _, _ in uses])
        self._is_total = np.array([statistic.denominator is None for statistic in statistics])
        self._use = np.repeat(np.arange(len(uses)), [len(s.strata) for s in statistics])
        self._read = np.concatenate([statistic.strata for statistic in statistics])
        scale = np.array([weight / divisors[statistic] for _, statistic, weight in uses])
        self._numerator = np.hstack([s.numerator for s in statistics]) * scale[self._use]
        self._denominator = np.concatenate(
            [
                np.zeros(len(s.strata)) if s.denominator is None else s.denominator / divisors[s]
                for s in statistics
            ]
        )
        pairs, self._pair = np.unique(
            self._use_piece[self._use] * len(strata) + self._read, return_inverse=True
        )
        self.piece, self.stratum = np.divmod(pairs, len(strata))  # [pairs]
        self._starts = np.searchsorted(self.piece, np.arange(len(pieces)))

    def of_mass(self, share: Floats) -> tuple[Floats, Floats]:
        """What a unit of mass adds: [decisions, pairs], and [pieces] in a stratum that is not read.

        Only a total feels those, since in a file of the same size they crowd its own rows out.
        """
        strata = self._strata
        masses = strata.chances(share) * strata.mass
        values = np.bincount(self._use, (self._numerator * masses[:, self._read]).sum(axis=0))
        own = self._numerator - values[self._use] * self._denominator
        elsewhere = -np.bincount(self._use_piece, values * self._is_total) / strata.mass.sum()
        within = np.array([np.bincount(self._pair, each) for each in own])
        return within + elsewhere[self.piece], elsewhere

    def error(self, share: Floats) -> SamplingError:
        strata, (within, elsewhere) = self._strata, self.of_mass(share)
        size = strata.mass / strata.rows
        squares, cubes = self._unevenness.powers(strata, share)
        repeats = self.repeats(share)

        def total(power: int, weights: Floats) -> Floats:
            each = (within**power - elsewhere[self.piece] ** power) * weights[:, self.stratum]
            return np.bincount(self.piece, each.sum(axis=0)) + elsewhere**power * weights.sum()

        worst = np.maximum.reduceat(within.max(axis=0) * size[self.stratum], self._starts)
        return SamplingError.of(
            total(2, squares) * repeats, total(3, cubes) * repeats**2, worst.clip(0) * repeats
        )

    def repeats(self, share: Floats) -> Floats:
        """[pieces] how many times the variance grows because people have several rows."""
        people = self._unevenness.people
        if people is None:
            return np.ones(self._pieces)
        within = np.split(self.of_mass(share)[0], self._starts[1:], axis=1)
        read: list[Ints] = np.split(self.stratum, self._starts[1:])
        return people.design_effects(self._strata, share, zip(read, within, strict=True))
