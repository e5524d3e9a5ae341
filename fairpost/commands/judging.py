"""Which decisions `report` and `check` judge, and the pass that counts them."""

import shlex
from collections.abc import Mapping
from dataclasses import field, replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.commands.meanings import completed, only_confirms, reading_as
from fairpost.commands.options import JudgingOptions
from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.names import NUMBER, canonical
from fairpost.pipeline.inputs import find_roles, people_key
from fairpost.pipeline.threshold import require_on_scale
from fairpost.reports.model import Fact
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Classes
from fairpost.tables.keys import fingerprints
from fairpost.tables.numbers import number_text
from fairpost.tables.roles import Roles, ScoredRoles, require_score
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

_OTHER_SCALE = "Fix the row or, for scores on another scale, pass --threshold T or --logits."


@frozen
class Judged:
    """The decisions in a column or, in rows with neither that nor a score, none."""

    roles: Roles
    column: str | None = None
    meanings: Mapping[str, str] = field(default_factory=dict)  # by canonical value
    threshold: float | None = None
    at_median: bool = False  # the threshold is the rows' median score

    @classmethod
    def find(cls, source: Source, options: JudgingOptions) -> "Judged":
        by_threshold, column = options.threshold is not None, None
        # What `calibrate` writes as its decision is a score to the other commands.
        is_decided = source.has("decision") and "decision" not in map(canonical, options.score)
        if options.spec and options.from_spec("threshold") and is_decided:
            raise FairpostError(
                f"{options.spec.path} gives a threshold, and {source.name} has a column "
                '"decision". Say which to judge with --decision decision or --threshold T.'
            )
        if options.decision or (is_decided and not by_threshold):
            column = source.column(options.decision or "decision")
        stated = options.decision_means
        if column is None:
            options.refuse_unused("decision_means", "no column is judged. Add --decision COL")
            options.refuse_unused("actions", "no column is judged. Add --decision COL")
            stated = {}
        roles = find_roles(
            reading_as(source, [column or ""], stated),
            options,
            outcomes=[column] if column else [],
            task="binary" if by_threshold else None,
            actions=options.action_names() if column else (),
        )
        roles = replace(roles, key=people_key(source, options.key, options))
        if by_threshold:
            scored = require_score(source, roles)
            if len(scored.classes or ()) != 2:
                raise FairpostError("--threshold needs a task with two classes.")
            require_on_scale(source, [scored.scores], options.threshold, gate=True)
            return JudgedScore(scored, threshold=options.threshold)
        if roles.scores and not column:
            return JudgedScore(roles.with_scores(roles.scores))
        if column and roles.classes and not stated:
            _refuse_probabilities(source, column, roles.classes.decisions)
        return cls(roles, column, completed(stated, roles.classes and roles.classes.decisions))

    @property
    def is_stated(self) -> bool:
        return self.column is not None or self.threshold is not None

    def if_reversed(self) -> str | None:
        """The way out for decisions that run against the labels, unless they are meant so."""
        classes, scores = self.roles.classes, self.roles.scores
        if classes is None or only_confirms(self.meanings, classes.decisions):
            return None
        if self.meanings:
            return "Check --decision-means and --label."
        if self.column or scores is None:
            other, positive = classes.names[:2]
            return (
                f"If the decision {quote(positive)} stands for the class {quote(other)}, pass "
                f"--decision-means {positive}={other}; if it is right, {positive}={positive}."
            )
        way_out = "Drop" if scores.lower_is_positive else "If low means positive, pass"
        return f"{way_out} --lower-is-positive, or check --positive."

    def refuse_unread_score(self, options: JudgingOptions, reader: str) -> None:
        """For a run in which no threshold and no `reader`, such as a requirement, takes it."""
        way_out = "Add one that does"
        if self.column:
            way_out = f"To judge it in place of the column {quote(self.column)}, "
            way_out += "add --threshold T" if self.roles.classes else "name it with --decision"
        for name in ("score", "lower_is_positive", "logits"):
            options.refuse_unused(name, f"no {reader} reads the score. {way_out}")

    def decisions(self, batch: Batch) -> Any:
        column, classes = self.column or "decision", self.roles.classes
        if classes:
            return classes.decisions.codes(batch, column)
        return batch.numbers(column, optional=True) if self.roles.label else batch.amounts(column)

    def fact(self) -> Fact:
        return Fact("decisions", self.column, f"Judged: the column {quote(self.column)}.")

    def prepared(self, source: Source, plan: TallyPlan) -> tuple[Source, TallyPlan]:
        """The source and the plan, reading each column of decisions as it is meant."""
        # Earlier decisions, which `of=` and churn name, are written as the judged ones are.
        others = (column for column in plan.others if column != self.roles.label)
        source = reading_as(source, [self.column or "", *others], self.meanings)
        if self.column and (classes := self.roles.classes) and plan.others:
            # Churn's other column must spell the classes as the label or the decision does.
            spelled = source.head(self.column).outcomes(self.column).present()
            if (
                not set(map(canonical, spelled))
                <= classes.decisions.spellings(synonyms=False).keys()
            ):
                plan = replace(plan, others=dict.fromkeys(plan.others, True))
        return source, plan

    def count(
        self, source: Source, plan: TallyPlan, *, decisions: bool = True, last: bool = True
    ) -> LabelledTally:
        """Tallies the rows by the plan, in one pass."""
        source, plan = self.prepared(source, plan)
        work = partial(self._count, plan, decisions)
        tallied = plan.finish(scan(source, work, last=last))
        if faults := [pieces.fault for pieces in tallied.pieces.values() if pieces.fault]:
            raise FairpostError(
                f"{source.name}: {faults[0]}. Add those columns into one, or bring probabilities "
                "that say more of each person."
            )
        return replace(tallied, meanings={**source.reading.aliases, **self.meanings})

    def _count(self, plan: TallyPlan, decisions: bool, batch: Batch) -> Counted:
        if self.roles.key:
            fingerprints(batch, self.roles.key)  # refuses a row whose person is not known
        return plan.count(batch, {DECISION: self.decisions(batch)} if decisions else None)


def _refuse_probabilities(source: Source, column: str, classes: Classes) -> None:
    """`calibrate` and `prepend` write them as their decisions."""
    rows, known = source.head(column).outcomes(column).rows_by_spelling(), classes.spellings()
    fractions = (x for x in rows if NUMBER.fullmatch(x) and 0 < float(x) < 1)
    others = [x for x in fractions if canonical(x) not in known]
    if 2 * sum(map(rows.__getitem__, others)) > sum(rows.values()):
        raise FairpostError(
            f"{source.name}: the column {quote(column)} holds probabilities, such as "
            f"{quote(others[0])}, and not classes. Judge them with --score {shlex.quote(column)}."
        )


@frozen
class JudgedScore(Judged):
    """The score against a threshold or, with none, the model's own decisions."""

    roles: ScoredRoles

    def decisions(self, batch: Batch) -> Any:
        classes, scores = self.roles.classes, self.roles.scores
        if self.threshold is not None:
            return scores.beyond(batch, self.threshold)
        if classes is None:
            return scores.raw(batch)
        if scores.width == 1 and not scores.logits:
            outside = np.abs(scores.raw(batch) - 0.5) > 0.5001
            if outside.any():
                amounts = "" if self.roles.label else " For amounts, pass --task regression."
                way_out = _OTHER_SCALE + amounts
                batch.reject(scores.columns[0], outside, "is not a probability", way_out)
        return scores.likeliest(batch)

    def fact(self) -> Fact:
        scores = self.roles.scores
        sign, side = ("<", "below") if scores.lower_is_positive else (">", "above")
        if self.at_median:
            rule = f"the score is {side} the median of all rows, {self.threshold:.10g}"
            return Fact("median", self.threshold, f"Judged: positive where {rule}.")
        if self.threshold is not None:
            rule = f"{scores.name} {sign} {number_text(self.threshold)}"
            return Fact("decisions", rule, f"Judged: positive where {rule}.")
        if self.roles.classes is None:
            rule = f"the predictions in {quote(scores.columns[0])}"
        elif scores.width > 2:
            rule = "the likeliest class"
        else:
            rule = f"positive where {scores.name} {sign} {scores.even:g}"
        return Fact("decisions", rule, f"Judged: the model's own decisions, {rule}.")
