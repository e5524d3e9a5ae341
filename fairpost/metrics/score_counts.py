"""What the metrics of a score need counted: its losses, and the ranks of the rows.

Another score, named in `of=`, adds sums and tallies of its own and no axis to the main tally, so
the cost is linear in the number of scores. Buckets of rows pair their intervals.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.labelled_tally import CONFIDENCE_BIN, LOSS_BIN, score_sum
from fairpost.metrics.language import Metric
from fairpost.metrics.magnitudes import magnitudes
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import HIT, SCORE_BIN
from fairpost.metrics.view import CALIBRATION_BINS
from fairpost.names import canonical
from fairpost.tables.arrays import Floats, Hashes, Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes
from fairpost.tables.find_scores import arrange_scores, find_scores
from fairpost.tables.grid import Distinct, Grid
from fairpost.tables.roles import Roles
from fairpost.tables.scan import scan
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source

# Scores are ranked exactly up to this many different values, and in fewer bins past it.
_EXACT_SCORES, _SCORE_BINS = 1 << 18, 1 << 15
_FEWER_SCORES = 1 << 16, 1 << 12  # the same where each row is in pieces, an entry for each group
_COARSE_BINS = 128
_FEW_RANKINGS, _FEWER_BUCKETS = 8, 256  # more rankings than that get no more buckets than this


@frozen
class Ranking:
    """The bins of one class's score, for metrics such as `auc`."""

    name: str  # of the score, as in `ScoreCounts.scores`
    scores: Scores
    code: int
    grid: Grid

    def count(
        self,
        batch: Batch,
        roles: Roles,
        groups: Mapping[str, Categories],
        people: Hashes | None,
    ) -> tuple[Tally, ...]:
        """The labelled rows by bin and, given their people, also by coarse bin and bucket."""
        labels, weights = roles.labels(batch), roles.weights(batch)
        keep = labels < len(roles.classes or ())
        bins = self.grid.bins(_class_scores(self.scores, self.code, batch))[keep]
        sides = {**groups, HIT: Categories.numbered(labels == self.code, 2)}
        axes = {axis: categories[keep] for axis, categories in sides.items()}
        tally = partial(
            Tally.of, rows=len(bins), weights=None if weights is None else weights[keep]
        )
        fine = tally({**axes, SCORE_BIN: Categories.numbered(bins, len(self.grid))})
        if people is None:
            return (fine,)
        coarse = Categories.numbered(self._coarse.take(bins), _COARSE_BINS)
        return fine, tally({**axes, SCORE_BIN: coarse}, people=people[keep])

    @cached_property
    def _coarse(self) -> Ints:
        """[bins]: narrowest at the ends of the ranking, where a rare class gathers."""
        size = len(self.grid)
        if size <= _COARSE_BINS:
            return np.arange(size)
        angles = np.arcsin(np.sqrt((np.arange(size) + 0.5) / size)) / (np.pi / 2)
        return (angles * _COARSE_BINS).astype(np.int16)


@frozen
class ScoreCounts:
    scores: Mapping[str, Scores]  # those that are read: by canonical name, "" for the model's own
    losses: Mapping[str, set[str]]  # by score: the metrics that need its losses summed
    rankings: Sequence[Ranking]

    @classmethod
    def of(
        cls, source: Source, roles: Roles, metrics: Sequence[Metric], *, binned: bool = True
    ) -> ScoreCounts:
        """One pass places the bins of all the rankings. Unless `binned`, each has one bin."""
        scores: dict[str, Scores] = {}
        losses: dict[str, set[str]] = {}
        ranked: set[tuple[str, int]] = set()
        for metric in metrics:
            definition, classes = CATALOGUE[metric.name], roles.classes
            if not definition.reads_score or classes is None:
                continue
            name = canonical(metric.of_score or "")
            if name not in scores:
                scores[name] = _named(source, metric.of_score, roles.scores, classes)
            if definition.family == "score":
                losses.setdefault(name, set()).add(metric.name)
            elif (chosen := metric.of_class or classes.positive) is None:
                ranked |= {(name, code) for code in range(len(classes))}
            else:
                ranked.add((name, classes.index(chosen)))
        wanted = [(name, scores[name], code) for name, code in sorted(ranked)]
        if not binned:
            return cls(scores, losses, [Ranking(*w, Grid(np.empty(0))) for w in wanted])
        exact, bins = _FEWER_SCORES if source.reading.groupings else (_EXACT_SCORES, _SCORE_BINS)
        found = scan(source, partial(_distinct_scores, wanted, exact)) if wanted else ()
        grids = (values.grid(None if values.complete else bins) for values in found)
        return cls(scores, losses, [Ranking(*w, g) for w, g in zip(wanted, grids, strict=True)])

    @property
    def has_others(self) -> bool:
        return any(self.scores)

    def columns(self, batch: Batch) -> list[Floats]:
        """[rows] for each score: what tells rows apart."""
        return [_class_scores(scores, 0, batch) for scores in self.scores.values()]

    def count_ranks(
        self, batch: Batch, roles: Roles, groups: Mapping[str, Categories], people: Hashes | None
    ) -> list[Tally]:
        counted = (t for each in self.rankings for t in each.count(batch, roles, groups, people))
        if len(self.rankings) <= _FEW_RANKINGS:
            return list(counted)
        return [
            replace(t, buckets=t.buckets and t.buckets.at_most(_FEWER_BUCKETS)) for t in counted
        ]

    def by_ranking(self, counted: Sequence[Tally]) -> dict[tuple[str, int], Sequence[Tally]]:
        """The tallies of `count_ranks`, by score and class."""
        each = len(counted) // max(len(self.rankings), 1)
        return {
            (ranking.name, ranking.code): counted[place * each : (place + 1) * each]
            for place, ranking in enumerate(self.rankings)
        }

    def count_losses(
        self, batch: Batch, labels: Ints
    ) -> tuple[dict[str, Categories], dict[str, Floats], dict[str, Floats]]:
        """Axes, sums and peaks, each [rows]. Those of rows with no label are never read."""
        axes, sums, peaks = {}, {}, {}
        for name, metrics in self.losses.items():
            losses = _Losses(self.scores[name].probabilities(batch), labels)
            if not name:
                axes[LOSS_BIN] = magnitudes(np.maximum(losses.log_loss, 1e-4))
                side = 2 * losses.tenth + losses.right
                axes[CONFIDENCE_BIN] = Categories.numbered(side, 2 * CALIBRATION_BINS)
            if "brier" in metrics:
                sums[score_sum("brier", name)] = losses.brier
            if "log_loss" in metrics:
                sums[score_sum("log_loss", name)] = losses.log_loss
                if name:
                    peaks[score_sum("log_loss", name)] = losses.log_loss
            if "calibration_error" in metrics and not name:
                sums["overconfidence"] = losses.overconfidence
            elif "calibration_error" in metrics:
                for tenth in range(CALIBRATION_BINS):
                    inside = losses.overconfidence * (losses.tenth == tenth)
                    sums[score_sum(f"overconfidence {tenth}", name)] = inside
        return axes, sums, peaks


@frozen
class _Losses:
    """A score's losses on a batch. Each is [rows], and is computed only if it is asked for."""

    chances: Floats  # [classes, rows]
    labels: Ints

    @cached_property
    def _of_label(self) -> Floats:
        labels = np.minimum(self.labels, len(self.chances) - 1)
        return self.chances[labels, np.arange(len(labels))]

    @cached_property
    def _confidence(self) -> Floats:
        return self.chances[1] if len(self.chances) == 2 else self.chances.max(axis=0)

    @cached_property
    def right(self) -> Mask:
        return self.labels == (1 if len(self.chances) == 2 else self.chances.argmax(axis=0))

    @cached_property
    def brier(self) -> Floats:
        if len(self.chances) == 2:
            return (1 - self._of_label) ** 2
        return (self.chances * self.chances).sum(axis=0) - 2 * self._of_label + 1

    @cached_property
    def log_loss(self) -> Floats:
        tiny = np.finfo(np.float64).eps
        return -np.log(self._of_label.clip(tiny, 1 - tiny))

    @cached_property
    def tenth(self) -> Ints:
        edges = (np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS).astype(np.float32)
        return np.searchsorted(edges, self._confidence.astype(np.float32))

    @cached_property
    def overconfidence(self) -> Floats:
        return self._confidence - self.right


def _named(source: Source, name: str | None, own: Scores | None, classes: Classes) -> Scores:
    """The model's score or another, which is read on the same scale and in the same direction."""
    if name is None and own:
        return own
    like, name = own or Scores(()), name or "score"
    order = sorted(zip(like.positions, classes.names, strict=True)) if like.positions else []
    found = find_scores(source, [name], [listed for _, listed in order])
    column = source.column(name) if source.has(name) else ""
    scores = arrange_scores(found, column, classes, like.lower_is_positive, like.logits)
    if len(classes) > max(scores.width, 2):
        raise FairpostError(
            f"of={quote(name)} is one score, and there are {len(classes)} classes. Name a column "
            'for each, as in of="q_*".'
        )
    return scores


def _distinct_scores(
    wanted: Sequence[tuple[str, Scores, int]], limit: int, batch: Batch
) -> tuple[Distinct, ...]:
    return tuple(Distinct.of(_class_scores(s, code, batch), limit) for _, s, code in wanted)


def _class_scores(scores: Scores, code: int, batch: Batch) -> Floats:
    if scores.width > 1:
        return scores.probabilities(batch)[code]
    return scores.ranking(batch) * (1 if code else -1)
