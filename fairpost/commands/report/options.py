"""The options of `report`."""

from fairpost.commands.options import JudgingOptions
from fairpost.errors import FairpostError
from fairpost.options.groupings import GroupingOptions
from fairpost.options.kinds import Flag, Whole
from fairpost.options.repeated import ColumnPairs


class ReportOptions(GroupingOptions, JudgingOptions):
    """Audit the decisions in FILE: rates, gaps and ratios by group, each with its interval.

    It judges the decision column, or score > T with --threshold, or else the model's own
    decisions. One pass in constant memory; ranking metrics and regressions take one more.

    \b
    fairpost report decisions.parquet --group sex --group race
    """

    command = "report"
    summary = "Metrics overall and by group, with intervals."

    suppress: Whole[int] = Whole(
        "Hide the figures of groups under N rows, and any that would give them away.",
        default=0,
        least=0,
    )
    impact: Flag = Flag("Add the adverse-impact tables of hiring and lending audits.")
    reference: ColumnPairs = ColumnPairs(
        "The group to which impact ratios compare.",
        otherwise="the highest",
        metavar="COL=VALUE",
        example="sex=Male",
    )

    def check(self) -> None:
        super().check()
        if self.reference and not self.impact:
            raise FairpostError("--reference shapes the --impact tables. Add it.")
