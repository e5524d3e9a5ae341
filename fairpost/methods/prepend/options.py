"""The options of `prepend`."""

from typing import Literal

from fairpost.errors import FairpostError
from fairpost.options.kinds import Choice, Number, NumberOr, Whole
from fairpost.options.repeated import Columns, Formulas
from fairpost.options.shared import ClassOptions, FitOptions, UsingOptions


class PrependOptions(UsingOptions, ClassOptions, FitOptions):
    """Find which model to trust for whom, among many overlapping groups.

    Starts from the best candidate overall and, while some group is behind its own best candidate
    by more than --epsilon, puts the rule "if that group, use that candidate" at the front of a
    list. With one model, the candidates are made from its score, which mends the groups on which
    it is miscalibrated. Two to four passes; memory grows with the combinations of --using values.

    \b
    fairpost prepend scores.parquet --candidate 'm_*' --using sex --using race --policy list.json
    """

    command = "prepend"
    summary = "Be as good as the best candidate model on every group."

    candidate: Columns = Columns(
        "A model's probabilities, predicted classes or amounts; or a glob of such columns.",
        otherwise="thresholds, shifts and rescalings of --score",
    )
    depth: Whole[int] = Whole(
        "Groups are intersections of up to N --using columns.", default=2, least=1
    )
    subgroup: Formulas = Formulas(
        "A further group, such as 'age >= 60 and sex == \"Female\"'.", metavar="CONDITION"
    )
    loss: Choice[Literal["zero-one", "squared", "absolute", "log"] | None] = Choice(
        "With all but zero-one the decision is a number.",
        otherwise="zero-one for classes, else squared",
    )
    epsilon: NumberOr[Literal["auto", "theory"] | float] = NumberOr(
        "How far a group may stay behind its best candidate.",
        default="auto",
        otherwise="auto: as far as chance explains",
        least=0,
    )
    method: Choice[Literal["list", "experts"]] = Choice(
        "A short decision list, or a mixture of sleeping experts, which needs --key.",
        default="list",
    )
    threshold: Number[float | None] = Number(
        "A model decides positive above T.", otherwise="a probability above 0.5", metavar="T"
    )

    def check(self) -> None:
        super().check()
        if not (self.using or self.subgroup):
            raise FairpostError("prepend needs groups. Name them with --using COL or --subgroup.")
        if self.score and self.candidate:
            raise FairpostError(
                "--score and --candidate clash. Name the score as one more --candidate."
            )
        if self.method == "experts" and not self.key:
            raise FairpostError(
                "--method experts decides by lottery. Name what identifies a row with --key COL."
            )
        if self.method == "experts" and self.epsilon != "auto":
            raise FairpostError(
                "--epsilon is the tolerance of a list. Drop it or --method experts."
            )
