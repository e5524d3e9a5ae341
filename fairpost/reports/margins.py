"""What a fit says of its requirements' chances on new rows, and of the margin that it left."""

import math
from collections.abc import Sequence

from fairpost.frozen import frozen
from fairpost.metrics.levels import percent
from fairpost.reports.cells import number
from fairpost.reports.model import Account, Fact

_LIKELY = 0.8  # a chance under which a fit with no margin warns


@frozen
class Prospect:
    """One requirement's chance of holding on new rows."""

    requirement: str
    chance: float
    weakest: str  # the evidence that limits it, as "the 590 rows labelled 1 where sex = Female"


def chances(
    prospects: Sequence[Prospect], aim: float | None, *, met: bool, rows_needed: float | None
) -> Account:
    """The first lines. `met` says that all hold together with the chance `aim`, if there is one."""
    if not prospects:
        return Account([])
    ranked = sorted(prospects, key=lambda prospect: prospect.chance)
    together = math.prod(prospect.chance for prospect in ranked)
    if aim is None:
        findings = [_warning(each) for each in ranked if each.chance < _LIKELY]
        if findings:
            findings[-1] += " Leave out --confidence none for a margin."
        return Account(findings, facts=[Fact("chance_of_holding", round(together, 3))])
    level = percent(aim)
    if met:
        which = "; ".join(prospect.requirement for prospect in prospects)
        verb = "hold together" if prospects[1:] else "holds"
        findings = [f"{which} {verb} on new rows, with confidence {level}."]
        together, rows = max(together, aim), None
    else:
        short = [each for each in ranked if each.chance < aim]
        together = min(together, aim - 0.01)
        findings = [_warning(each) for each in short] or [
            _warning(
                Prospect("; ".join(p.requirement for p in ranked), together, ranked[0].weakest)
            )
        ]
        rows = None if rows_needed is None else int(float(f"{rows_needed:.2g}"))
        findings[0] += (
            f" A chance of {level} would need about {rows:,} rows."
            if rows
            else f" More rows would not give {level}: a margin needs a looser limit."
        )
    facts = [
        Fact("chance_of_holding", round(together, 3)),
        Fact("confidence_met", met),
        Fact("rows_needed", rows),
    ]
    return Account(findings, facts=facts)


def price(
    objective: str, reached: float, exact: float, *, maximize: bool, held_out: bool = False
) -> Account:
    """What the margin costs on the fitted rows, or on `held_out` ones."""
    cost = round(max(0.0, (exact - reached) * (1 if maximize else -1)), 8)
    rows, other = ("held-out", "without it") if held_out else ("these", "with --confidence none")
    words = (
        f"The margin for new rows costs {number(cost)} of {objective} on {rows} rows: "
        f"{number(reached)}, against {number(exact)} {other}."
    )
    return Account([words], facts=[Fact("margin_cost", cost), Fact("exact_optimum", exact)])


def _warning(prospect: Prospect) -> str:
    chance = prospect.chance
    verdict = "is unlikely to hold" if chance < 0.5 else "may not hold"
    rounded = math.floor(100 * chance) if chance >= 0.9 else 5 * round(20 * chance)
    odds = f"about {rounded}%" if rounded else "under 5%"
    return (
        f"{prospect.requirement} {verdict} on new rows: its chance is {odds}. "
        f"The evidence is thinnest for {prospect.weakest}."
    )
