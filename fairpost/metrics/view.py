"""A tally's entries as one metric sees them: for one scope, decision column and class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.amount_terms import NOT_IN_THIS_FIT, AmountView, KnotView
from fairpost.metrics.amounts import Amount
from fairpost.metrics.labelled_tally import (
    CONFIDENCE_BIN,
    LABEL,
    LOSS_BIN,
    LabelledTally,
    score_sum,
)
from fairpost.metrics.membership import Scope
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import Apply, Background, Constant, Ranked, Rate, Term, Total
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.classes import Classes

CALIBRATION_BINS = 10


@frozen
class View:
    """What a metric's definition is written with. Every array is [entries]."""

    tallied: LabelledTally
    scope: Scope
    metric: str
    axis: str  # of the decisions that are judged
    against: str | None  # churn's other axis
    chosen_class: str | None  # or action
    used: set[str]  # the axes read so far, whose variation an interval must allow for
    around: Callable[[], Background] | None = None  # of a scope that is some of the rows
    score: str = ""  # the canonical name of the score in `of=`, if any
    amount: Amount | None = None

    @property
    def tally(self) -> Tally:
        return self.tallied.tally

    @property
    def classes(self) -> Classes:
        if self.tallied.classes is None:
            raise FairpostError(f"{self.metric} is for classes, and the label holds amounts.")
        return self.tallied.classes

    def _codes(self, axis: str) -> Ints:
        self.used.add(axis)
        return self.tally.codes(axis)

    @property
    def label(self) -> Ints:
        return self._codes(LABEL)

    @property
    def decision(self) -> Ints:
        # With the label too, so that all the rates of a table share their draws.
        self.used.add(LABEL)
        return self._codes(self.axis)

    @property
    def predicted(self) -> Ints:
        """The class that the decision counts as; -1 for an action that is none."""
        if not self.classes.predicts:
            raise FairpostError(
                f"{self.metric} sets decisions against labels, and no action has a class's name. "
                f"Count rows, as in count[decision == {quote(self.classes.actions[0])} and "
                f"label == {quote(self.classes.names[0])}]."
            )
        return self.classes.class_codes[self.decision]

    @property
    def other(self) -> Ints:
        return self._codes(str(self.against))

    @property
    def labelled(self) -> Mask:
        return self.tallied.labelled

    @property
    def decided(self) -> Mask:
        return self.decision < len(self.classes.decisions)

    @property
    def counted(self) -> Mask:
        """The decided rows of any task, or all the rows where no decision is judged."""
        if self.axis not in self.tally.axes:
            return np.ones(len(self.tally), bool)
        self.used.add(self.axis)
        return ~self.tallied.undecided(self.axis)

    @property
    def judged(self) -> Mask:
        return self.labelled & self.decided

    @property
    def compared(self) -> Mask:
        return self.decided & (self.other < len(self.classes.decisions))

    @property
    def selected(self) -> Mask:
        name, decisions = self.chosen_class, self.classes.decisions
        name = self.classes.positive_decision if name is None else name
        if name is None and self.classes.actions:
            raise FairpostError(
                f"{self.metric} needs one of the actions: write "
                f"{self.metric}({quote(decisions.names[0])})."
            )
        return self.decision == (self.class_code if name is None else decisions.index(name))

    @property
    def class_code(self) -> int:
        if self.chosen_class is not None:
            return self.classes.index(self.chosen_class)
        if self.classes.positive is None:
            raise FairpostError(
                f"with {len(self.classes)} classes {self.metric} needs one of them: write "
                f"{self.metric}({quote(self.classes.names[0])}) or pass --positive VALUE."
            )
        return self.classes.index(self.classes.positive)

    def side(self, of_class: bool) -> str:
        """The class or the rest, in words."""
        code = self.class_code
        if of_class or len(self.classes) == 2:
            return quote(self.classes.names[code if of_class else 1 - code])
        return f"other than {quote(self.classes.names[code])}"

    @property
    def favored(self) -> Mask:
        if not self.classes.favored:
            raise FairpostError("say which class is good for the person with --favorable VALUE.")
        return np.isin(self.decision, self.classes.favored)

    @property
    def amounts(self) -> AmountView | KnotView:
        if self.amount is None:
            raise FairpostError(f"{self.metric} needs a column.")
        if self.tallied.knots is not None:
            return KnotView.of(self.tallied, self.scope, self.amount, self.used)
        name = self.amount.axis(self.axis)
        if name not in self.tally.axes:
            raise FairpostError(NOT_IN_THIS_FIT)
        self.used.add(name)
        return AmountView(self.tally, self.scope, name, self.amount.text)

    def each_class(self) -> list[View]:
        return [replace(self, chosen_class=name) for name in self.classes.names]

    def cell(self, *, actual: bool | None = None, selected: bool | None = None) -> Mask:
        """A row, a column or a cell of the class's two-by-two table."""
        inside = self.judged
        if actual is not None:
            inside &= (self.label == self.class_code) == actual
        if selected is None:
            return inside
        return inside & (self.predicted >= 0) & ((self.predicted == self.class_code) == selected)

    def constant(self, value: float) -> Term:
        return Constant(Fraction(value), len(self.scope))

    def root(self, term: Term) -> Term:
        return Apply("**", (term, self.constant(0.5)))

    def total(self, inside: Mask, among: Mask) -> Term:
        return Total(inside, self.scope, among)

    def rate(self, numerator: Any, denominator: Any, lacking: str = "no labelled rows") -> Term:
        return Rate(numerator, denominator, self.scope, lacking, name=self.metric)

    def _average(self, name: str, over: Mask, inside: Mask | bool = True, span: Any = None) -> Term:
        mass = self.tally.mass
        per_row = self.tally.sums[name] / np.where(mass > 0, mass, 1)
        return Rate(per_row * (over & inside), over, self.scope, "no labelled rows", span, name)

    def mean(
        self, name: str, inside: Mask | bool = True, span: tuple[int, int] | None = None
    ) -> Term:
        """Of a score's loss over the labelled rows, counting only those `inside`."""
        self.used.add(LABEL if self.score else LOSS_BIN)
        return self._average(score_sum(name, self.score), self.labelled, inside, span)

    def overconfidence(self, tenth: int) -> Term:
        """The mean of probability - outcome, counting only the rows in one tenth of [0, 1]."""
        if self.score:
            return self.mean(f"overconfidence {tenth}", span=(-1, 1))
        return self.mean("overconfidence", self._codes(CONFIDENCE_BIN) // 2 == tenth, (-1, 1))

    @property
    def _has_error(self) -> Mask:
        self.used.add(self.axis)
        return self.tallied.has_error(self.axis)

    def error(self, kind: str) -> Term:
        """A regression's mean signed, absolute or squared error."""
        return self._average(f"{kind}{self.axis}", self._has_error)

    def label_moment(self, name: str) -> Term:
        self.used.add(LABEL)
        return self._average(name, self._has_error)

    def ranked(
        self, function: Callable[[Floats, Floats], Floats], hits: bool | None = None
    ) -> Term:
        """For one class or, where there are many and none is named, their mean.

        With `hits`, the positives (True) or the negatives are those of the rows around the scope.
        """
        if self.chosen_class is None and self.classes.positive is None:
            return Apply("mean", tuple(view.ranked(function, hits) for view in self.each_class()))
        background = None
        if hits is not None:
            if self.around is None:
                raise FairpostError(
                    f"{self.metric} sets a group against the other rows. Write "
                    f'min({self.metric}, by=COL) or {self.metric}[COL == "VALUE"].'
                )
            background = replace(self.around(), hits=hits)

        def over(ranking: Tally) -> Ranked:
            entries = self.tally.match_entries(ranking.axes)
            around = background and replace(background, scope=background.scope.take(entries))
            return Ranked(function, ranking, self.scope.take(entries), around, self.score)

        fine, *coarse = self.tallied.rankings[self.score, self.class_code]
        return replace(
            over(fine), coarse=over(coarse[0]) if coarse and self.tally.buckets else None
        )
