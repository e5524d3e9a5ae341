"""The pass in which a policy decides the real rows, which are written and counted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LabelledTally
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.options.shared import RowOptions, RunOptions
from fairpost.pipeline.run import Run
from fairpost.policies.complete import Complete
from fairpost.policies.outputs import counted_decisions, remember_outputs
from fairpost.policies.policy import Decided, PolicyDefinition
from fairpost.policies.profile import histogram
from fairpost.tables.arrays import Ints
from fairpost.tables.batch import Batch
from fairpost.tables.classes import text_array
from fairpost.tables.scan import scan, scan_and_write

DecisionCounter = Callable[[Batch, Decided], tuple[Counted, Any]]


@frozen
class Unseen:
    """The rows with a value that the fit never saw."""

    rows: int = 0
    first: str = ""  # its place and values

    @classmethod
    def merge(cls, parts: Sequence[Unseen]) -> Unseen:
        return cls(sum(part.rows for part in parts), next((p.first for p in parts if p.rows), ""))


@frozen
class Outcome:
    tallied: LabelledTally
    unseen: Unseen
    scores: Ints | None  # their histogram, for a policy that is fitted to one score
    extra: Any  # whatever else a custom counter gathered


def decide_rows(
    run: Run[RunOptions],
    policy: PolicyDefinition,
    plan: TallyPlan,
    *,
    before: Callable[[Batch], Any] | None = None,
    counter: DecisionCounter | None = None,
    unseen: str | None = None,
    screen: Callable[[Batch], None] | None = None,
    guard: Callable[[Outcome], None] | None = None,
    last: bool = False,
) -> Outcome:
    """`before` gives the decisions to compare with. A later call replaces the rows of this one.

    `screen` sees each batch before it is decided, and `guard` the outcome before the output is
    closed. They raise if the rows must not be delivered.
    """
    options = run.options.part(RowOptions)
    profiled = policy.method != "derandomize" and bool(policy.scores and policy.scores.width == 1)
    counter = counter or partial(_count, plan, before)
    work = _Decider(policy, counter, options.as_, options.explain, unseen, profiled, screen)
    empty = run.source.empty()
    fields = [
        pa.field(name, pa.string() if pa.types.is_dictionary(column.type) else column.type)
        for name, column in work.columns(empty, work.decide(empty)[0]).items()
    ]
    output = run.output(fields, plan.roles)
    with output.opened() if output else nullcontext():
        (counted, extra), luck, strangers, scores = (
            scan_and_write(run.source, work.write, output, last=last)
            if output
            else scan(run.source, work.count, last=last)
        )
        # Inside the block, so that a stream that fails here ends broken.
        if luck:
            luck.check(policy.seed)
        outcome = Outcome(plan.finish(counted), strangers, scores, extra)
        if guard:
            guard(outcome)
        return outcome


def _count(
    plan: TallyPlan, before: Callable[[Batch], Any] | None, batch: Batch, decided: Decided
) -> tuple[Counted, None]:
    earlier = {BEFORE: before(batch)} if before else {}
    decisions = counted_decisions(plan.roles, decided.decisions)
    return plan.count(batch, {DECISION: decisions, **earlier}), None


@frozen
class _Decider:
    """The work on each batch."""

    policy: PolicyDefinition
    counter: DecisionCounter
    name: str  # of the column of decisions
    explain: bool
    unseen: str | None
    profiled: bool  # whether to take the scores' histogram
    screen: Callable[[Batch], None] | None

    @cached_property
    def _complete(self) -> Complete:
        return Complete(self.policy)

    def count(self, batch: Batch) -> tuple[Any, ...]:
        return self.decide(batch)[1]

    def write(self, batch: Batch) -> tuple[Sequence[pa.Array], tuple[Any, ...]]:
        decided, result = self.decide(batch)
        return list(self.columns(batch, decided).values()), result

    def columns(self, batch: Batch, decided: Decided) -> dict[str, pa.Array]:
        """The columns to add to the rows, by name."""
        classes = self.policy.classes and self.policy.classes.decisions
        decisions, outputs = decided.decisions, decided.choice.outputs
        if outputs is None:
            added = {self.name: classes.array(decisions) if classes else pa.array(decisions)}
        elif classes and len(classes) > 2:
            pairs = zip(classes.names, outputs, strict=True)
            added = {f"{self.name}_{name}": pa.array(chances) for name, chances in pairs}
        else:
            added = {self.name: pa.array(outputs[1])}
        if not self.explain:
            return added
        # The number comes first so that no spreadsheet takes a group value for a formula.
        names = self.policy.rules.rule_names(self.policy)
        numbered = [f"rule {number}: {name}" for number, name in enumerate(names, 1)]
        rule = np.zeros(len(decisions), int) if decided.choice.rule is None else decided.choice.rule
        added[f"{self.name}_rule"] = text_array(rule % len(names), numbered)
        if classes and outputs is None:
            for name, chances in zip(classes.names, decided.chances(len(classes)), strict=True):
                added[f"{self.name}_p_{name}"] = pa.array(chances)
        return added | {f"{self.name}_reasons": self._complete.reasons_of(batch)}

    def decide(self, batch: Batch) -> tuple[Decided, tuple[Any, ...]]:
        if self.screen:
            self.screen(batch)
        scores = self.policy.scores
        counts = histogram(scores.raw(batch)) if self.profiled and scores else None
        decided = self.policy.decide(batch, unseen=self.unseen)
        remember_outputs(batch, self.policy, decided)
        self.policy.refuse_overflow(batch, decided)
        unseen, strangers = Unseen(), decided.choice.unseen
        if strangers is not None and strangers.any():
            unseen = Unseen(int(strangers.sum()), self.policy.first_unseen(batch, strangers))
        return decided, (self.counter(batch, decided), decided.luck, unseen, counts)
