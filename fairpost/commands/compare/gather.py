"""The three passes of `compare`: two find every cut-off, and one counts.

Each model has tallies of its own, so memory and time are linear in the number of models. All put a
row in the same bucket, which is what pairs their intervals.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.commands.judging import JudgedScore
from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.metrics.buckets import Watched
from fairpost.metrics.contents import amounts_in, metrics_in, reads_decision
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.language import Expression
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.pipeline.direction import against_labels
from fairpost.tables.arrays import Floats, Hashes
from fairpost.tables.batch import Batch
from fairpost.tables.folds import batch_units, place_units
from fairpost.tables.grid import Distinct, Grid
from fairpost.tables.keys import fingerprints, people
from fairpost.tables.quantiles import Bracket, Sketch
from fairpost.tables.roles import ScoredRoles
from fairpost.tables.sample import row_identity
from fairpost.tables.scan import scan
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source

# Scores are ranked exactly up to so many rows: of one score, and of all together.
_EXACT_EACH, _EXACT_IN_ALL = 1 << 18, 1 << 20
# Past that there are so many bins. Many models each get fewer of them, and fewer buckets.
_FEW_MODELS = 8
_BINS, _FEWER_BINS = 1 << 12, 1 << 10
_BUCKETS, _FEWER_BUCKETS = 256, 128


@frozen
class Cut:
    """One model, cut so that a given share of the rows gets the favorable decision."""

    model: str
    is_incumbent: bool
    asked: float  # the favorable rate
    threshold: float  # as the score is written: the last value that is favorable
    decided: LabelledTally
    scored: LabelledTally  # for the figures that no cut-off moves

    @property
    def is_reversed(self) -> bool:
        """Whether its decisions plainly run against the labels."""
        return against_labels(self.decided) is not None

    def tally_for(self, expression: Expression) -> LabelledTally:
        return self.decided if needs_cut(expression) else self.scored


def needs_cut(expression: Expression) -> bool:
    alone = [expression]
    is_count = any(metric.name == "count" for metric in metrics_in(alone))
    return reads_decision(alone) or is_count or bool(amounts_in(alone))


@frozen
class CutSearch:
    """The models, the incumbent first, and what is to be counted of each."""

    roles: ScoredRoles
    models: Sequence[Scores]
    plans: Sequence[tuple[TallyPlan, TallyPlan]]  # [models]: with decisions, and without
    favored: int  # the favorable class's code

    @classmethod
    def of(
        cls,
        source: Source,
        roles: ScoredRoles,
        models: Sequence[Scores],
        expressions: Sequence[Expression],
        groups: Sequence[str],
        minimum: GroupMinimum,
        favored: int,
    ) -> CutSearch:
        def plan(scores: Scores, cut: bool) -> TallyPlan:
            these = [e for e in expressions if needs_cut(e) == cut]
            own = roles.with_scores(scores)
            found = TallyPlan.of(source, own, these, groups if cut else (), minimum, binned=False)
            return replace(found, paired=True)

        return cls(roles, models, [(plan(s, True), plan(s, False)) for s in models], favored)

    def cuts(self, source: Source, rates: Sequence[float], threshold: float | None) -> list[Cut]:
        """By rate, then by model. With no `rates`, at that of the incumbent's own decisions."""
        own = None if rates else JudgedScore(self.roles, threshold=threshold)
        limit = min(_EXACT_EACH, _EXACT_IN_ALL // len(self._read))
        rows, favorable, found = scan(source, partial(self._sketch, own, limit))
        sketches = dict(zip(self._read, found, strict=True))
        if not found[0].mass:
            raise FairpostError(f"{source.name} has no rows to compare the models on.")
        rates = rates or [favorable / found[0].mass]
        if not 1e-12 < rates[0] < 1 - 1e-12:
            raise FairpostError(
                "the incumbent's own decisions are all alike. Say where to cut the models with "
                "--favorable-rate SHARE or --threshold T."
            )
        limits, values = self._narrowed(source, sketches, rates)
        if rows > limit:
            values = {s: self._thinned(each, sketches[s]) for s, each in values.items()}
        search = self._binned(values)
        counted = scan(source, partial(search._count, limits), last=True)
        by_model = [
            search._finished(model, rates, limits[model], each)
            for model, each in enumerate(counted)
        ]
        return [cut for at_rate in zip(*by_model, strict=True) for cut in at_rate]

    @property
    def _ranked(self) -> list[Scores]:
        plans = (plan for pair in self.plans for plan in pair)
        return list(dict.fromkeys(r.scores for plan in plans for r in plan.scores.rankings))

    @property
    def _read(self) -> list[Scores]:
        return list(dict.fromkeys([*self.models, *self._ranked]))

    @property
    def _bins(self) -> int:
        return _BINS if len(self.models) <= _FEW_MODELS else _FEWER_BINS

    def _risk(self, scores: Scores, batch: Batch) -> Floats:
        """[rows]: the score, turned so that low values are favorable."""
        ranking = scores.ranking(batch)
        batch.release(scores.columns)
        return -ranking if self.favored else ranking

    def _same_rows(self, batch: Batch) -> None:
        """Every pass must skip the rows that the last one will."""
        if batch.reading.skip_invalid:
            self._units(batch)
            replace(self, models=self.models[:1], plans=self.plans[:1])._count([[0.0]], batch)
            for scores, plans in zip(self.models, self.plans, strict=True):
                is_chance = any("" in plan.scores.losses for plan in plans)
                (scores.probabilities if is_chance else scores.raw)(batch)

    def _sketch(
        self, own: JudgedScore | None, limit: int, batch: Batch
    ) -> tuple[int, float, tuple[Sketch, ...]]:
        self._same_rows(batch)
        weights, favorable = self.roles.weights(batch), 0.0
        if own:
            favorable = float(np.bincount(own.decisions(batch), weights, 2)[self.favored])
        if batch.start + len(batch) > limit:  # scores that hardly repeat will not stay under it
            limit = min(limit, max(2 * _BINS, len(batch) * 9 // 10))
        sketches = tuple(Sketch.of(self._risk(s, batch), weights, limit) for s in self._read)
        return len(batch), favorable, sketches

    def _narrowed(
        self, source: Source, sketches: Mapping[Scores, Sketch], rates: Sequence[float]
    ) -> tuple[list[list[float]], dict[Scores, Floats]]:
        """The highest favorable risk [models, rates], and for each score the risks to bin by."""
        limits = {s: [sketches[s].reaching(r * sketches[s].mass) for r in rates] for s in sketches}
        values = {scores: sketch.values for scores, sketch in sketches.items()}
        rough = {s: [*map(sketches[s].bracket, rates)] for s in sketches if sketches[s].error}
        found = scan(source, partial(self._look_inside, rough)) if rough else ()
        for (scores, brackets), (inside, distinct) in zip(rough.items(), found, strict=True):
            limits[scores] = [b.quantile(*each) for b, each in zip(brackets, inside, strict=True)]
            if distinct:
                values[scores] = distinct.values
        return [limits[scores] for scores in self.models], values

    def _look_inside(
        self, rough: Mapping[Scores, Sequence[Bracket]], batch: Batch
    ) -> tuple[Any, ...]:
        self._same_rows(batch)
        weights, ranked, found = self.roles.weights(batch), self._ranked, []
        for scores, brackets in rough.items():
            risks = self._risk(scores, batch)
            inside = tuple(bracket.count(risks, weights) for bracket in brackets)
            found.append(
                (inside, Distinct.of(risks, self._bins // 2) if scores in ranked else None)
            )
        return tuple(found)

    def _thinned(self, risks: Floats, sketch: Sketch) -> Floats:
        """Half of the bins hold equal numbers of different scores, and half equal masses."""
        if not sketch.error and len(risks) <= self._bins:
            return risks
        half = self._bins // 2
        return np.union1d(Distinct.of(risks, half).values, sketch.thinned(half).values)

    def _binned(self, risks: Mapping[Scores, Floats]) -> CutSearch:
        def binned(plan: TallyPlan) -> TallyPlan:
            rankings = []
            for ranking in plan.scores.rankings:
                values = risks[ranking.scores]
                values = -values[::-1] if ranking.code == self.favored else values
                rankings.append(replace(ranking, grid=Grid(values[:-1])))
            return replace(plan, scores=replace(plan.scores, rankings=rankings))

        return replace(self, plans=[(binned(cut), binned(uncut)) for cut, uncut in self.plans])

    def _units(self, batch: Batch) -> Hashes:
        """[rows]: a hash of the person or, with no key, of the row."""
        if self.roles.key:
            fingerprints(batch, self.roles.key)  # refuses a row whose person is not known
            return people(batch, self.roles.key)
        if batch.start:  # past a file's first batch, hashing the cells would cost too much
            return place_units(batch)
        groups = self.plans[0][0].group_axes(batch).values()
        scores = (each.raw(batch) for each in self.models)
        identity = row_identity(*groups, self.roles.labels(batch), *scores)
        return batch_units(identity, batch)

    def _count(self, limits: Sequence[Sequence[float]], batch: Batch) -> tuple[Any, ...]:
        """For each model, its tallies at each rate and then those without decisions."""
        units, counted = self._units(batch), []
        watched = Watched.of(units, len(units)) if self.roles.key else Watched(units[:0].copy(), 0)
        buckets = _BUCKETS if len(self.models) <= _FEW_MODELS else _FEWER_BUCKETS
        for scores, (cut, uncut), own in zip(self.models, self.plans, limits, strict=True):
            scored = uncut.count(batch, units=units)
            risks, tallies = self._risk(scores, batch), []
            for limit in own:
                positive = risks <= limit if self.favored else risks > limit
                tallies.append(cut.count(batch, {DECISION: positive.view(np.int8)}, units=units))
            counted.append(tuple(_lighter(each, buckets, watched) for each in (*tallies, scored)))
        return tuple(counted)

    def _finished(
        self, model: int, rates: Sequence[float], limits: Sequence[float], counted: Sequence[Any]
    ) -> list[Cut]:
        scores, (cut, uncut) = self.models[model], self.plans[model]
        sign = 1 if scores.lower_is_positive == bool(self.favored) else -1
        scored = uncut.finish(counted[-1])
        return [
            Cut(scores.name, not model, rate, sign * limit + 0.0, cut.finish(tallies), scored)
            for rate, limit, tallies in zip(rates, limits, counted, strict=False)
        ]


def _lighter(counted: Counted, buckets: int, watched: Watched) -> Counted:
    """With fewer buckets. All tallies watch the same people for repeats, so they share one list."""
    return tuple(
        replace(t, buckets=t.buckets and replace(t.buckets.at_most(buckets), watched=watched))
        for t in counted
    )
