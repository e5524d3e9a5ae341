"""How often the 95% intervals cover the truth, in simulated files (docs/intervals.md).

python -m benchmarks.quality.interval_coverage [TRIALS]
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np

from fairpost.metrics.binding import bind
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally
from fairpost.metrics.language import parse_expression
from fairpost.metrics.tally import Tally
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes
from fairpost.tables.keys import mix

TRIALS = 500
TINY = {"TRIALS": 5}
TARGET, WIDEST, PASSES = 0.93, 1.5, 0.6
RATE, GAP, RATIO = map(
    parse_expression, ['selection_rate[g == "0"]', "demographic_parity(g)", "impact_ratio(g)"]
)
TRUE_RATES = {
    "equal, 0.3": lambda groups: np.full(groups, 0.3),
    "equal, 0.03": lambda groups: np.full(groups, 0.03),
    "0.2 to 0.5": lambda groups: np.linspace(0.2, 0.5, groups),
}


# People a group, each one's number of rows, the chance that a row copies the person's decision,
# and the most buckets. Those are few only where a tally has very many entries.
PEOPLE = [
    (30, "5", 1, 1024),
    (200, "5", 1, 1024),
    (200, "5", 0.5, 1024),
    (200, "uneven", 1, 1024),
    (2000, "2", 0, 1024),
    (2000, "uneven", 0.7, 1024),
    (2000, "5", 1, 64),
    (2000, "5", 1, 16),
]


def counted(group, decision, weights=None, people=None):
    axes = {
        "g": Categories(group, [str(g) for g in range(group.max() + 1)]),
        LABEL: Categories.numbered(np.full(len(group), 2), 3),
        DECISION: Categories.numbered(decision, 3),
    }
    tally = Tally.of(axes, len(group), weights=weights, people=people)
    classes = Classes(("0", "1"), "1", "1")
    return LabelledTally(tally, classes, {"g": "g"}, repeated=people is not None)


def tallied(random, rates, sizes, weighted):
    group = np.repeat(np.arange(len(rates)), sizes)
    decision = random.random(len(group)) < rates[group]
    return counted(group, decision, random.lognormal(0, 1, len(group)) if weighted else None)


def of_people(random, rates, people, rows, copied, buckets):
    group = np.repeat(np.arange(len(rates)), people)
    each = np.ceil(random.lognormal(1, 1, len(group))) if rows == "uneven" else int(rows)
    person = np.repeat(np.arange(len(group)), np.int64(each))
    usual = (random.random(len(group)) < rates[group])[person]
    fresh = random.random(len(person)) < rates[group[person]]
    decision = np.where(random.random(len(person)) < copied, usual, fresh)
    found = counted(group[person], decision, people=mix(person.astype(np.uint64)))
    return replace(found, tally=replace(found.tally, buckets=found.tally.buckets.at_most(buckets)))


def limits(found, expressions):
    intervals = Intervals(0.95)
    return np.array([intervals.of(bind(e, found))[:, 0] for e in expressions])


def coverage(files, rates):
    """Of the rate, the gap and the ratio, among the files in which each is defined."""
    truth = np.array([rates[0], np.ptp(rates), rates.min() / rates.max()])
    ends = np.array([limits(found, [RATE, GAP, RATIO]) for found in files])
    covered = (ends[..., 0] <= truth + 1e-12) & (truth <= ends[..., 1] + 1e-12)
    return covered.sum(axis=0) / np.isfinite(ends[..., 0]).sum(axis=0)


def independent_rows(random, trials):
    lowest = 1.0
    print("| groups | rows a group | weights | true rates | rate | gap | ratio |")
    print("|--:|--:|---|---|--:|--:|--:|")
    shapes = [(g, n, False) for g in (2, 10) for n in (20, 200, 5000, (20, 5000))]
    shapes += [(2, 20, True), (10, 200, True), (200, 10, False)]
    for (groups, rows, weighted), (name, rates) in product(shapes, TRUE_RATES.items()):
        sizes = np.geomspace(*np.broadcast_to(rows, 2), groups).round().astype(int)
        count = trials // (1 + groups // 50)
        files = (tallied(random, rates(groups), sizes, weighted) for _ in range(count))
        shares = coverage(files, rates(groups))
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
    return lowest


def repeated_people(random, trials):
    lowest, rates = 1.0, np.array([0.3, 0.5])
    print("\n| people a group | rows each | copied | buckets | rate, no key | rate | gap | ratio |")
    print("|--:|--:|--:|--:|--:|--:|--:|--:|")
    for setting in PEOPLE:
        files = [of_people(random, rates, *setting) for _ in range(trials)]
        shares = coverage(files, rates)
        blind = coverage((replace(found, repeated=False) for found in files), rates)[0]
        lowest = min(lowest, *shares)
        cells = [*setting, *(f"{share:.1%}" for share in (blind, *shares))]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return lowest


def many_groups(random, trials):
    """How often a gate passes on equal groups, and where the true gap is the limit itself."""
    met = True
    print("\n| groups | limit | passes, equal rates | passes, one pair at the limit |")
    print("|--:|--:|--:|--:|")
    for groups, limit in ((2, 0.15), (10, 0.2), (50, 0.25)):
        equal, apart = np.full((2, groups), 0.3)
        apart[:2] += [limit / 2, -limit / 2]
        passes = [
            np.mean(
                [
                    limits(tallied(random, r, 200, False), [GAP])[0, 1] <= limit
                    for _ in range(trials)
                ]
            )
            for r in (equal, apart)
        ]
        met &= passes[0] >= PASSES and passes[1] <= 1 - TARGET
        print(f"| {groups} | {limit} | {passes[0]:.1%} | {passes[1]:.1%} |", flush=True)
    return met


def main(trials=None):
    trials, (first, second, third, random) = trials or TRIALS, map(np.random.default_rng, range(4))
    lowest = min(independent_rows(first, trials), repeated_people(second, trials * 3 // 5))
    decisive, widths = many_groups(third, trials), []
    for rates in (np.array([0.3, 0.3]), np.array([0.3, 0.33]), np.array([0.2, 0.5])):
        textbook = 2 * 1.96 * np.sqrt((rates * (1 - rates)).sum() / 5000)
        files = (tallied(random, rates, [5000, 5000], False) for _ in range(100))
        widths.append(np.mean([np.ptp(limits(found, [GAP])) for found in files]) / textbook)
    print(f"\nLowest coverage: {lowest:.1%} (at least {TARGET:.0%}).")
    print(f"Widest gap interval, two groups of 5,000: {max(widths):.2f} times the textbook one.")
    return int(lowest < TARGET or max(widths) > WIDEST or not decisive)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
