"""A policy: plain data that decides a row."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.language import parse_requirements
from fairpost.names import canonical, column_words, describe, distinct
from fairpost.policies import lottery
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.evaluation import Evaluation
from fairpost.policies.lowered.form import Lowered
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.profile import Profile
from fairpost.policies.rules import Choice, Rules, ensure
from fairpost.tables.arrays import Floats, Hashes, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Classes
from fairpost.tables.dates import PERIODS
from fairpost.tables.features import Feature
from fairpost.tables.keys import fingerprints
from fairpost.tables.numbers import number_text

OFF_SCALE = 0.51  # from one half: a probability is allowed some rounding
_POINTS = 100
RESCALE = "Put them on the fitted scale or, if it is the same, pass --allow-drift."


@frozen
class Decided:
    decisions: Any  # [rows]: class codes, or numbers
    choice: Choice
    fingerprints: Hashes | None = None  # [rows], where a lottery ran
    luck: lottery.Luck | None = None

    def chances(self, classes: int) -> Floats:
        """[classes, rows]"""
        chances = self.choice.chances
        if chances is None:
            return (self.decisions == np.arange(classes)[:, None]) * 1.0
        return chances if chances.ndim == 2 else np.stack([1 - chances, chances])


class PolicyDefinition(Frame, frozen=True, kw_only=True, dict=True):
    # What `apply` reports on, where the new rows allow it.
    label: str | None = None
    indicator: Classes | None = None  # the label's classes, where a number is decided for two
    weight: str | None = None
    requirements: tuple[str, ...] = ()
    min_group_size: int = 0
    min_group_share: float = 0.0
    profile: Profile | None = None
    rules: Rules

    def check(self) -> None:
        """Raise ValueError unless the parts fit together."""
        for edges in self.bins.values():
            if isinstance(edges, str):
                ensure(edges in PERIODS, "the period of bins must be a known one")
            else:
                ensure(edges and (np.diff(edges) > 0).all(), "the edges of bins must rise")
        if self.scores:
            width, positions = self.scores.width, self.scores.positions
            count = len(self.classes or self.indicator or ())
            ensure(width == count or (width == 1 and count <= 2), "each class needs a score")
            ordered = positions is None or sorted(positions) == list(range(max(width, 2)))
            ensure(self.scores.columns and ordered, "the scores' positions must be 0, 1, …")
        ensure(0 <= self.min_group_share <= 1, "min_group_share must be from 0 to 1")
        ensure(self.profile is None or self.scores, "a profile needs a score")
        ensure(self.indicator is None or len(self.indicator) == 2, "an indicator has two classes")
        try:
            parse_requirements(self.requirements)
            self.rules.check(self)
        except FairpostError as error:
            raise ValueError(str(error)) from error

    def columns(self) -> tuple[str, ...]:
        """Every column that a decision can depend on."""
        scores = self.scores.columns if self.scores else ()
        return distinct([*scores, *self.using, *self.rules.columns(), *self.key])

    @property
    def reads_logits(self) -> bool:
        return any(model.logits for model in self.rules.models(self))

    @property
    def writes_probabilities(self) -> bool:
        """In place of the class, which is then the likeliest one."""
        return bool(self.lowered.outputs)

    @cached_property
    def lowered(self) -> Lowered:
        return self.rules.lower(self)

    @cached_property
    def _program(self) -> Evaluation:
        form = self.lowered
        singles = [
            x for x in (form.fixed, form.rule, form.unseen, form.fingerprint) if x is not None
        ]
        return Evaluation([*form.inputs, *form.chances, *form.values, *form.outputs, *singles])

    def _choose(self, batch: Batch) -> Choice:
        form, values = self.lowered, self._program(batch)

        def stacked(nodes: Sequence[Node]) -> Any:
            return np.stack([values[x] for x in nodes]) if nodes else None

        fixed, rule, unseen, lots = (
            None if x is None else values[x]
            for x in (form.fixed, form.rule, form.unseen, form.fingerprint)
        )
        if fixed is not None and fixed.dtype == bool:
            fixed = fixed.view(np.int8)
        is_binary = len(form.chances) == 1 and not form.values
        chances = values[form.chances[0]] if is_binary else stacked(form.chances)
        return Choice(
            fixed, chances, stacked(form.values), rule, unseen, lots, stacked(form.outputs)
        )

    @property
    def expects_probabilities(self) -> bool:
        """Whether the fitted scores lay from 0 to 1, so that any other is a fault."""
        is_probability = self.classes and self.profile and self.profile.is_probability
        return bool(is_probability) and not self.reads_logits

    @property
    def expects_points(self) -> bool:
        """Whether the fitted scores lay so far above 1 that a probability is a fault."""
        lowest = self.profile.scores[:1] if self.classes and self.profile else ()
        return bool(lowest) and lowest[0] > _POINTS

    def screen(self, batch: Batch) -> None:
        """Refuse points where the fitted scores were probabilities, and the other way round."""
        if not (self.expects_probabilities or self.expects_points):
            return
        scores = self.required_scores()
        raw = scores.raw(batch)
        if self.expects_points:
            if (fractions := (raw > 0) & (raw < 1)).any():
                problem = f"is a probability, and the policy was fitted on scores over {_POINTS}"
                batch.reject(scores.columns[0], fractions, problem, RESCALE)
        elif len(raw) and max(0.5 - raw.min(), raw.max() - 0.5) > OFF_SCALE:
            problem = "is outside 0 to 1, the scale on which the policy was fitted"
            batch.reject(scores.columns[0], np.abs(raw - 0.5) > OFF_SCALE, problem, RESCALE)

    @cached_property
    def spelled(self) -> tuple[str, ...]:
        """The columns whose float32 is read as its spelling, since an amount keeps every digit."""
        models = () if self.classes else self.rules.models(self)
        return distinct(column for model in models for column in model.columns)

    def refuses(self, unseen: str | None) -> bool:
        """Whether a value that the fit never saw is refused, under this --unseen."""
        return unseen == "refuse" if unseen else not self.rules.falls_through

    def only_named(self, unseen: str | None) -> list[Feature]:
        """The features that must hold one of their categories, under this --unseen.

        A feature keeps no trace of a rare category, so one cannot be told from an unseen one.
        """
        features = self.rules.inputs() if unseen == "refuse" else ()
        return [one for one in features if one.values is not None and not one.flags]

    def decide(self, batch: Batch, *, unseen: str | None = None) -> Decided:
        """`unseen` is "refuse" or "pooled", for rows with values that the fit never saw.

        By default they are refused, unless the rules let them fall through.
        """
        for feature in self.only_named(unseen):
            feature.refuse_others(batch)
        choice = self._choose(batch.as_spelled(self.spelled))
        if self.refuses(unseen) and choice.unseen is not None and choice.unseen.any():
            raise FairpostError(
                f"{self.first_unseen(batch, choice.unseen)}. Fix the value, fit again, or pass "
                "--unseen pooled to decide such rows by the rule fitted on all rows."
            )
        if choice.chances is None:
            return Decided(choice.fixed, choice)
        lots = choice.fingerprints
        if lots is None:
            if not self.key:
                raise FairpostError("the policy holds a lottery and names no key. Fit it again.")
            lots = fingerprints(batch, self.key)
        picked = lottery.pick(choice.chances, lottery.draws(lots, self.seed))
        luck = lottery.Luck.of(choice.chances, picked, lots)
        if choice.values is None:
            return Decided(picked, choice, lots, luck)
        return Decided(choice.values[picked, np.arange(len(picked))], choice, lots, luck)

    def refuse_overflow(self, batch: Batch, decided: Decided) -> None:
        if not self.classes and not np.isfinite(decided.decisions).all():
            place = batch.place(int(np.isfinite(decided.decisions).argmin()))
            raise FairpostError(
                f"{place}: the decision overflows. Check {quote(self.columns()[0])}."
            )

    def first_unseen(self, batch: Batch, unseen: Mask) -> str:
        """The place and the values of the first such row."""
        row, columns = int(unseen.argmax()), self.rules.categorical(self)
        axes = [batch.categories(column) for column in columns]
        cell = describe(columns, [axis.levels[axis.codes[row]] for axis in axes])
        return f"{batch.place(row)}: the fit never saw {quote(cell, 200)}"

    def describe(self) -> list[str]:
        """Everything but the rules, in words."""
        lines = [f"Reads: {', '.join(self.columns())}."]
        if self.reads_logits:
            lines.append("The scores are logits.")
        if classes := self.classes:
            roles = {"Positive": classes.positive_decision, "Favorable": classes.favorable_text}
            named = "".join(f" {role}: {name}." for role, name in roles.items() if name)
            verb = "Gives probabilities of" if self.writes_probabilities else "Decides among"
            lines.append(f"{verb}: {', '.join(classes.decisions.names)}.{named}")
        else:
            lines.append("Decides a number.")
        if self.key:
            lines.append(f"Lottery: by {', '.join(self.key)}, with seed {self.seed}.")
        for column, edges in self.bins.items():
            if not isinstance(edges, str):
                lines.append(f"Cuts {column} at {', '.join(map(number_text, edges))}.")
        for grouping in self.groupings:
            columns = column_words(grouping.columns, ", ")
            lines.append(f"Measures {grouping.name} by the {grouping.kind} in {columns}.")
        if self.missing:
            lines.append(f"Reads as an empty cell: {', '.join(self.missing)}.")
        return lines + [f"Fitted to meet: {text}" for text in self.requirements]

    def canonical_bins(self) -> dict[str, tuple[float, ...] | str]:
        return {canonical(column): edges for column, edges in self.bins.items()}
