"""What to expect of a fit on rows that it has not seen, and what its margin cost."""

from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.solver.risk import Weakest
from fairpost.methods.constrain.solver.strata import FOLDS
from fairpost.metrics.language import Expression
from fairpost.reports import margins
from fairpost.reports.model import Account, Cell, Table


def held_out(fit: ConstrainFit) -> Account:
    """The chances of holding, and the figures."""

    def both(expression: Expression) -> list[Cell]:
        return [fit.counted.value(expression, share) for share in (fit.share, fit.held_out)]

    rows: list[list[Cell]] = [[fit.goal.objective.text, *both(fit.goal.objective), None]]
    notes = [
        f"Held out: each of {FOLDS} folds decided by a fit on the others. The chance is that of "
        "holding in the population that these rows sample."
    ]
    if fit.unguarded:
        notes[0] += " It takes the missing labels at their worst; the figures pass over them."
    risk, prospects = fit.risk, []
    for index, requirement in enumerate(fit.goal.stated):
        chance = fit.chance(index)
        rows.append([requirement.text, *both(requirement.left), round(chance, 3)])
        if risk and (own := risk.owned_by(index)).any():
            prospects.append(margins.Prospect(requirement.text, chance, words(risk.weakest(own))))
        elif fit.aim:
            notes.append(f"{requirement.text} takes no margin: it does not limit a rate.")
    met, needed = fit.confident, None
    if risk and fit.aim and not met:
        growth = fit.optimum.chosen.growth or risk.error.growth_needed(risk.slack, fit.aim)
        needed = growth and growth * fit.counted.tallied.rows
    said = margins.chances(prospects, fit.aim, met=met, rows_needed=needed)
    columns = ["figure", "fitted", "held out", "chance of holding"]
    table = Table("held_out", "On new rows", columns, rows, notes)
    return Account(said.findings, [table], said.facts)


def price(fit: ConstrainFit) -> Account:
    if not (fit.aim and fit.risk):
        return Account([])
    shares = fit.optimum.chosen.share, fit.unpadded.share
    reached, exact = (fit.objective(share) or 0 for share in shares)
    name = f"{'expected ' if fit.optimum.lottery else ''}{fit.goal.objective.text}"
    return margins.price(
        name, reached, exact, maximize=fit.goal.maximize, held_out=fit.optimum.problem.held_out
    )


def words(weakest: Weakest) -> str:
    where = f" where {weakest.group}" if weakest.group else ""
    return f"{weakest.rate}{where}, judged on {weakest.rows:,} {weakest.among}"
