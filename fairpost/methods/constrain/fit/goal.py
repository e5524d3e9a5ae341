"""What the user asked for."""

from __future__ import annotations

from collections.abc import Sequence

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.contents import metrics_in
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.language import (
    Expression,
    Number,
    Requirement,
    parse_expression,
    parse_requirements,
)

ACCURACY = parse_expression("accuracy")


@frozen
class Goal:
    objective: Expression
    maximize: bool
    stated: Sequence[Requirement]
    no_harm: Sequence[Expression]
    floors: Sequence[Requirement] = ()  # what --no-harm asks of each group
    private: frozenset[str] = frozenset()  # the floors of groups too small for a policy to name

    @classmethod
    def of(cls, options: ConstrainOptions) -> Goal:
        goal = cls(
            parse_expression(options.maximize or options.minimize or ACCURACY.text),
            not options.minimize,
            parse_requirements(options.require),
            list(map(parse_expression, options.no_harm)),
        )
        for expression in goal.expressions():
            for metric in metrics_in([expression]):
                if CATALOGUE[metric.name].reads_score:
                    raise FairpostError(
                        f"in {quote(expression.text)}: {metric.name} judges the score, which no "
                        "decision changes. Test it with `fairpost check`."
                    )
        first = goal.stated[0] if goal.stated else None
        if options.sweep and (not first or fixed_limit(first) is None or first.sign == "=="):
            raise FairpostError(
                "--sweep varies the first --require, which must be an inequality that ends in a "
                "number, as in "
                "'demographic_parity(sex) <= 0.05'."
            )
        swept = (f"{first.left.text} {first.sign} {x:.12g}" for x in options.limits() if first)
        refuse_idle([*options.require, *swept], gate=False)
        return goal

    @property
    def requirements(self) -> list[Requirement]:
        return [*self.stated, *self.floors]

    def expressions(self) -> list[Expression]:
        return [self.objective, *(r.difference for r in self.stated), *self.no_harm]


def fixed_limit(requirement: Requirement) -> float | None:
    node = requirement.right.node
    return float(node.value) if isinstance(node, Number) else None


def direction(requirement: Requirement) -> int:
    """The way in which the right side moves to loosen the requirement."""
    return -1 if requirement.sign.startswith(">") else 1


def limit_step(requirement: Requirement) -> float:
    """A small step of the limit: a point of a rate, or a hundredth of anything larger."""
    return 0.01 * max(1.0, abs(fixed_limit(requirement) or 0))
