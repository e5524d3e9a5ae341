"""The 95% intervals of a score's metrics, in simulated files (docs/intervals.md).

python -m benchmarks.quality.interval_scores [TRIALS]
"""

import sys

import numpy as np
import pyarrow as pa

import fairpost

TRIALS, POPULATION = 200, 2_000_000
TINY = {"TRIALS": 1, "POPULATION": 5_000}
TARGET = 0.9
WORST = "multicalibration_error(by=g)"
PAIRED = [
    f"{name} - {name}(of=other)"
    for name in ("auc", "average_precision", "brier", "log_loss", "calibration_error")
]
# Rows, the mean log odds, and how far those of the score are off.
CALIBRATION = [
    (500, 0, 0),
    (2000, 0, 0),
    (20_000, 0, 0),
    (2000, -4, 0),
    (500, 0, 0.5),
    (2000, 0, 0.1),
    (20_000, 0, 0.1),
    (20_000, -2, 0.5),
]
# The groups' sizes, and how far the log odds of the first are off.
GROUPS = [
    ("50 of 40", [40] * 50, 0),
    ("30 to 3,000", np.geomspace(3000, 30, 12).astype(int), 0),
    ("30 to 3,000", np.geomspace(3000, 30, 12).astype(int), 0.4),
    ("10 of 500", [500] * 10, 0.3),
    ("10 of 500", [500] * 10, 0.8),
]


def chance(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def sample(random, rows, centre=0, off=0):
    log_odds = random.normal(centre, 1.5, rows)
    return {"score": chance(log_odds + off), "label": random.random(rows) < chance(log_odds)}


def with_other(random, rows, noise):
    found = sample(random, rows, -1)
    log_odds = np.log(found["score"] / (1 - found["score"]))
    return {**found, "other": chance(log_odds + random.normal(0, noise, rows))}


def true_error(random, centre, off):
    """From the true chances, which unlike labels carry no noise."""
    log_odds = random.normal(centre, 1.5, POPULATION)
    score = chance(log_odds + off)
    gaps = np.bincount((10 * score).astype(int), score - chance(log_odds))
    return np.abs(gaps).sum() / POPULATION


def measure(columns, expressions):
    """[expressions, value or low or high]"""
    found = fairpost.check(pa.table(columns), require="base_rate > 0", metric=expressions).metrics
    return np.array([[found[e].value, found[e].low, found[e].high] for e in expressions], float)


def line(cells, truth, figures):
    """Prints the truth, the mean figure, the coverage and the width over 3.92 deviations."""
    value, low, high = figures.T
    covered = np.mean((low <= truth) & (truth <= high))
    width = np.mean(high - low)
    shown = [f"{truth:.4f}", f"{value.mean():.4f}", f"{covered:.1%}", f"{width:.4f}"]
    print("|", " | ".join(map(str, [*cells, *shown])), f"| {3.92 * value.std():.4f} |", flush=True)
    return covered


def header(*names):
    names = [*names, "truth", "mean figure", "covered", "width", "3.92 deviations"]
    print("\n|", " | ".join(names), "|\n" + "|--:" * len(names) + "|")


def calibration(random, trials):
    header("rows", "mean log odds", "off by")
    for rows, centre, off in CALIBRATION:
        files = (sample(random, rows, centre, off) for _ in range(trials))
        figures = np.array([measure(file, ["calibration_error"])[0] for file in files])
        yield line([f"{rows:,}", centre, off], true_error(random, centre, off), figures)


def multicalibration(random, trials):
    header("groups", "first is off by", "plain maximum")
    for name, sizes, off in GROUPS:
        group = np.repeat(np.arange(len(sizes)), sizes)
        files = (sample(random, len(group), 0, off * (group == 0)) for _ in range(trials))
        asked = [WORST, "max(calibration_error, by=g)"]
        figures = np.array([measure({**file, "g": group}, asked) for file in files])
        plain = f"{figures[:, 1, 0].mean():.4f}"
        yield line([name, off, plain], true_error(random, 0, off), figures[:, 0])


def pairs(random, trials):
    header("difference in", "rows", "noise in the other")
    for rows, noise in ((300, 1), (5000, 0.3)):
        truths = measure(with_other(random, POPULATION, noise), PAIRED)[:, 0]
        figures = np.array(
            [measure(with_other(random, rows, noise), PAIRED) for _ in range(trials)]
        )
        for place, (text, truth) in enumerate(zip(PAIRED, truths, strict=True)):
            yield line([f"`{text.split()[0]}`", f"{rows:,}", noise], truth, figures[:, place])


def main(trials=None):
    trials, seeded = trials or TRIALS, np.random.default_rng
    fewer = max(trials // 2, 1)
    lowest = min(
        *calibration(seeded(0), trials),
        *multicalibration(seeded(1), fewer),
        *pairs(seeded(2), fewer),
    )
    print(f"\nLowest coverage: {lowest:.1%} (at least {TARGET:.0%}).")
    return int(lowest < TARGET)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
