"""The options of `regress`."""

from typing import Literal

from fairpost.errors import FairpostError
from fairpost.options.kinds import Choice, Flag, Number, Whole
from fairpost.options.repeated import Columns
from fairpost.options.shared import (
    FeatureOptions,
    MarginOptions,
    ObjectiveOptions,
    RequireOptions,
    UsingOptions,
)

_MAX_SETTING = 1_000_000


class RegressOptions(RequireOptions, ObjectiveOptions, UsingOptions, FeatureOptions, MarginOptions):
    """Say why the error of a regression differs between the groups of FILE, and correct it.

    By default this fits a line to the score in each --using cell, plus a linear term in any
    --feature columns, so that the highest mse of a group is as low as can be and no group gets
    worse. --minimize and --require take mse, rmse, bias, r2 and average(decision). A gap often
    closes only by adding error to the better-served group; the report's first line says who pays.
    Each limit gets a margin, so that it holds on new rows too.

    The linear method fits from sums gathered in one pass, and a network from a sample of at most
    50,000 rows. Both then check the real predictions, in constant memory.

    \b
    fairpost regress scored.parquet --using region --policy policy.json
    fairpost regress scored.parquet --method wasserstein --feature 'x_*' --group sex --sweep
    """

    command = "regress"
    summary = "Explain and reduce the error gap of a regression model."

    method: Choice[Literal["linear", "cenet", "wasserstein"]] = Choice(
        "A linear correction of the score, or a network trained against an adversary.",
        default="linear",
    )
    strength: Number[float | None] = Number(
        "The weight of a network's adversary.",
        otherwise="1; with --require or an objective, chosen on held-out rows",
        least=0,
        most=_MAX_SETTING,
        metavar="LAMBDA",
    )
    ridge: Number[float | None] = Number(
        "The linear method's penalty on the squared weights of the features.",
        otherwise="inputs / rows",
        least=0,
        most=_MAX_SETTING,
        metavar="PENALTY",
    )
    sweep: Flag = Flag("Also report R² against the gap, on held-out rows.")
    key: Columns = Columns("What identifies a person, whose rows count as one piece of evidence.")
    seed: Whole[int] = Whole("Seeds a network's training.", default=0)
    task: Choice[Literal["regression"]] = Choice(
        "A 0/1 label is always read as a number.", default="regression"
    )

    def check(self) -> None:
        super().check()
        if self.method == "linear" and self.strength is not None:
            raise FairpostError("--strength needs --method cenet or wasserstein.")
        if self.method != "linear" and self.ridge is not None:
            raise FairpostError("--ridge needs --method linear.")
        if self.method != "linear" and self.using:
            raise FairpostError("a network has no cells: pass --using columns as --feature.")
        if (self.minimize or self.maximize) and self.strength is not None:
            raise FairpostError("an objective picks the --strength: give one.")
