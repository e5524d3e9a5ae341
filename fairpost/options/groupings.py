"""The options that make a grouping of several columns."""

from fairpost.errors import FairpostError, quote
from fairpost.options.declaration import Options
from fairpost.options.repeated import ColumnPairs


class GroupingOptions(Options):
    heading = "Groups"

    group_probs: ColumnPairs = ColumnPairs(
        "Measure by groups that are known only as probabilities, one column for each. The "
        "matched parts of the columns' names are the groups.",
        metavar="NAME=GLOB",
        example="race='bisg_*'",
    )
    group_flags: ColumnPairs = ColumnPairs(
        "Measure by groups that overlap: 0/1 columns, or one column of lists.",
        metavar="NAME=GLOB",
        example="identity='i_*'",
    )

    def check(self) -> None:
        super().check()
        if both := sorted(self.group_probs.keys() & self.group_flags.keys()):
            raise FairpostError(
                f"--group-probs and --group-flags both make {quote(both[0])}. Rename one."
            )
