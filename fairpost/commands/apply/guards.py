"""What stops `apply` on new rows that have gone wrong, and what it only warns of."""

from collections.abc import Mapping, Sequence

from fairpost.commands.apply.budgets import broken_budgets
from fairpost.commands.apply.drift import MANY_UNSEEN, feature_changes
from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Requirement
from fairpost.metrics.verdicts import Figure, Verdict, judge
from fairpost.pipeline.deciding import Outcome
from fairpost.policies.policy import RESCALE, PolicyDefinition
from fairpost.tables.batch import Batch


class BrokenBudget(Exception):
    """Raised while the output is open, so that a stream ends broken. The status is 1."""

    def __init__(self, outcome: Outcome, figures: Mapping[str, Figure]) -> None:
        self.outcome, self.figures = outcome, figures


@frozen
class Guard:
    policy: PolicyDefinition
    place: str
    budgets: Sequence[Requirement]
    allow_drift: bool
    most_unseen: float  # the share of the rows that may fall through

    def screen(self, batch: Batch) -> None:
        if not self.allow_drift:
            self.policy.screen(batch)

    def __call__(self, outcome: Outcome) -> None:
        unseen, rows = outcome.unseen, outcome.tallied.rows
        if unseen.rows >= MANY_UNSEEN and unseen.rows > self.most_unseen * rows:
            raise FairpostError(
                f"{unseen.first}, and {unseen.rows:,} of {rows:,} rows hold such values, which is "
                f"over --max-excluded {self.most_unseen:g}. Fix the values, fit again, or pass "
                "--unseen pooled to let them fall through."
            )
        if self.allow_drift:
            return
        profile, scores = self.policy.profile, outcome.scores
        if profile and scores is not None and (ranges := profile.other_scale(scores)):
            raise FairpostError(f"{self.place}: {ranges}. {RESCALE}")
        for change in feature_changes(self.policy.rules.inputs(), outcome.extra):
            if change.is_plain:
                raise FairpostError(
                    f"{self.place}: {change.words}. Give it the fitted unit and spellings, or "
                    "pass --allow-drift."
                )
        if broken := broken_budgets(self.budgets, outcome.tallied):
            raise BrokenBudget(outcome, broken)


def is_clear_miss(verdict: Verdict, tallied: LabelledTally, intervals: Intervals) -> bool:
    """Whether it is a miss that chance does not explain: the whole interval fails."""
    if verdict.outcome != "fail":
        return False
    wide = judge(verdict.requirement, tallied, intervals=intervals, by_interval=True, strict=False)
    return wide.outcome == "fail"
