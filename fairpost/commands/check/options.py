"""The options of `check`."""

from fairpost.commands.options import GateOptions, JudgingOptions
from fairpost.errors import FairpostError
from fairpost.options.groupings import GroupingOptions
from fairpost.options.kinds import File


class CheckOptions(GroupingOptions, GateOptions, JudgingOptions):
    """Judge each requirement on the decisions in FILE.

    The status is 0 if all hold, 1 if one fails, 3 if none fails but there is too little evidence
    (an undefined rate, a lone group, too many rows left out), and 2 on any error. One pass in
    constant memory.

    \b
    fairpost check decisions.parquet --require 'impact_ratio(sex) >= 0.8'
    """

    command = "check"
    summary = "Gate a release on requirements."
    heading = "Requirements"

    junit: File[str | None] = File("Also write the verdicts as JUnit XML.")

    def check(self) -> None:
        super().check()
        if not self.require:
            raise FairpostError(
                "there is nothing to check. Give --require EXPR, or a --spec with some."
            )
