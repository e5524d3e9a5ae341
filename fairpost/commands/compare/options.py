"""The options of `compare`."""

from fairpost.errors import FairpostError, quote
from fairpost.options.groupings import GroupingOptions
from fairpost.options.kinds import Cells, Number
from fairpost.options.repeated import Columns, Formulas
from fairpost.options.shared import (
    MAX_EXCLUDED,
    ClassOptions,
    RequireOptions,
    RunOptions,
    confidence_level,
)

MAX_CUTS = 1_000  # models times rates


class CompareOptions(GroupingOptions, RequireOptions, ClassOptions, RunOptions):
    """Set candidate models against the incumbent, the --score, at the same share of favorable
    decisions.

    Each figure comes with a paired interval for its difference from the incumbent. It marks the
    candidates that meet every --require, and those that no other beats on all figures. At most
    three passes, in bounded memory.

    \b
    fairpost compare scored.parquet --candidate 'm_*' --favorable-rate 0.7,0.8 --group race
    """

    command = "compare"
    summary = "Look for a fairer or better model among several."
    heading = "What is compared"

    candidate: Columns = Columns("The score of another model, or a glob such as 'm_*'.")
    favorable_rate: Cells[str | None] = Cells(
        "Cut every model so that this share of the rows gets the favorable decision.",
        otherwise="the incumbent's own share",
        metavar="SHARE,…",
    )
    threshold: Number[float | None] = Number(
        "The incumbent's own decisions are score > T.", otherwise="0.5", metavar="T"
    )
    maximize: Formulas = Formulas("Also report this figure, of which more is better.")
    minimize: Formulas = Formulas("Also report this figure, of which less is better.")
    key: Columns = Columns(
        "What identifies the person, where one can have several rows. Intervals then count people.",
        otherwise="each row is a person",
    )
    confidence: Number[float | None] = confidence_level(
        "The level of the intervals. A requirement is then met only if its whole interval is, "
        "widened for the number of models tried."
    )
    max_excluded: Number[float] = Number(
        "The share of rows that a requirement may leave out.",
        default=MAX_EXCLUDED,
        least=0,
        most=1,
        metavar="SHARE",
    )

    def check(self) -> None:
        super().check()
        if not self.candidate:
            raise FairpostError("there is nothing to compare. Name a score with --candidate COL.")
        if self.rates():
            self.refuse_unused("threshold", "--favorable-rate sets the cut-offs. Drop that")
        if not self.require:
            self.refuse_unused("max_excluded", "there is no requirement. Add --require EXPR")
        if both := sorted(set(self.maximize) & set(self.minimize)):
            raise FairpostError(
                f"{quote(both[0])} is given to --maximize and --minimize. Keep one."
            )

    def rates(self) -> list[float]:
        """The shares that --favorable-rate lists, without repeats."""
        typed = self.favorable_rate.split(",") if self.favorable_rate else []
        return list(dict.fromkeys(map(_rate, typed)))


def _rate(text: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise FairpostError(
            f"--favorable-rate has {quote(text.strip())}. Give shares above 0 and below 1, with "
            "commas between them, as in 0.7,0.8."
        )
    return rate
