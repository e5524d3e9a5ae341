"""The part of a policy that its rules depend on: what they read and what they decide among."""

from typing import Any

import msgspec

from fairpost.tables.classes import Classes
from fairpost.tables.scores import Scores
from fairpost.tables.shares import GroupColumns


class Frame(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    method: str
    settings: dict[str, Any]  # for the reader: no decision depends on them
    classes: Classes | None  # None where the decision is a number
    scores: Scores | None
    using: tuple[str, ...]
    bins: dict[str, tuple[float, ...] | str]
    missing: tuple[str, ...] = ()  # the values of categorical columns that are read as empty
    groupings: tuple[GroupColumns, ...] = ()  # those that its requirements name
    key: tuple[str, ...]  # empty where there is no lottery
    seed: int

    def required_scores(self) -> Scores:
        """Rules that read a score call this in `check`, so that a file with none is refused."""
        if self.scores is None:
            raise ValueError("these rules need a score")
        return self.scores

    def required_classes(self) -> Classes:
        if self.classes is None:
            raise ValueError("these rules need classes")
        return self.classes
