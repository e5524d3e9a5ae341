"""The options that say what to judge, and how."""

from fairpost.errors import FairpostError
from fairpost.options.kinds import Column, Number, Rows, Whole
from fairpost.options.repeated import Columns, Pairs
from fairpost.options.shared import (
    MAX_EXCLUDED,
    ActionOptions,
    ClassOptions,
    RequireOptions,
    RunOptions,
    confidence_level,
)


class JudgingOptions(ActionOptions, ClassOptions, RunOptions):
    heading = "What is judged"

    decision: Column[str | None] = Column("The column to judge.", otherwise="decision")
    decision_means: Pairs[str] = Pairs(
        "The class that a value of that column stands for: 1=0 if 1 approves those predicted not "
        "to default.",
        metavar="VALUE=CLASS",
        example="1=0",
    )
    threshold: Number[float | None] = Number("Judge score > T instead.", metavar="T")
    key: Columns = Columns(
        "What identifies the person, where one can have several rows. Intervals then count people.",
        otherwise="each row is a person",
    )
    against: Rows = Rows(
        "The rows of an earlier period, judged in the same way. before(EXPR) is the figure on them."
    )

    def check(self) -> None:
        super().check()
        if self.decision and self.threshold is not None:
            raise FairpostError("--decision and --threshold each say what to judge. Give one.")


class GateOptions(RequireOptions, ActionOptions, ClassOptions, RunOptions):
    heading = "Requirements"

    confidence: Number[float | None] = confidence_level(
        "Pass only if the whole interval at this level does; fail only if none of it does."
    )
    max_excluded: Number[float] = Number(
        "The share of rows that a requirement may leave out, as unlabelled, undecided, invalid or "
        "in no compared group.",
        default=MAX_EXCLUDED,
        least=0,
        most=1,
        metavar="SHARE",
    )
    expect_rows: Whole[int | None] = Whole("Never pass a file of another length.", least=0)
