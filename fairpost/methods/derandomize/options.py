"""The options of `derandomize`."""

from typing import Literal

from fairpost.errors import FairpostError
from fairpost.options.kinds import Choice, Whole
from fairpost.options.repeated import Columns
from fairpost.options.shared import ClassOptions, FeatureOptions, FitOptions


class DerandomizeOptions(FeatureOptions, ClassOptions, FitOptions):
    """Give each row of FILE one fixed decision from a stochastic classifier's probabilities.

    With hash, rates stay close to the stochastic classifier's, and the same key always gets the
    same decision. The report sets each rate beside its bounds. One pass in constant memory;
    k-means takes two more.

    \b
    fairpost derandomize scores.parquet --key id -o decisions.parquet
    """

    command = "derandomize"
    summary = "Turn probabilities into fixed decisions."
    prints_rows = True

    method: Choice[Literal["threshold", "hash", "cluster"]] = Choice(
        "Take the likeliest class, or draw one threshold per key, or one per cluster.",
        default="hash",
    )
    cluster: Columns = Columns("A column whose values are the clusters.")
    clusters: Whole[int | None] = Whole(
        "How many clusters k-means finds in the features.", least=1, most=2_000
    )

    def check(self) -> None:
        super().check()
        if self.method == "hash" and not self.key:
            raise FairpostError(
                "--method hash draws each row's lot from its key. Name it with --key COL, or use "
                "--method threshold."
            )
        asked = (bool(self.cluster), bool(self.feature), self.clusters is not None)
        if self.method != "cluster" and any(asked):
            raise FairpostError("derandomize reads other columns only with --method cluster.")
        if self.method == "cluster" and asked not in ((True, False, False), (False, True, True)):
            raise FairpostError(
                "--method cluster needs --cluster COL, or --feature COL and --clusters N."
            )
