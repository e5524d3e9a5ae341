"""How often the 95% intervals of amounts cover the truth, however skewed (docs/amounts.md).

python -m benchmarks.quality.amount_coverage [TRIALS]
"""

import sys
from itertools import product

import numpy as np
import pyarrow as pa
from scipy import stats

from fairpost.commands.report.contrasts import ratio_limits, score_differences
from fairpost.commands.report.options import ReportOptions
from fairpost.metrics.amounts import Amount
from fairpost.metrics.binding import bind
from fairpost.metrics.groups import grouping
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import DECISION
from fairpost.metrics.language import parse_expression
from fairpost.metrics.plan import TallyPlan
from fairpost.pipeline.inputs import open_source
from fairpost.tables.classes import Classes
from fairpost.tables.roles import Roles

TRIALS = 400
TINY = {"TRIALS": 2}
ROWS = (60, 400, 4_000)
SHAPES = {
    "normal, 5 ± 0.01": stats.norm(5, 0.01),
    "log-normal, 0.75": stats.lognorm(0.75),
    "log-normal, 1.5": stats.lognorm(1.5),
    "gamma, 0.05": stats.gamma(0.05),
}
FIGURES = {
    "average": "average(x)",
    "sum": "sum(x)[decision == 1]",
    "std": "std(x)",
    "quotient": "sum(x)[decision == 1] / sum(x)",
    "gap": "gap(average(x), by=g)",
}
EXPRESSIONS = [parse_expression(text) for text in [*FIGURES.values(), "average(x) / std(x)"]]
RATES = np.array([0.6, 0.3])  # of a positive decision, in two groups of like amounts


def tallied(group, amounts, decisions, weights):
    table = pa.table({"g": group, "x": amounts, "w": weights})
    source = open_source(table, ReportOptions())
    roles = Roles(None, None, "w", (), Classes(("0", "1"), "1", "1"))
    plan = TallyPlan.of(source, roles, EXPRESSIONS)
    return plan.finish(plan.count(source.head("g", "x", "w"), {DECISION: decisions}))


def covered(random, shape, rows, weighted):
    """For one file: whether each interval holds the truth, the t interval's last."""
    group, amounts = np.arange(rows) % 2, shape.rvs(rows, random_state=random)
    weights = random.lognormal(0, 1, rows) if weighted else np.ones(rows)
    found = tallied(group, amounts, (random.random(rows) < RATES[group]) * 1, weights)
    intervals, groups, mean = Intervals(0.95), grouping(found, ["g"]), shape.mean()
    limits = [intervals.of(bind(e, found))[:, 0] for e in EXPRESSIONS[:-1]]
    apart = score_differences(Amount("x", "x"), found, groups, 0, intervals)[1]
    rates = bind(parse_expression("favorable_rate"), found, by=groups)
    limits += [(apart.low, apart.high), ratio_limits(rates, 0, intervals)[1]]
    centre = np.average(amounts, weights=weights)
    error = np.linalg.norm(weights * (amounts - centre)) / weights.sum()
    limits.append(stats.t.interval(0.95, rows - 1, centre, error))
    share, ratio = RATES.mean(), RATES[1] / RATES[0]
    truth = [mean, mean * share * weights.sum(), shape.std(), share, 0, 0, ratio, mean]
    low, high = np.array(limits, float).T
    return ~(low > truth) & ~(high < truth)


def main(trials=None):
    random, lowest = np.random.default_rng(0), np.ones(len(FIGURES) + 3)
    names = [*FIGURES, "score difference", "impact ratio", "t interval"]
    print(f"| amounts | rows | weights | {' | '.join(names)} |\n|---|--:|---|{'--:|' * len(names)}")
    cases = [*product(SHAPES, ROWS, [False]), *product(SHAPES, ROWS[1:2], [True])]
    for name, rows, weighted in cases:
        files = [covered(random, SHAPES[name], rows, weighted) for _ in range(trials or TRIALS)]
        shares = np.mean(files, axis=0)
        lowest = np.minimum(lowest, shares)
        cells = " | ".join(f"{share:.1%}" for share in shares)
        print(f"| {name} | {rows:,} | {'uneven' if weighted else 'none'} | {cells} |", flush=True)
    print(f"| lowest | | | {' | '.join(f'{share:.1%}' for share in lowest)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
