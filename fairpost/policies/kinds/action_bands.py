"""Rules that cut each cell's scores into bands, each with an action or the chances of several."""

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

MAX_BANDS = 1_000


class ActionBand(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The scores at or below `up_to` that no earlier band took."""

    up_to: float | None  # None in the last band
    chances: dict[str, Chance]  # by action, of those that it can give


class ActionCell(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    values: tuple[str, ...]  # one for each --using column
    bands: tuple[ActionBand, ...]


class ActionBands(Rules, frozen=True, omit_defaults=True, tag="action_bands"):
    cells: tuple[ActionCell, ...]
    pooled: tuple[ActionBand, ...]  # for rare cells, and those that the fit never saw
    rare: Rare | None = None

    @property
    def lottery(self) -> bool:
        return any(len(band.chances) > 1 for bands in self._all() for band in bands)

    def _all(self) -> list[tuple[ActionBand, ...]]:
        return [*(cell.bands for cell in self.cells), self.pooled]

    def check(self, policy: Frame) -> None:
        actions = set(policy.required_classes().decisions.names)
        ensure(policy.required_scores().width == 1, "bands need a single score")
        ensure(self.cells or self.rare, "there must be a cell")
        check_cells(policy.using, [cell.values for cell in self.cells])
        ensure(policy.key or not self.lottery, "a lottery needs a key")
        for bands in self._all():
            ensure(0 < len(bands) <= MAX_BANDS, f"a cell must have 1 to {MAX_BANDS:,} bands")
            ends = [np.inf if band.up_to is None else band.up_to for band in bands]
            rising = ends[-1] == np.inf and all(a < b for a, b in pairwise(ends))
            ensure(rising, "a cell's bands must rise, and the last must have no end")
            for band in bands:
                ensure(band.chances.keys() <= actions, "a band must name the policy's actions")
                ensure(abs(sum(band.chances.values()) - 1) < 1e-6, "chances must add up to 1")

    def lower(self, policy: Frame) -> Lowered:
        scores, every = policy.required_scores(), self._all()
        actions, cells = policy.required_classes().decisions.names, [c.values for c in self.cells]
        cell, score = inputs.cell(policy.using, cells), inputs.score(scores, "compared")
        ends = np.full((max(map(len, every)) - 1, len(every)), np.inf)
        for index, bands in enumerate(every):
            ends[: len(bands) - 1, index] = [band.up_to for band in bands[:-1]]
        within = [score <= inputs.limit(scores.columns[0], end, cell) for end in ends]
        # Every cell's bands stand in one list.
        band = lookup(np.cumsum([0, *map(len, every)]), cell) + first(within)
        chances = np.array(
            [[b.chances.get(action, 0.0) for bands in every for b in bands] for action in actions],
            float,
        )
        places = [
            f" is in the band of {words}" + (f" for {name}" if policy.using else "")
            for name, bands in zip(self.rule_names(policy), every, strict=True)
            for words in _places(bands)
        ]
        return Lowered(
            fixed=None if self.lottery else lookup(chances.argmax(axis=0), band),
            chances=[lookup(own, band) for own in chances] if self.lottery else (),
            rule=cell,
            unseen=inputs.unseen(policy.using, cells, self.rare),
            inputs=[score],
            reasons=[Reason(["the score ", inputs.score(scores, "spelled"), Words(band, places)])],
        )

    def rule_names(self, policy: Frame) -> list[str]:
        return cell_names(policy.using, [cell.values for cell in self.cells], self.rare)

    def describe(self, policy: Frame) -> list[str]:
        lines = [
            f"{name}: " + "; ".join(map(_words, bands, _places(bands)))
            for name, bands in zip(self.rule_names(policy), self._all(), strict=True)
        ]
        return lines if policy.using else lines[:-1]


def _places(bands: Sequence[ActionBand]) -> list[str]:
    ends = [None if band.up_to is None else number_text(band.up_to) for band in bands]
    places = []
    for low, high in pairwise([None, *ends]):
        sides = [f"{word} {end}" for word, end in (("above", low), ("up to", high)) if end]
        places.append(f"scores {' and '.join(sides)}" if sides else "all scores")
    return places


def _words(band: ActionBand, place: str) -> str:
    if len(band.chances) == 1:
        return f"{next(iter(band.chances))} for {place}"
    shares = (f"{action} {chance * 100:.4g}%" for action, chance in band.chances.items())
    return f"{' or '.join(shares)} by lottery for {place}"


KIND = ActionBands
