"""The options that mean the same in every command that has them."""

from typing import Literal

from fairpost.errors import FairpostError, quote
from fairpost.options.declaration import Options
from fairpost.options.kinds import (
    Cell,
    Cells,
    Choice,
    Column,
    File,
    Flag,
    Formula,
    Number,
    NumberOr,
    Text,
    Whole,
)
from fairpost.options.repeated import Bins, Columns, Files, Formulas, Pairs, Values

MAX_EXCLUDED = 0.1
USUAL_CONFIDENCE = 0.95


def confidence_level(help: str, otherwise: str = "") -> Number[float | None]:
    return Number(help, otherwise=otherwise, least=0.5, most=0.9999, metavar="LEVEL")


class ColumnOptions(Options):
    heading = "Columns"

    score: Columns = Columns(
        "The model's score. For several classes: a glob such as 'p_*', a list or Spark vector "
        "column, or one CLASS=COL for each.",
        otherwise="score",
    )
    logits: Flag = Flag(
        "The scores are raw margins: probabilities are their sigmoid or softmax, and thresholds "
        "are log odds. A policy remembers it."
    )
    label: Column[str | None] = Column("The true outcome.", otherwise="label, if there is one")
    weight: Column[str | None] = Column("Sampling weights.")


class ClassOptions(Options):
    heading = "Classes"

    positive: Cell[str | None] = Cell(
        "The positive class; not needed for 0/1, -1/1, false/true or no/yes."
    )
    favorable: Values = Values("A class that is good for the person.", otherwise="the positive one")
    classes: Cells[str | None] = Cells(
        "The classes, where the rows do not show them all; for a list column, in its order.",
        metavar="A,B,…",
    )
    alias: Pairs[str] = Pairs(
        "Read this word in a label or decision column as that class.",
        metavar="VALUE=CLASS",
        example="Approve=repaid",
    )
    task: Choice[Literal["binary", "multiclass", "regression"] | None] = Choice(
        "The task, where the label leaves it open."
    )
    lower_is_positive: Flag = Flag("A low score means the positive class.")

    def class_names(self) -> list[str]:
        return [name.strip() for name in self.classes.split(",")] if self.classes else []


class ActionOptions(Options):
    heading = "Classes"

    actions: Cells[str | None] = Cells(
        "The decisions, where they are not the classes; for one score, from its lowest values to "
        "its highest. One with a class's name counts as that class.",
        metavar="A,B,…",
    )

    def action_names(self) -> list[str]:
        return [] if self.actions is None else [name.strip() for name in self.actions.split(",")]


class GroupOptions(Options):
    heading = "Groups"

    group: Columns = Columns(
        "Report by this column, and by the intersection of all; never decide by it.",
        otherwise="the columns in --using and in expressions",
    )
    bins: Bins = Bins(
        "Cut numbers or dates into groups: age=25,40,55 or day=week.",
        metavar="COL=EDGE,…",
        example="age=25,40,55",
    )
    missing: Values = Values(
        "A group value or an amount that means an empty cell, such as NA or -999.", metavar="TEXT"
    )
    min_group_size: Whole[int] = Whole(
        "Leave groups under N rows out of comparisons.", default=0, least=0
    )
    min_group_share: Number[float] = Number(
        "Leave groups under this share of the rows out of comparisons.",
        default=0,
        least=0,
        most=1,
        metavar="SHARE",
    )


class PrintingOptions(Options):
    heading = "Report"

    format: Choice[Literal["text", "json", "markdown", "html"]] = Choice(
        "The format of the printed report.", default="text"
    )


class ReportingOptions(PrintingOptions):
    heading = "Report"

    report: Files = Files("Also write the report, as .txt, .json, .md or .html.")
    metric: Formulas = Formulas("Also report this figure.")
    confidence: Number[float | None] = confidence_level("The level of the intervals.", "0.95")
    full: Flag = Flag("Print every table, row and interval, as --report saves them.")
    quiet: Flag = Flag("No progress and no printed report.")

    @property
    def level(self) -> float:
        """The confidence of the intervals that a report shows."""
        return self.confidence or USUAL_CONFIDENCE


class ReadingOptions(Options):
    heading = "Reading and running"

    encoding: Text[str] = Text("The encoding of a CSV file.", default="utf-8", metavar="NAME")
    decimal: Choice[Literal["point", "comma"] | None] = Choice(
        "The decimal mark, where a number such as 1,234 leaves it open."
    )
    skip_invalid: Flag = Flag("Leave rows with invalid cells undecided, and count them.")
    jobs: Whole[int | None] = Whole("Threads.", otherwise="all cores", least=1)
    scheduler: Text[str | None] = Text("Run file by file on this Dask cluster.", metavar="ADDRESS")

    def check(self) -> None:
        super().check()
        try:
            b"a".decode(self.encoding, "ignore")
        except LookupError:
            raise FairpostError(
                f"--encoding {quote(self.encoding)} is not known. Try utf-16."
            ) from None


class RunOptions(ColumnOptions, GroupOptions, ReportingOptions, ReadingOptions):
    """Those of every command that reads rows."""


class RequireOptions(Options):
    heading = "Requirements"

    require: Formulas = Formulas("A requirement, such as 'gap(fpr, by=sex) <= 0.02'.")


class ObjectiveOptions(Options):
    heading = "Requirements"

    maximize: Formula[str | None] = Formula("The figure to make as large as possible.")
    minimize: Formula[str | None] = Formula("The figure to make as small as possible.")

    def check(self) -> None:
        super().check()
        if self.maximize and self.minimize:
            raise FairpostError("give --maximize or --minimize, not both.")


class RowOptions(Options):
    heading = "Output"

    output: File[str | None] = File(
        "Write the rows with their decisions: .parquet, .csv, .tsv, .jsonl, .arrow, FOLDER/, or - "
        "for CSV on standard output.",
        short="-o",
    )
    as_: Text[str] = Text("The name of the added column.", default="decision", metavar="NAME")
    explain: Flag = Flag(
        "Also add the rule that decided each row, the chance of each class, and the reasons."
    )
    keep: Columns = Columns("Write only these input columns.", otherwise="all")

    def about_rows(self) -> tuple[str, ...]:
        """The options that shape the written rows and nothing else."""
        return ("explain", "keep", "as_")


class LotteryOptions(Options):
    heading = "Lottery"

    key: Columns = Columns("What identifies the person or item, for the lottery.")
    seed: Whole[int] = Whole("Picks the lottery's hash function.", default=0)


class UsingOptions(Options):
    heading = "What the policy may read"

    using: Columns = Columns("A categorical column that the policy may read.")


class FeatureOptions(Options):
    heading = "What the policy may read"

    feature: Columns = Columns(
        "A column, or a glob, that the policy may read as the input of a learned correction or a "
        "clustering."
    )


class FitOptions(RowOptions, LotteryOptions, RunOptions):
    """Those of every command that makes a policy."""

    heading = "Output"

    policy: File[str | None] = File("Save the policy here.")


class MarginOptions(FitOptions):
    """Those of a fit whose requirements are to hold on new rows."""

    heading = "Requirements"

    confidence: NumberOr[Literal["none"] | float | None] = NumberOr(  # type: ignore[assignment]
        "Leave a margin, so that all requirements hold on new rows with this probability; none "
        "gives the exact optimum on these rows.",
        otherwise="0.95, or as near as the rows allow",
        least=0.5,
        most=0.9999,
    )

    @property
    def aim(self) -> float | None:
        """The chance with which the requirements are to hold on new rows; None for no margin."""
        return None if self.confidence == "none" else self.level

    @property
    def may_settle(self) -> bool:
        """Whether a lower chance will do where the rows are too few for the aim."""
        return self.confidence is None

    @property
    def level(self) -> float:
        return self.confidence if isinstance(self.confidence, float) else USUAL_CONFIDENCE
