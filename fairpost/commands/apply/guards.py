"""What stops `apply` on new rows that have gone wrong, and what it only warns of."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fairpost.commands.apply.budgets import broken_budgets
from fairpost.errors import FairpostError, printable
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Requirement
from fairpost.metrics.verdicts import judge
from fairpost.pipeline.deciding import Outcome
from fairpost.pipeline.drift import MANY_UNSEEN, RESCALE
from fairpost.policies.policy import PolicyDefinition


class BrokenBudget(Exception):
    """Raised while the output is open, so that a stream ends broken. The status is 1."""

    def __init__(self, outcome: Outcome, finding: str) -> None:
        self.outcome, self.finding = outcome, finding


@dataclass(frozen=True)
class Guard:
    policy: PolicyDefinition
    place: str
    budgets: Sequence[Requirement]
    allow_drift: bool
    most_unseen: float  # the share of the rows that may fall through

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
        for plainly, words in outcome.changes:
            if plainly:
                raise FairpostError(
                    f"{self.place}: {words}. Give it the fitted unit and spellings, or pass "
                    "--allow-drift."
                )
        if broken := list(broken_budgets(self.budgets, outcome.tallied)):
            raise BrokenBudget(
                outcome,
                f"Stopped, and no file was written. {' '.join(broken)} Check the scores and the "
                "rows, fit again, or pass --allow-drift.",
            )


def is_clear_miss(requirement: Requirement, tallied: LabelledTally, intervals: Intervals) -> bool:
    """Whether chance does not explain the miss: the whole interval fails."""
    verdict = judge(requirement, tallied, intervals=intervals, by_interval=True, strict=False)
    return verdict.outcome == "fail"


def warn(findings: Iterable[str]) -> None:
    """To standard error, unless the program that calls has set up logging in its own way."""
    for finding in findings:
        logging.getLogger("fairpost").warning("fairpost: %s", printable(finding))
