"""Do the intervals of `compare` and `--against` hold the truth?

    python -m benchmarks.quality.compare_coverage

For `compare`, the candidates are as good as the incumbent or worse, each with noise of its own. The
truth is the difference on a large population, at the cut-offs that the sample gave.
"""

from itertools import product

import numpy as np
import pyarrow as pa

import fairpost as fp

FILES = 200
SIZES = (300, 5_000)
POPULATION = 400_000
MANY = 20
TINY = {"FILES": 1, "SIZES": (300,), "POPULATION": 5_000, "MANY": 2}

FIGURES = ["accuracy", "impact_ratio(g)", "auc"]


def noises(count):
    """By model. The last candidate is worse than the rest."""
    return {"score": 0.4} | {f"m_{n}": 0.4 if n < count - 1 else 0.8 for n in range(count)}


def people(random, rows, apart, shift=0.0, count=5):
    """Three groups, whose risks lie this far `apart`."""
    group = random.choice(3, rows, p=[0.6, 0.25, 0.15])
    risk = random.normal(size=rows) + apart * group
    columns = {"g": group, "label": (random.logistic(size=rows) < 1.5 * risk - 1) * 1}
    for name, noise in noises(count).items():
        columns[name] = risk + shift + noise * random.normal(size=rows)
    return columns


def truth(rows, name, threshold, aucs):
    favored = rows[name] <= threshold
    rates = np.bincount(rows["g"], favored) / np.bincount(rows["g"])
    return np.array([(favored != rows["label"]).mean(), rates.min() / rates.max(), aucs[name]])


def auc(scores, labels):
    ranks = scores.argsort().argsort()[labels == 1]
    return (ranks.mean() - (len(ranks) - 1) / 2) / (len(labels) - len(ranks))


def holds(figure, value):
    return figure.low is None or figure.low <= value <= figure.high


def candidates(size, apart, count=5):
    everyone = people(np.random.default_rng(0), POPULATION, apart, count=count)
    aucs = {name: auc(everyone[name], everyone["label"]) for name in noises(count)}
    alone, together = np.zeros((2, FILES, len(FIGURES), count))
    for seed in range(FILES):
        rows = pa.table(people(np.random.default_rng([1, seed]), size, apart, count=count))
        report = fp.compare(rows, candidate="m_*", favorable=0, favorable_rate=0.7, metric=FIGURES)
        cuts = report.table("candidates").records()
        own, *others = (truth(everyone, c["candidate"], c["threshold"], aucs) for c in cuts)
        for place, text in enumerate(FIGURES):
            for model, found in enumerate(report.table(f"differences:{text}").records()):
                true = others[model][place] - own[place]
                alone[seed, place, model] = holds(found["difference"], true)
                together[seed, place, model] = holds(found["best of many"], true)
    for place, text in enumerate(FIGURES):
        each, widened = alone[:, place], together[:, place]
        shares = [each.mean(), widened.all(axis=1).mean(), each.all(axis=1).mean()]
        line(count, f"{size:,}", apart, text, *(f"{share:.1%}" for share in shares))


def periods(size, shift):
    """The new period's scores are higher by `shift`."""
    then, now = (people(np.random.default_rng(0), POPULATION, 0.4, s) for s in (0, shift))
    true = np.subtract(
        *(truth(x, "score", 0.6, {"score": auc(x["score"], x["label"])}) for x in (now, then))
    )
    ranked = [np.sort(x["score"]) for x in (now, then)]
    held = np.zeros((FILES, len(FIGURES) + 2))
    for seed in range(FILES):
        new = people(np.random.default_rng([2, seed]), size, 0.4, shift)
        old = people(np.random.default_rng([3, seed]), size, 0.4)
        asked = {"threshold": 0.6, "favorable": 0, "metric": FIGURES}
        report = fp.report(pa.table(new), against=pa.table(old), **asked)
        changes = {row[0]: row[-1] for row in report.table("against").rows}
        cuts = np.quantile(old["score"], np.arange(1, 10) / 10, method="inverted_cdf")
        a, b = (np.diff([0, *np.searchsorted(x, cuts), len(x)]) / len(x) for x in ranked)
        held[seed] = [
            *map(holds, map(changes.get, FIGURES), true),
            holds(report.table("stability").rows[0][-1], ((a - b) * np.log(a / b)).sum()),
            report.findings[0].startswith("Since"),
        ]
    line(f"{size:,}", shift, *(f"{share:.1%}" for share in held.mean(axis=0)))


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names):
    line(*names)
    print("|---" * len(names) + "|")


def main():
    heading("candidates", "rows", "groups apart", "figure", "each", "all, widened", "all, if not")
    for size, apart in product(SIZES, (0, 0.4)):
        candidates(size, apart)
    candidates(SIZES[-1], 0.4, MANY)
    print()
    heading("rows", "shift", *FIGURES, "stability index", "a change is announced")
    for size, shift in product(SIZES, (0, 0.5)):
        periods(size, shift)


if __name__ == "__main__":
    main()
