"""How often the 95% intervals cover the truth, in simulated files (docs/intervals.md).

python -m benchmarks.quality.interval_coverage [TRIALS]
"""

import sys
from itertools import product

import numpy as np

from fairpost.metrics.binding import bind
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally
from fairpost.metrics.language import parse_expression
from fairpost.metrics.tally import Tally
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes

TRIALS = 1_000
TINY = {"TRIALS": 5}
TARGET, WIDEST = 0.93, 1.5
RATE, GAP, RATIO = map(
    parse_expression, ['selection_rate[g == "0"]', "demographic_parity(g)", "impact_ratio(g)"]
)
TRUE_RATES = {
    "equal, 0.3": lambda groups: np.full(groups, 0.3),
    "equal, 0.03": lambda groups: np.full(groups, 0.03),
    "0.2 to 0.5": lambda groups: np.linspace(0.2, 0.5, groups),
}


def tallied(random, rates, sizes, weighted):
    group = np.repeat(np.arange(len(rates)), sizes)
    axes = {
        "g": Categories(group, [str(g) for g in range(len(rates))]),
        LABEL: Categories.numbered(np.full(len(group), 2), 3),
        DECISION: Categories.numbered(random.random(len(group)) < rates[group], 3),
    }
    weights = random.lognormal(0, 1, len(group)) if weighted else None
    tally = Tally.of(axes, len(group), weights=weights)
    return LabelledTally(tally, Classes(("0", "1"), "1", "1"), {"g": "g"})


def limits(found, expressions):
    intervals = Intervals(0.95)
    return np.array([intervals.of(bind(e, found))[:, 0] for e in expressions])


def coverage(random, trials, rates, sizes, weighted):
    """Of the rate, the gap and the ratio, among the files in which each is defined."""
    truth = np.array([rates[0], np.ptp(rates), rates.min() / rates.max()])
    ends = np.array(
        [limits(tallied(random, rates, sizes, weighted), [RATE, GAP, RATIO]) for _ in range(trials)]
    )
    covered = (ends[..., 0] <= truth + 1e-12) & (truth <= ends[..., 1] + 1e-12)
    return covered.sum(axis=0) / np.isfinite(ends[..., 0]).sum(axis=0)


def main(trials=None):
    trials = trials or TRIALS
    random, lowest = np.random.default_rng(0), 1.0
    print("| groups | rows a group | weights | true rates | rate | gap | ratio |")
    print("|--:|--:|---|---|--:|--:|--:|")
    shapes = [(g, n, False) for g in (2, 10) for n in (20, 200, 5000, (20, 5000))]
    shapes += [(2, 20, True), (10, 200, True), (200, 10, False)]
    for (groups, rows, weighted), (name, rates) in product(shapes, TRUE_RATES.items()):
        sizes = np.geomspace(*np.broadcast_to(rows, 2), groups).round().astype(int)
        shares = coverage(random, trials // (1 + groups // 50), rates(groups), sizes, weighted)
        lowest = min(lowest, *shares)
        size = " to ".join(f"{n:,}" for n in np.unique(rows))
        cells = [
            groups,
            size,
            "uneven" if weighted else "none",
            name,
            *(f"{s:.1%}" for s in shares),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    widths = []
    for rates in (np.array([0.3, 0.3]), np.array([0.3, 0.33]), np.array([0.2, 0.5])):
        textbook = 2 * 1.96 * np.sqrt((rates * (1 - rates)).sum() / 5000)
        files = (tallied(random, rates, [5000, 5000], False) for _ in range(100))
        widths.append(np.mean([np.ptp(limits(found, [GAP])) for found in files]) / textbook)
    print(f"\nLowest coverage: {lowest:.1%} (at least {TARGET:.0%}).")
    print(f"Widest gap interval, two groups of 5,000: {max(widths):.2f} times the textbook one.")
    return int(lowest < TARGET or max(widths) > WIDEST)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
