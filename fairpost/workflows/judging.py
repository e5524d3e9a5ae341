"""Which decisions `report` and `check` judge, and the pass that counts them."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.metrics.census import Census, Counted
from fairpost.metrics.evidence import DECISION, Evidence
from fairpost.reports.model import Fact
from fairpost.tables.batch import Batch
from fairpost.tables.names import fold
from fairpost.tables.numbers import number_text
from fairpost.tables.roles import Roles
from fairpost.tables.scan import scan
from fairpost.tables.source import Source
from fairpost.workflows.inputs import find_roles
from fairpost.workflows.options import Options


@dataclass(frozen=True, kw_only=True)
class JudgingOptions(Options):
    decision: str | None = None
    threshold: float | None = None
    missing: tuple[str, ...] = ()

    def empty_values(self) -> frozenset[str]:
        return frozenset(map(fold, self.missing))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decision and self.threshold is not None:
            raise FairpostError("--decision and --threshold each say what to judge. Give one.")
        if not math.isfinite(self.threshold or 0):
            raise FairpostError("--threshold must be a finite number.")


@dataclass(frozen=True)
class Judged:
    """A column, the score against a threshold or, with neither, the model's own decisions."""

    roles: Roles
    column: str | None
    threshold: float | None

    @classmethod
    def find(cls, source: Source, options: JudgingOptions) -> "Judged":
        by_threshold, column = options.threshold is not None, None
        if by_threshold and "threshold" in options.from_spec and source.has("decision"):
            raise FairpostError(
                f'{options.spec} gives a threshold, and {source.name} has a column "decision". '
                "Say which to judge with --decision decision or --threshold T."
            )
        if options.decision or (source.has("decision") and not by_threshold):
            column = source.column(options.decision or "decision")
        roles = find_roles(
            source,
            options,
            needs_score=by_threshold,
            outcomes=[column] if column else [],
            task="binary" if by_threshold else None,
        )
        if by_threshold and len(roles.classes or ()) != 2:
            raise FairpostError("--threshold needs a task with two classes.")
        return cls(roles, column, options.threshold)

    @property
    def is_stated(self) -> bool:
        return self.column is not None or self.threshold is not None

    def decisions(self, batch: Batch) -> Any:
        classes, scores = self.roles.classes, self.roles.scores
        if self.column and classes:
            return classes.codes(batch, self.column)
        if self.column:
            return batch.numbers(self.column, optional=True)
        assert scores
        if self.threshold is not None:
            return scores.beyond(batch, self.threshold)
        if classes and scores.width == 1 and not scores.logits and len(batch):
            outside = np.abs(scores.raw(batch) - 0.5) > 0.5001
            if outside.any():
                way_out = (
                    "Fix the row or, for scores on another scale, pass --threshold T or --logits."
                )
                batch.reject(scores.columns[0], outside, "is not a probability", way_out)
        return scores.likeliest(batch) if classes else scores.raw(batch)

    def fact(self) -> Fact:
        scores = self.roles.scores
        if self.column:
            return Fact("decisions", self.column, f"Judged: the column {quote(self.column)}.")
        assert scores
        rule = f"{scores.name} {'<' if scores.lower_is_positive else '>'} "
        if self.threshold is not None:
            rule += number_text(self.threshold)
            return Fact("decisions", rule, f"Judged: positive where {rule}.")
        rule = (
            "the likeliest class" if scores.width > 2 else f"positive where {rule}{scores.even:g}"
        )
        rule = rule if self.roles.classes else f"the predictions in {quote(scores.columns[0])}"
        return Fact("decisions", rule, f"Judged: the model's own decisions, {rule}.")

    def count(self, source: Source, census: Census, *, decisions: bool = True) -> Evidence:
        """The last pass over the rows."""
        if self.column and (classes := self.roles.classes) and census.others:
            # Churn's other column must spell the classes as the label or the decision does.
            spelled = source.head(self.column).outcomes(self.column).present()
            if not set(map(fold, spelled)) <= classes.spellings(synonyms=False).keys():
                census = replace(census, others=dict.fromkeys(census.others, True))
        work = partial(_count, self, census) if decisions else census.count
        return census.evidence(scan(source, work, last=True))


def _count(judged: Judged, census: Census, batch: Batch) -> Counted:
    return census.count(batch, {DECISION: judged.decisions(batch)})
