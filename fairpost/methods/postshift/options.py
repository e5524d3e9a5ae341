"""The options of `postshift`."""

import os
import shlex
from typing import Any, Literal

from fairpost.errors import FairpostError
from fairpost.options.kinds import Choice, Column, Number, Rows, Text, Whole
from fairpost.options.shared import (
    ClassOptions,
    FeatureOptions,
    FitOptions,
    ObjectiveOptions,
    UsingOptions,
)


class _CommandLine(Text[str | None]):
    """A program with its arguments, which may hold secrets and so are never shown."""

    def words(self, value: Any) -> list[str]:
        return [self.flag, f"{os.path.basename(shlex.split(value)[0])} …"]


class PostshiftOptions(ObjectiveOptions, UsingOptions, FeatureOptions, ClassOptions, FitOptions):
    """Reweigh the class probabilities of FILE for a metric that is measured on other rows.

    FILE is the large set; its labels may be noisy, a proxy, or absent. The fit learns from the
    oracle's answers how much each decision is worth, by --using value and --feature cluster,
    and reports the metric on oracle rows that it held out. Two passes over FILE, in constant
    memory; the oracle's rows are held in memory.

    \b
    fairpost postshift train.parquet --score 'p_*' --oracle clean.parquet \\
        --maximize macro_f1 --policy policy.json
    """

    command = "postshift"
    summary = "Optimize a metric that only a small oracle can measure."

    oracle: Rows = Rows(
        "Trusted rows with the same score columns, true labels, and any columns that only the "
        "metric needs."
    )
    oracle_label: Column[str | None] = Column(
        "The oracle's true outcome, if it has another name than --label."
    )
    oracle_command: _CommandLine = _CommandLine(
        "In place of an expression: a program that is given the path of a CSV of the oracle's "
        "rows with their decisions, and prints one number, larger being better. No shell runs it.",
        metavar="CMD",
    )
    oracle_timeout: Number[float] = Number(
        "For one answer.", default=600, least=0.001, metavar="SECONDS"
    )
    max_queries: Whole[int | None] = Whole(
        "The most questions to put to the oracle.",
        otherwise="500; for an expression with many weights, up to 5000",
        least=1,
    )
    weights: Choice[Literal["auto", "full", "diagonal"]] = Choice(
        "A weight for every pair of classes, or the paper's one for each class; auto also tries "
        "recalibrated scores.",
        default="auto",
        otherwise="auto: chosen on held-out oracle rows",
    )
    clusters: Whole[int | None] = Whole(
        "Soft clusters of all features together.",
        otherwise="4 for each of up to four features, else 8",
        least=2,
        most=50,
    )

    def check(self) -> None:
        super().check()
        if self.oracle is None:
            raise FairpostError("name the trusted rows with --oracle FILE.")
        if [self.maximize, self.minimize, self.oracle_command].count(None) != 2:
            raise FairpostError("give exactly one of --maximize, --minimize and --oracle-command.")
        if self.oracle_command is None:
            self.refuse_unused(
                "oracle_timeout", "only a program has a time limit. Add --oracle-command"
            )
        self.command_words()
        if self.clusters is not None and not self.feature:
            raise FairpostError("--clusters needs --feature.")

    def about_rows(self) -> tuple[str, ...]:
        """--as also names a column of the file that an --oracle-command is given."""
        return ("explain", "keep") if self.oracle_command else super().about_rows()

    def command_words(self) -> list[str]:
        try:
            return shlex.split(self.oracle_command or "")
        except ValueError as error:
            raise FairpostError(
                f"--oracle-command: {str(error).lower()}. Check its quotes."
            ) from None

    @property
    def goal(self) -> str:
        """The expression, or the command's program alone: its arguments may hold secrets."""
        return self.maximize or self.minimize or os.path.basename(self.command_words()[0])

    @property
    def sign(self) -> int:
        """The factor that makes the goal one to maximize."""
        return -1 if self.minimize else 1
