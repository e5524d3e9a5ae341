"""The options of `constrain`."""

import math

from fairpost.errors import FairpostError, quote
from fairpost.options.groupings import GroupingOptions
from fairpost.options.kinds import Cells, Number
from fairpost.options.repeated import Formulas
from fairpost.options.shared import (
    ActionOptions,
    ClassOptions,
    FeatureOptions,
    MarginOptions,
    ObjectiveOptions,
    RequireOptions,
    UsingOptions,
)

MAX_SWEEP = 101


class ConstrainOptions(
    RequireOptions,
    ObjectiveOptions,
    UsingOptions,
    FeatureOptions,
    GroupingOptions,
    ActionOptions,
    ClassOptions,
    MarginOptions,
):
    """Fit the best decisions for FILE that meet every --require.

    The objective is accuracy unless --maximize or --minimize names another. The policy has a few
    score thresholds for each --using cell or, with --feature, a learned correction to the score.
    With --actions it is a set of bands, and with a score for each of many classes, points for each.
    With --key it may hold a lottery. The written decisions themselves meet the requirements;
    if none can, the status is 1 and the report says which conflict. About four passes, in
    constant memory.

    \b
    fairpost constrain scored.parquet --require 'equalized_odds(sex) <= 0.02' \\
        --using sex --key id --policy policy.json
    """

    command = "constrain"
    summary = "Fit the best decisions that meet rate constraints."
    heading = "Requirements"

    no_harm: Formulas = Formulas(
        "No group may end worse on this metric than under the plain threshold.", metavar="METRIC"
    )
    sweep: Cells[str | None] = Cells(
        "Also report the objective with the first --require at each of these limits: "
        "0.01,0.02,0.05 or START:STOP:STEP.",
        metavar="LIMITS",
    )
    threshold: Number[float | None] = Number(
        "The plain threshold to compare with.",
        otherwise="0.5 for probabilities, else the most accurate",
        metavar="T",
    )
    max_shift: Number[float | None] = Number(
        "The most that a --feature correction may add to or take from any row's log odds, or from "
        "a score that is no probability. The policy then holds no lottery.",
        otherwise="no bound",
        least=0,
        metavar="L",
    )

    def check(self) -> None:
        super().check()
        if not (self.require or self.maximize or self.minimize or self.no_harm):
            raise FairpostError(
                "say what to meet, as in --require 'equalized_odds(sex) <= 0.02', or what to "
                "--maximize."
            )
        if self.max_shift is not None and not self.feature:
            raise FairpostError("--max-shift bounds a correction. Name its columns with --feature.")
        self.limits()

    def limits(self) -> list[float]:
        """The limits that --sweep lists or spans, in rising order."""
        if self.sweep is None:
            return []
        try:
            limits = list(map(float, self.sweep.replace(":", ",").split(",")))
            if ":" in self.sweep:
                start, stop, step = limits
                count = min(math.floor((stop - start) / step + 1e-9), MAX_SWEEP) + 1
                limits = [round(start + index * step, 12) for index in range(count)]
        except (ValueError, ArithmeticError):
            limits = []
        if not (0 < len(limits) <= MAX_SWEEP and all(map(math.isfinite, limits))):
            raise FairpostError(
                f"--sweep {quote(self.sweep)}: give up to {MAX_SWEEP} limits, as 0.01,0.02,0.05 or "
                "as START:STOP:STEP."
            )
        return sorted(set(limits))
