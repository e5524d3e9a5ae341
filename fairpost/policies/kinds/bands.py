"""Rules that cut each cell's scores into a few bands, each with a chance of a positive decision."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec
import numpy as np

from fairpost.policies.frame import Frame
from fairpost.policies.rare import Rare, never_seen
from fairpost.policies.rules import (
    Chance,
    Choice,
    Rules,
    cell_index,
    cell_names,
    check_cells,
    ensure,
)
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Scores

MAX_BANDS = 1_000


class Band(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The scores above `past` (below it, where lower is positive) that no earlier band took."""

    past: float | None  # None for every score
    chance: Chance


class Cell(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    values: tuple[str, ...]  # one for each --using column
    bands: tuple[Band, ...]  # a score in none of them is negative


class Bands(Rules, frozen=True, omit_defaults=True, tag="bands"):
    cells: tuple[Cell, ...]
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

    def choose(self, batch: Batch, policy: Frame) -> Choice:
        scores, every = policy.required_scores(), self._all()
        depth = max(map(len, every))
        edges, chances = np.full((depth, len(every)), -np.inf), np.zeros((len(every), depth + 1))
        for index, bands in enumerate(every):
            edges[: len(bands), index] = _edges(bands, scores)
            chances[index, : len(bands)] = [band.chance for band in bands]
        cell = cell_index(batch, policy.using, [cell.values for cell in self.cells]).astype(np.intp)
        score, place = scores.ranking(batch), cell * (depth + 1)
        for edge in batch.as_stored(scores.columns[-1], edges):
            place += score <= edge.take(cell)
        chance, unseen = chances.take(place), never_seen(batch, policy.using, cell, self.rare)
        if self.lottery:
            return Choice(chances=chance, rule=cell, unseen=unseen)
        return Choice(fixed=chance.astype(np.int8), rule=cell, unseen=unseen)

    def rule_names(self, policy: Frame) -> list[str]:
        return cell_names(policy.using, [cell.values for cell in self.cells], self.rare)

    def describe(self, policy: Frame) -> list[str]:
        named = zip(self.rule_names(policy), self._all(), strict=True)
        lines = [f"{name}: {_words(bands, policy.required_scores())}" for name, bands in named]
        return lines if policy.using else lines[:-1]


def _edges(bands: Sequence[Band], scores: Scores) -> list[float]:
    """On the scale of `Scores.ranking`."""
    sign = -1 if scores.lower_is_positive else 1
    return [-np.inf if band.past is None else sign * band.past for band in bands]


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
