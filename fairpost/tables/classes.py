"""The classes of a task, the actions that can be decided, and the spellings of both."""

from __future__ import annotations

import re
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, listing, quote, suggestion
from fairpost.names import canonical
from fairpost.tables.arrays import Ints
from fairpost.tables.batch import Batch
from fairpost.tables.numbers import ABSENT

MAX_CLASSES = 1_000
MAX_ACTIONS = 100
NEGATIVES = ("0", "false", "no")
POSITIVES = ("1", "true", "yes")


class Classes(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Of two classes the second is the positive one. Code `len(classes)` stands for no value.

    Labels are coded by `names`, and decisions by `decisions.names`. Those differ under --actions.
    """

    names: tuple[str, ...]
    positive: str | None
    favorable: str | tuple[str, ...] | None
    favorable_stated: bool = False  # by the user, rather than taken to be the positive class
    actions: tuple[str, ...] = ()  # the decisions, where they are not simply the classes

    def __post_init__(self) -> None:
        if not 2 <= len(set(map(canonical, self.names)) - {""}) == len(self.names) <= MAX_CLASSES:
            raise ValueError(f"there must be 2 to {MAX_CLASSES} different classes")
        known = self.positive in (None, *self.names)
        if not (known and set(self.favorable_names) <= set(self.decisions.names)):
            raise ValueError("the positive and favorable classes must be among the classes")
        if len(self.names) == 2 and self.positive != self.names[1]:
            raise ValueError("the second of two classes must be the positive one")

    def __len__(self) -> int:
        return len(self.names)

    @property
    def decisions(self) -> Classes:
        """What a decision can be. Its codes are those of the decisions."""
        if self.actions in ((), self.names):
            return self
        second = self.actions[1] if len(self.actions) == 2 else None
        return Classes(self.actions, second, self.favorable, self.favorable_stated, self.actions)

    @property
    def class_codes(self) -> Ints:
        """[decisions + 1]: the class that each counts as, or -1; then the code for no value."""
        if not self.actions:
            return np.arange(len(self) + 1)
        found = map(self.find, self.actions)
        return np.array([*(-1 if code is None else code for code in found), len(self)])

    @property
    def decision_codes(self) -> Ints:
        """[classes]: the decision that counts as each, or -1."""
        codes = {code: decision for decision, code in enumerate(self.class_codes.tolist())}
        return np.array([codes.get(code, -1) for code in range(len(self))])

    @property
    def predicts(self) -> bool:
        """Whether some decision counts as a class, and so can be right."""
        return bool((self.decision_codes >= 0).any())

    @property
    def positive_decision(self) -> str | None:
        """The decision that `selection_rate` counts unless it names another."""
        code = -1 if self.positive is None else self.decision_codes[self.index(self.positive)]
        return None if code < 0 else self.decisions.names[code]

    @property
    def _noun(self) -> str:
        return "action" if self.actions == self.names else "class"

    def acting(self, actions: Sequence[str]) -> Classes:
        """With the decisions that --actions names, if any."""
        if not actions:
            return self
        codes = map(self.find, actions)
        meant = {canonical(a) if c is None else c for a, c in zip(actions, codes, strict=True)}
        if not 2 <= len(meant - {""}) == len(actions) <= MAX_ACTIONS:
            raise FairpostError(
                f"--actions {quote(','.join(actions))}: name 2 to {MAX_ACTIONS} different actions, "
                "as in approve,refer,decline."
            )
        named = Classes(self.names, self.positive, None, actions=tuple(actions))
        return msgspec.structs.replace(named, favorable=named.positive_decision)

    @property
    def favorable_names(self) -> tuple[str, ...]:
        return (self.favorable,) if isinstance(self.favorable, str) else self.favorable or ()

    @property
    def favored(self) -> list[int]:
        """The codes of the favorable decisions."""
        return [self.decisions.names.index(name) for name in self.favorable_names]

    @property
    def favorable_text(self) -> str:
        return " or ".join(self.favorable_names)

    @property
    def favorable_is_assumed(self) -> bool:
        return not self.favorable_stated and self.favorable_names == (self.positive_decision,)

    def favoring(self, values: Sequence[str]) -> Classes:
        """With the favorable classes that the user named, if any."""
        if not values:
            return self
        among = self.decisions
        codes = {among.named_by("--favorable", value) for value in values}
        if len(codes) == len(among):
            raise FairpostError(f"--favorable names every {among._noun}. Name only the good ones.")
        names = tuple(among.names[code] for code in sorted(codes))
        favorable = names if names[1:] else names[0]
        return Classes(self.names, self.positive, favorable, True, self.actions)

    def find(self, value: str) -> int | None:
        """The code of the class, however it is spelled."""
        code = self.spellings().get(canonical(value), len(self))
        return code if code < len(self) else None

    def named_by(self, option: str, value: str) -> int:
        """The code of the class that an option names."""
        if (code := self.find(value)) is None:
            hint = suggestion(value, self.names)
            raise FairpostError(f"{option} {quote(value)} is no {self._noun}. {hint}")
        return code

    def spellings(self, *, synonyms: bool = True) -> dict[str, int]:
        """Codes by canonical spelling. Yes, true and 1 are synonyms where one is a class."""
        own = [canonical(name) for name in self.names]
        codes = dict.fromkeys(ABSENT, len(self))
        if synonyms and len(own) == 2 and sum(name in POSITIVES for name in own) == 1:
            yes = int(own[1] in POSITIVES)
            if own[1 - yes] in (*NEGATIVES, "-1"):
                codes |= dict.fromkeys(POSITIVES, yes)
                codes |= dict.fromkeys(NEGATIVES[own[1 - yes] == "-1" :], 1 - yes)
        return codes | {name: code for code, name in enumerate(own)}

    def index(self, name: object) -> int:
        if (code := self.find(str(name))) is None:
            hint = suggestion(str(name), self.names)
            raise FairpostError(f"no {self._noun} {quote(name)}. {hint}")
        return code

    def codes(self, batch: Batch, column: str, *, synonyms: bool = True) -> Ints:
        """[rows]: each row's class. Do not write to the result."""
        return batch.once(
            (canonical(column), self, synonyms), lambda: self._codes(batch, column, synonyms)
        )

    def _codes(self, batch: Batch, column: str, synonyms: bool) -> Ints:
        values, known = batch.outcomes(column), self.spellings(synonyms=synonyms)
        recoded = [known.get(canonical(level), -1) for level in values.levels]
        if recoded == list(range(len(recoded))):
            return values.codes
        codes = values.recode(recoded)
        if -1 in recoded and (codes < 0).any():
            way_out = (
                "Fix the row, or pass --alias VALUE=CLASS, --actions A,B,…, --task multiclass or "
                "--skip-invalid."
            )
            if canonical(column) in batch.reading.meanings:
                way_out = "Fix the row, or give its class with another --decision-means."
            problem = f"is not one of the classes {listing(self.names)}"
            if self._noun == "action":
                problem = f"is not one of the actions {listing(self.names)}"
                way_out = "Fix the row, add it to --actions, or pass --skip-invalid."
            batch.reject(column, codes < 0, problem, way_out)
        return codes

    @property
    def typed(self) -> list[int] | list[bool] | list[str]:
        """The names as integers or booleans where they all are, else as text."""
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self.names):
            return [int(name) for name in self.names]
        if set(self.names) == {"false", "true"}:
            return [name == "true" for name in self.names]
        return list(self.names)

    def array(self, codes: Ints) -> pa.Array:
        """Codes as a column to write, in the type of `typed`."""
        if self.names == ("0", "1"):
            return pa.array(codes.astype(np.int64))
        if isinstance((typed := self.typed)[0], str):
            return text_array(codes, self.names)
        return pa.array(np.array(typed).take(codes))


def text_array(codes: Ints, values: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(values, pa.string()))
