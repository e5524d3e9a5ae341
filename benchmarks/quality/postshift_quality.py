"""How `postshift` does on rows that it never saw, by the size of the oracle.

    python -m benchmarks.quality.postshift_quality

Each figure is the mean over oracles drawn from the sample data, tested on the other rows.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from fairpost import apply, postshift, report

SAMPLE_DATA = Path(__file__).parents[2] / "sample_data"
DRAWS, SIZES = 20, 2  # oracles of each size, and sizes for each task
TINY = {"DRAWS": 1, "SIZES": 1}


def read(*names):
    return pd.concat([pd.read_parquet(SAMPLE_DATA / f"{name}.parquet") for name in names])


def rare(rows):
    """As if the model had been trained where positives were a twentieth as common."""
    return rows.assign(score=rows.score / (rows.score + 20 * (1 - rows.score)))


def measure(train, pool, size, metric, **options):
    """The model's own value, the held-out estimate, and the test values of both forms."""
    found = []
    for seed in range(DRAWS):
        rows = pool.sample(frac=1, random_state=seed)
        tested = []
        for weights in ("diagonal", "auto"):
            fit = postshift(train, oracle=rows[:size], maximize=metric, weights=weights, **options)
            new = apply(fit.policy, rows[size:], metric=metric, unseen="pooled")
            tested.append(new.report.metrics[metric].value)
        own = report(rows[size:], metric=metric, score=options.get("score", ())).metrics[metric]
        held_out = fit.report.table("oracle_metrics").records()[0].get("held out")
        found.append([own.value, *tested, held_out.value if held_out else np.nan])
    return np.nanmean(found, axis=0)


def main():
    adult, people = read("adult_fit"), read("adult_oracle", "adult_new")
    digits, clean = read("digits_fit"), read("digits_oracle", "digits_new")
    tasks = [
        ("digits, noisy labels", digits, clean, (100, 500), "accuracy", {"score": "p_*"}),
        ("Adult", adult, people, (400, 1500), "geomean(gmean, by=sex)", {"using": "marital"}),
        ("Adult, odds divided by 20", rare(adult), rare(people), (200, 1500), "gmean", {}),
        ("Adult, nothing to gain", adult, people, (100, 1500), "accuracy", {"using": "marital"}),
    ]
    print(
        "| task | metric | oracle rows | the model | `diagonal` | default | its held-out estimate |"
    )
    print("|---" * 7 + "|")
    for name, train, pool, sizes, metric, options in tasks:
        for size in sizes[:SIZES]:
            figures = " | ".join(f"{x:.3f}" for x in measure(train, pool, size, metric, **options))
            print(f"| {name} | `{metric}` | {size:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
