"""How rows count unequally as evidence: by their weights, and by belonging to the same person.

Both depend on which rows of a stratum get each decision, which a share does not say. With two
decisions they are taken to be parted by the score; with more, at random.
"""

from collections.abc import Iterable

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.strata import Strata
from fairpost.metrics.buckets import variance
from fairpost.tables.arrays import Floats, Ints


@frozen
class RankedEntries:
    """A tally's entries, sorted by stratum and then from the highest score down."""

    stratum: Ints  # [entries]
    mass: Floats  # [entries]
    squares: Floats  # [entries] of the weights

    def chances(self, strata: Strata, share: Floats) -> Floats:
        """[decisions, entries]"""
        if strata.decisions > 2:
            return strata.chances(share)[:, self.stratum]
        whole = np.bincount(self.stratum, self.mass, len(strata))
        before = np.cumsum(self.mass) - self.mass - (np.cumsum(whole) - whole)[self.stratum]
        left = (share * whole)[self.stratum] - before
        positive = (left / np.where(self.mass > 0, self.mass, 1)).clip(0, 1)
        return np.array([1 - positive, positive])


@frozen
class People:
    entries: RankedEntries
    by_bucket: Floats  # [entries, buckets] the mass of each random set of people

    def design_effects(
        self, strata: Strata, share: Floats, figures: Iterable[tuple[Ints, Floats]]
    ) -> Floats:
        """Each figure's variance by person over that by row, and never under 1.

        A figure is the strata [k] that it reads, ascending, and their influence [decisions, k].
        """
        entries, effects = self.entries, []
        chances = entries.chances(strata, share)
        bounds = np.searchsorted(entries.stratum, np.arange(len(strata) + 1))
        for read, influence in figures:
            own = np.concatenate([np.arange(bounds[at], bounds[at + 1]) for at in read])
            place = np.searchsorted(read, entries.stratum[own])
            mean = (influence[:, place] * chances[:, own]).sum(axis=0)
            if not mean.any():
                # All the rows agree, so one who did not would weigh as a whole person does.
                mean = np.ptp(influence, axis=0)[place]
            by_row = mean**2 @ entries.squares[own]
            effects.append(variance(mean @ self.by_bucket[own]) / by_row if by_row else 1.0)
        # Few buckets give a rough variance, for which Student's t allows about this much.
        return np.maximum(np.array(effects) * (1 + 2 / (self.by_bucket.shape[1] - 1)), 1.0)


@frozen
class Unevenness:
    weighted: RankedEntries | None = None  # if the weights differ
    people: People | None = None  # if some have several rows

    def powers(self, strata: Strata, share: Floats) -> tuple[Floats, Floats]:
        """[decisions, strata] the sums of the squares of the weights, and of their cubes."""
        size = strata.mass / strata.rows
        if (entries := self.weighted) is None:
            squares = strata.chances(share) * strata.mass * size
            return squares, squares * size

        def total(values: Floats) -> Floats:
            return np.bincount(entries.stratum, values, len(strata)).astype(np.float64)

        # As parts of each stratum's own sums, which are smaller when a fold is held out.
        whole = total(entries.squares).clip(1e-300)
        weight = entries.squares / entries.mass.clip(1e-300)
        relative = weight * (total(entries.mass) / whole)[entries.stratum]
        decided = entries.chances(strata, share) * entries.squares / whole[entries.stratum]
        squares = np.array([total(each) for each in decided]) * strata.mass * size
        cubes = np.array([total(each * relative) for each in decided]) * strata.mass * size**2
        return squares, cubes
