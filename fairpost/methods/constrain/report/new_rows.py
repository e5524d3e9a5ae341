"""What to expect of a fit on rows that it has not seen."""

from collections.abc import Sequence

from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.solver.strata import FOLDS
from fairpost.metrics.language import Expression, Requirement
from fairpost.reports.model import Account, Cell, Table

_LIKELY = 0.8


def held_out(fit: ConstrainFit) -> Account:
    """A warning for each requirement that may well not hold, and the figures."""

    def both(expression: Expression) -> list[Cell]:
        return [fit.counted.value(expression, share) for share in (fit.share, fit.held_out)]

    rows: list[list[Cell]] = [[fit.goal.objective.text, *both(fit.goal.objective), None]]
    warnings = []
    for index, requirement in enumerate(fit.goal.stated):
        chance = fit.chance(index)
        rows.append([requirement.text, *both(requirement.left), chance])
        if chance < _LIKELY:
            warnings.append((chance, _warning(requirement, chance, fit.thinnest(index))))
    findings = [text for _, text in sorted(warnings)]
    if findings and fit.optimum.problem.confidence is None:
        findings[-1] += " Pass --confidence 0.95 to leave a margin."
    note = (
        f"Held out: each of {FOLDS} folds decided by a fit on the others. The chance is that of "
        "holding in the population that these rows sample."
    )
    if fit.unguarded:
        note += " It takes the missing labels at their worst; the figures pass over them."
    columns = ["figure", "fitted", "held out", "chance of holding"]
    return Account(findings, [Table("held_out", "On new rows", columns, rows, [note])])


def _warning(requirement: Requirement, chance: float, groups: Sequence[tuple[str, int]]) -> str:
    verdict = "is unlikely to hold" if chance < 0.5 else "may not hold"
    odds = f"about {round(chance * 20) * 5}%" if chance >= 0.025 else "under 5%"
    words = f"{requirement.text} {verdict} on new rows: its chance is {odds}."
    if groups and groups[0][0]:
        words += f" The smallest group is {groups[0][0]}, judged on {groups[0][1]:,} rows."
    return words
