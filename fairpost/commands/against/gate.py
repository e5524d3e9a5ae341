"""With --against, a pass must be about both periods, and the new rows must be able to fail."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from fairpost.commands.options import GateOptions
from fairpost.errors import FairpostError, quote
from fairpost.metrics.binding import bind
from fairpost.metrics.contents import metrics_in
from fairpost.metrics.earlier import past, present
from fairpost.metrics.idle import is_idle
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Expression, Number, Requirement, parse_requirements
from fairpost.tables.source import Source


def refuse_one_sided(options: GateOptions, requirements: Sequence[Requirement]) -> None:
    asked = [requirement.difference for requirement in requirements]
    if not past(asked):
        why = "no requirement reads those rows. Add one, such as 'accuracy >= before(accuracy)'"
        options.refuse_unused("against", why)
    if settled := list(filter(_is_settled, asked)):
        raise FairpostError(
            f"in {quote(settled[0].text)}: every figure is of the earlier rows, so no new rows "
            "could fail this. Set a figure against its before(…)."
        )


def refuse_same_files(new: Source, old: Source) -> None:
    own, theirs = ({os.path.realpath(part.name) for part in s.parts} for s in (new, old))
    if own == theirs and all(map(os.path.exists, own)):
        raise FairpostError(
            f"--against {old.name} is the input itself, so nothing could have changed. Name the "
            "earlier period's rows."
        )


def refuse_idle_limits(texts: Sequence[str], tallied: LabelledTally) -> None:
    """The earlier rows can put a limit out of reach, as in `accuracy <= 5 * before(accuracy)`."""

    def settled(side: Expression) -> Expression:
        value = bind(side, tallied).value() if _is_settled(side) else math.nan
        return replace(side, node=Number(Fraction(value))) if math.isfinite(value) else side

    for text in texts:
        chain = parse_requirements([text], earlier=True)
        known = [replace(x, left=settled(x.left), right=settled(x.right)) for x in chain]
        limit = next(filter(_is_settled, (chain[0].right, chain[0].left)), None)
        if limit and all(is_idle(x, True, len(tallied.classes or ()) or None) for x in known):
            raise FairpostError(
                f"in {quote(text)}: no new rows could fail this, since {limit.text} is "
                f"{bind(limit, tallied).value():.4g}. Check --against, or give a nearer limit."
            )


def _is_settled(expression: Expression) -> bool:
    """Whether the earlier rows alone give its value."""
    return bool(past([expression])) and not metrics_in([present(expression)])
