"""The options of `apply`."""

from typing import Literal

from fairpost.commands.options import GateOptions
from fairpost.options.groupings import GroupingOptions
from fairpost.options.kinds import Choice, Flag
from fairpost.options.repeated import Columns
from fairpost.options.shared import RowOptions


class ApplyOptions(GroupingOptions, RowOptions, GateOptions):
    """Decide the rows of FILE with POLICY, and write them with a decision column.

    The same policy and row always get the same decision. The report gives the policy's own
    requirements on the new rows, and any drift in the scores. Where these rows plainly break the
    policy's limit on the share or number of a decision, nothing is written and the status is 1.
    With --require, the same holds unless `check` would pass every requirement. One pass, in
    constant memory.

    \b
    fairpost apply policy.json new.parquet -o decisions.parquet
    """

    command = "apply"
    summary = "Decide new rows with a saved policy."
    prints_rows = True

    unseen: Choice[Literal["refuse", "pooled"] | None] = Choice(
        "What to do with a --using value that the fit never saw: stop, or use the rule that was "
        "fitted on all rows. If given, refuse also stops on a --feature's rare or new category.",
        otherwise="refuse; in a prepend policy, refuse only when such rows are many",
    )
    allow_drift: Flag = Flag(
        "Decide even if scores or features seem to be on another scale, or the policy's budget is "
        "plainly broken."
    )
    score: Columns = Columns("The score, if its column has another name now.")
    key: Columns = Columns(
        "The key, if its column has another name now or the policy names none. Intervals count "
        "people by it."
    )
    logits: Flag = Flag("Refuse a policy that was not fitted on logits.")

    def check(self) -> None:
        super().check()
        if not self.require:
            self.refuse_unused("expect_rows", "there is no requirement to judge. Add --require")
