"""The rows, counted by stratum and score bin, and any figure under any policy from those counts."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.blind_spots import BLIND
from fairpost.methods.constrain.solver.bins import BinnedRows
from fairpost.methods.constrain.solver.cells import Pooling
from fairpost.methods.constrain.solver.smoothing import Profiles
from fairpost.methods.constrain.solver.strata import FOLDS, Strata, share_of
from fairpost.methods.constrain.solver.unevenness import Unevenness
from fairpost.metrics.binding import bind
from fairpost.metrics.chances import ChanceTally
from fairpost.metrics.labelled_tally import LABEL, LabelledTally
from fairpost.metrics.language import Expression
from fairpost.metrics.plan import TallyPlan
from fairpost.names import canonical
from fairpost.policies.rare import split_rare
from fairpost.policies.rules import cells_of
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Classes
from fairpost.tables.folds import rows_by_fold
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.scores import Scores

LIKELIEST = " likeliest"  # an axis, where many classes have no labels


@frozen
class PlainThreshold:
    """The decisions that a policy is compared with. Of many classes, it takes the likeliest."""

    scores: Scores
    cut: float  # on the scale of `Scores.ranking`
    classes: Classes

    def __call__(self, batch: Batch) -> Ints:
        return self.decide(self.scores.ranking(batch))

    def decide(self, ranking: Floats) -> Ints:
        if self.scores.width > 2:
            return self.of_classes[(np.ceil(ranking) - 1).clip(0).astype(np.intp)]
        side = (ranking > self.cut).view(np.int8)
        return self.of_classes[side] if self.classes.actions else side

    @property
    def of_classes(self) -> Ints:
        """The decision for each class: its own, or else the action at its end of the score."""
        ends = np.array([0, len(self.classes.decisions) - 1])
        own = self.classes.decision_codes
        if self.scores.width > 1:
            return own
        return np.where(own >= 0, own, ends[::-1] if self.scores.lower_is_positive else ends)


@frozen
class ScoreTally:
    plan: TallyPlan
    roles: ClassifierRoles
    using: Sequence[str]
    binned: BinnedRows
    fold: Ints | None  # [entries of `binned`], in a small file with a key
    units: Ints  # [entries of `binned`]: how many rows fall into folds one by one
    tallied: LabelledTally  # one entry for each stratum
    plain: PlainThreshold
    unevenness: Unevenness

    @property
    def blind(self) -> Mask:
        """[strata]: those that count, and whose labels could be anything."""
        tally = self.tallied.tally
        return (tally.mass > 0) & (tally.codes(BLIND) == 1 if BLIND in tally.axes else False)

    @property
    def likely_class(self) -> Ints:
        """[strata]: the label or, in a file with none, the likeliest of many classes."""
        tally = self.tallied.tally
        return tally.codes(LIKELIEST if LIKELIEST in tally.axes else LABEL)

    @cached_property
    def strata(self) -> Strata:
        mass, squares = self.tallied.tally.mass, self.tallied.tally.squares
        # No statistic reads a stratum whose rows all have weight 0.
        mass, squares = (np.where(mass > 0, x, 1.0) for x in (mass, squares))
        return Strata(mass, mass * mass / squares, len(self.roles.classes.decisions))

    @cached_property
    def pooling(self) -> Pooling:
        strata = self.tallied.tally
        cell, values = cells_of(strata, self.using)
        rows = np.bincount(cell, strata.rows * (strata.mass > 0)).round()
        named, rare = split_rare(values, rows)
        place = np.where(named, np.cumsum(named) - 1, named.sum())
        return Pooling(list(compress(values, named)), place[cell], rare, int(rows[~named].sum()))

    def profiles(self, compared: Sequence[str]) -> Profiles:
        """`compared` are the columns that the expressions group by."""
        tally = self.tallied.tally
        label, axes = tally.codes(LABEL).astype(np.intp), [a for a in tally.axes if a != LABEL]
        profile = np.unique(2 * tally.groups(axes)[0] + (label == 2), return_inverse=True)[1]
        unread = set(map(canonical, self.using)) - set(map(canonical, compared))
        kind = tally.groups(axis for axis in axes if axis not in unread)[0]
        return Profiles(profile, label, self.pooling.cell, kind)

    @cached_property
    def plain_share(self) -> Floats:
        """[slots] the share under the plain decisions."""
        binned, strata = self.binned, self.strata
        decided = self.plain.decide(binned.bins.lowest).astype(np.intp)[binned.score_bin]
        places = decided * len(strata) + binned.stratum
        mass = np.bincount(places, binned.mass, strata.decisions * len(strata))
        return share_of(mass.reshape(strata.decisions, -1) / strata.mass)

    @cached_property
    def chances(self) -> ChanceTally:
        return ChanceTally(self.tallied, self.strata.decisions)

    def folds(self) -> Iterator[Floats]:
        """For each fold, the mass [entries of `binned`] that lies in it."""
        mass, rows = self.binned.mass, self.units
        if self.fold is None:
            return (mass * (inside / rows) for inside in rows_by_fold(rows, FOLDS))
        return (mass * (self.fold == fold) for fold in range(FOLDS))

    def masses(self, share: Floats) -> Floats:
        """[strata * decisions] what a policy makes of the masses of `chances.even`."""
        return self.chances.masses(self.strata.chances(share))

    def value(self, expression: Expression, share: Floats) -> float | None:
        return rounded(bind(expression, self.chances.even).value(self.masses(share)))


def rounded(value: float) -> float | None:
    """A figure without the digits that the solver's tolerance blurs; None if it is undefined."""
    return None if np.isnan(value) else round(value, 8) + 0.0
