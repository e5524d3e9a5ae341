"""What a fit did about its blind spots, in words."""

from fairpost.methods.constrain.fit.goal import direction
from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.fit.unlabelled import at_worst
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Account, Cell, Fact, Table


def why_not(fit: ConstrainFit) -> list[str]:
    """A sentence, where only the blind spots stand in the way of a policy."""
    if not (fit.unguarded and fit.unguarded.feasible):
        return []
    return [
        f"{_opening(fit.counted)} A requirement must hold whatever those labels are; were the rows "
        "passed over, there would be a policy. Label a sample of them, or fit without them."
    ]


def blind_cost(fit: ConstrainFit) -> Account:
    if fit.unguarded is None:
        return Account([])
    goal, counted, share = fit.goal, fit.counted, fit.share
    classes, blind_rows = counted.roles.classes, counted.tallied.tally.rows * counted.blind
    given = zip(classes.decisions.names, counted.strata.chances(share) @ blind_rows, strict=True)
    first, *others = [(name, round(rows)) for name, rows in given][::-1]
    counts = [f"{first[1]:,} of them {first[0]}", *(f"{rows:,} {name}" for name, rows in others)]
    words = f"{_opening(counted)} The policy decides {', '.join(counts[:-1])} and {counts[-1]}."
    if goal.stated:
        words += " The requirements hold whatever those labels are."
    kept, free = fit.objective(fit.optimum.mixed.share), fit.objective(fit.unguarded.share)
    cost = None
    if kept is not None and free is not None and fit.unguarded.feasible:
        cost = round(max(0.0, (free - kept) * (1 if goal.maximize else -1)), 8)
        words += (
            f" That costs {number(cost)} of {goal.objective.text}: {number(kept)} against "
            f"{number(free)} if those rows carried no risk."
            if cost
            else f" That costs nothing in {goal.objective.text}."
        )
    figures = [
        (goal.objective.text, goal.objective, not goal.maximize),
        *((r.text, r.left, direction(r) > 0) for r in goal.stated),
    ]
    rows: list[list[Cell]] = [
        [text, counted.value(expression, share), at_worst(expression, high, counted, share)]
        for text, expression, high in figures
    ]
    columns = ["figure", "on the labelled rows", "at worst"]
    table = Table("unlabelled", "Whatever the missing labels are", columns, rows)
    facts = [Fact("rows_in_blind_spots", int(blind_rows.sum())), Fact("unlabelled_cost", cost)]
    return Account([words], [table], facts)


def _opening(counted: ScoreTally) -> str:
    rows = plural(int(counted.tallied.tally.rows @ counted.blind), "unlabelled row")
    return f"No labelled row speaks for {rows}, in a cell or a run of values with no labels."
