"""Rules that cut each cell's scores into a few bands, each with a chance of a positive decision."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec
import numpy as np

from fairpost.policies import inputs
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.form import Lowered, Reason, Words
from fairpost.policies.lowered.functions import first, lookup
from fairpost.policies.rare import Rare
from fairpost.policies.rules import Chance, Rules, cell_names, check_cells, ensure
from fairpost.tables.numbers import number_text
from fairpost.tables.scores import Scores

MAX_BANDS = 1_000


class Band(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The scores above `past` (below it, where lower is positive) that no earlier band took."""

    past: float | None  # None for every score
    chance: Chance


class BandCell(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    values: tuple[str, ...]  # one for each --using column
    bands: tuple[Band, ...]  # a score in none of them is negative


class Bands(Rules, frozen=True, omit_defaults=True, tag="bands"):
    cells: tuple[BandCell, ...]
    pooled: tuple[Band, ...]  # for rare cells, and those that the fit never saw
    rare: Rare | None = None

    @property
    def lottery(self) -> bool:
        return any(0 < band.chance < 1 for bands in self._all() for band in bands)

    def _all(self) -> list[tuple[Band, ...]]:
        return [*(cell.bands for cell in self.cells), self.pooled]

    def check(self, policy: Frame) -> None:
        ensure(len(policy.required_classes()) == 2, "bands need two classes")
        scores = policy.required_scores()
        ensure(self.cells or self.rare, "there must be a cell")
        check_cells(policy.using, [cell.values for cell in self.cells])
        ensure(policy.key or not self.lottery, "a lottery needs a key")
        for bands in self._all():
            ensure(len(bands) <= MAX_BANDS, f"a cell has over {MAX_BANDS:,} bands")
            ordered = all(a > b for a, b in pairwise(_edges(bands, scores)))
            ensure(ordered, "a cell's bands must run from the most positive scores to the least")

    def lower(self, policy: Frame) -> Lowered:
        scores, every = policy.required_scores(), self._all()
        cells = [cell.values for cell in self.cells]
        cell, sign = inputs.cell(policy.using, cells), -1 if scores.lower_is_positive else 1
        edges = np.full((max(map(len, every)), len(every)), -np.inf)
        for index, bands in enumerate(every):
            edges[: len(bands), index] = _edges(bands, scores)
        # Every cell's bands stand in one list, each cell's followed by its scores in no band.
        starts = np.cumsum([0, *(len(bands) + 1 for bands in every)])
        band = lookup(starts, cell) + first([inputs.past(scores, sign * e, cell) for e in edges])
        chances = np.array([c for bands in every for c in (*(b.chance for b in bands), 0.0)])
        places = [
            f"{words} for {name}" if policy.using else words
            for name, bands in zip(self.rule_names(policy), every, strict=True)
            for words in _places(bands, scores)
        ]
        return Lowered(
            fixed=None if self.lottery else lookup(chances > 0, band),
            chances=[lookup(chances, band)] if self.lottery else (),
            rule=cell,
            unseen=inputs.unseen(policy.using, cells, self.rare),
            inputs=[inputs.score(scores, "compared")],
            reasons=[Reason(["the score ", inputs.score(scores, "spelled"), Words(band, places)])],
        )

    def rule_names(self, policy: Frame) -> list[str]:
        return cell_names(policy.using, [cell.values for cell in self.cells], self.rare)

    def describe(self, policy: Frame) -> list[str]:
        named = zip(self.rule_names(policy), self._all(), strict=True)
        lines = [f"{name}: {_words(bands, policy.required_scores())}" for name, bands in named]
        return lines if policy.using else lines[:-1]


def _edges(bands: Sequence[Band], scores: Scores) -> list[float]:
    """Where each band starts, on the scale of `Scores.ranking`."""
    sign = -1 if scores.lower_is_positive else 1
    return [-np.inf if band.past is None else sign * band.past for band in bands]


def _places(bands: Sequence[Band], scores: Scores) -> list[str]:
    """Where the scores of each band lie, and then those in none."""
    past = "below" if scores.lower_is_positive else "above"
    cuts = [None if band.past is None else number_text(band.past) for band in bands]
    places = []
    for missed, passed in pairwise([None, *cuts, None]):
        if missed and passed:
            places.append(f" is {past} {passed} and not {past} {missed}, the cut-offs")
        elif missed or passed:
            places.append(f" is {'not ' if missed else ''}{past} the cut-off {missed or passed}")
        else:
            places.append(" makes no difference: there is no cut-off")
    return places


def _words(bands: Sequence[Band], scores: Scores) -> str:
    lower = scores.lower_is_positive
    phrases, earlier = [], None
    for band in bands:
        edge = None if band.past is None else f"{band.past:.7g}"
        if earlier is None:
            where = f"{'below' if lower else 'above'} {edge}" if edge else "at any score"
        elif edge:
            where = f"from {earlier} to {edge}" if lower else f"from {edge} to {earlier}"
        else:
            where = f"{'above' if lower else 'below'} {earlier}"
        share = f"{band.chance * 100:.4g}%"
        sure = band.chance == 1
        phrases.append(f"positive {where}" if sure else f"{where}, positive for {share} by lottery")
        earlier = edge
    return "; ".join(phrases) or "never positive"


KIND = Bands
