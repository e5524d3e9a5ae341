"""Do the intervals of `compare` and `--against` hold the truth?

    python -m benchmarks.quality.compare_coverage

For `compare`, the candidates are as good as the incumbent or worse, each with noise of its own. The
truth is the difference on a large population, at the cut-offs that the sample gave.
"""

import numpy as np
import pyarrow as pa

import fairpost as fp

FILES = 200
SIZES = (300, 5_000)
POPULATION = 400_000
TINY = {"FILES": 1, "SIZES": (300,), "POPULATION": 5_000}

NOISES = {"score": 0.4, "m_0": 0.4, "m_1": 0.4, "m_2": 0.4, "m_3": 0.4, "m_4": 0.8}
FIGURES = ["accuracy", "impact_ratio(g)", "auc"]


def people(random, rows, apart, shift=0.0):
    """Three groups, whose risks lie this far `apart`."""
    group = random.choice(3, rows, p=[0.6, 0.25, 0.15])
    risk = random.normal(size=rows) + apart * group
    columns = {"g": group, "label": (random.logistic(size=rows) < 1.5 * risk - 1) * 1}
    for name, noise in NOISES.items():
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


def candidates(size, apart):
    everyone = people(np.random.default_rng(0), POPULATION, apart)
    aucs = {name: auc(everyone[name], everyone["label"]) for name in NOISES}
    alone, together = np.zeros((2, FILES, len(FIGURES), len(NOISES) - 1))
    for seed in range(FILES):
        rows = pa.table(people(np.random.default_rng([1, seed]), size, apart))
        report = fp.compare(rows, candidate="m_*", favorable=0, favorable_rate=0.7, metric=FIGURES)
        cuts = report.table("candidates").records()
        own, *others = (truth(everyone, c["candidate"], c["threshold"], aucs) for c in cuts)
        for place, text in enumerate(FIGURES):
            for model, found in enumerate(report.table(f"differences:{text}").records()):
                true = others[model][place] - own[place]
                alone[seed, place, model] = holds(found["difference"], true)
                together[seed, place, model] = holds(found["best of many"], true)
    for place, text in enumerate(FIGURES):
        print(
            f"compare, {size:,} rows, groups {apart} apart, {text}: {alone[:, place].mean():.1%} "
            f"alone; all five at once {together[:, place].all(axis=1).mean():.1%} "
            f"(unwidened {alone[:, place].all(axis=1).mean():.1%})"
        )


def periods(size, shift):
    """The new period's scores are higher by `shift`."""
    then, now = (people(np.random.default_rng(0), POPULATION, 0.4, s) for s in (0, shift))
    accuracy = [((x["score"] > 0.6) == x["label"]).mean() for x in (now, then)]
    ranked = [np.sort(x["score"]) for x in (now, then)]
    held = np.zeros((FILES, 2))
    for seed in range(FILES):
        new = people(np.random.default_rng([2, seed]), size, 0.4, shift)
        old = people(np.random.default_rng([3, seed]), size, 0.4)
        report = fp.report(pa.table(new), against=pa.table(old), threshold=0.6)
        changes = {row[0]: row[-1] for row in report.table("against").rows}
        cuts = np.quantile(old["score"], np.arange(1, 10) / 10, method="inverted_cdf")
        a, b = (np.diff([0, *np.searchsorted(x, cuts), len(x)]) / len(x) for x in ranked)
        held[seed] = [
            holds(changes["accuracy"], accuracy[0] - accuracy[1]),
            holds(report.table("stability").rows[0][-1], ((a - b) * np.log(a / b)).sum()),
        ]
    change, index = held.mean(axis=0)
    print(f"against, {size:,} rows, shift {shift}: accuracy {change:.1%}, index {index:.1%}")


def main():
    for size in SIZES:
        for apart in (0, 0.4):
            candidates(size, apart)
        for shift in (0, 0.5):
            periods(size, shift)


if __name__ == "__main__":
    main()
