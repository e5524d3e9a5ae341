"""The options of `report`."""

from fairpost.commands.options import JudgingOptions
from fairpost.errors import FairpostError
from fairpost.options.groupings import GroupingOptions
from fairpost.options.kinds import Flag, Whole
from fairpost.options.repeated import ColumnPairs, Columns


class ReportOptions(GroupingOptions, JudgingOptions):
    """Audit the decisions in FILE: rates, gaps and ratios by group, each with its interval.

    It judges the decision column, or score > T with --threshold, or else the model's own
    decisions. One pass in constant memory; ranking metrics and regressions take one more.

    \b
    fairpost report decisions.parquet --group sex --group race
    """

    command = "report"
    summary = "Metrics overall and by group, with intervals."

    find_groups: Columns = Columns(
        "Search this column, or a glob of them, alone and in pairs, for the groups that do worst "
        "on error, or on the first rate or mean in --metric. Takes two more passes."
    )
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
    within: Columns = Columns(
        "Also give the impact ratios within the strata of this column, such as a risk tier, with "
        "the Cochran-Mantel-Haenszel test."
    )

    def check(self) -> None:
        super().check()
        for name in ("reference", "within"):
            if name in self.given and not self.impact:
                raise FairpostError(f"--{name} shapes the --impact tables. Add it.")
        for name in ("group_probs", "group_flags", "within", "against"):
            if name in self.given and self.suppress:
                raise FairpostError(
                    f"--suppress cannot tell what the figures of {self.declared()[name].flag} "
                    "give away. Drop one of them."
                )
