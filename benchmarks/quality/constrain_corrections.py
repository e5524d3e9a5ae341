"""A correction without a lottery, against a grid search over its weights, on simulated loans.

The features are skewed and have outliers. They predict the risk, and two of them the group. The
grid has nine weights for each, and tries every cut on the same log odds and fenced features.

    python -m benchmarks.quality.constrain_corrections
"""

from itertools import product

import numpy as np
import pandas as pd

import fairpost

DRAWS, ROWS, WEIGHTS = 8, 20_000, 9
TINY = {"DRAWS": 1, "ROWS": 2_000, "WEIGHTS": 2}
FEATURES = ["x_0", "x_1", "x_2"]
RATIO = 'favorable_rate[group == "b"] / favorable_rate[group == "a"]'
# The requirements, and the same as a test of the shares approved: [groups, labels, cuts].
GOALS = {
    "a ratio and a budget": (
        [f"{RATIO} >= 0.9", "favorable_rate <= 0.75"],
        lambda rate, by_group, _: (by_group[1] >= 0.9 * by_group[0]) & (rate <= 0.75),
    ),
    "demographic parity": (
        ["demographic_parity(group) <= 0.03"],
        lambda _, by_group, __: np.ptp(by_group, axis=0) <= 0.03,
    ),
    "equalized odds, recall": (
        ["equalized_odds(group) <= 0.06", "recall >= 0.6"],
        lambda _, __, odds: (np.ptp(odds[:2], axis=0).max(axis=0) <= 0.06) & (odds[2, 1] <= 0.4),
    ),
}


def loans(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    minority = random.random(rows) < random.uniform(0.1, 0.4)
    hidden = random.standard_normal((4, rows)) + np.outer(random.uniform(0.3, 0.7, 4), minority) * [
        [1],
        [1],
        [0],
        [0.7],
    ]
    log_odds = random.uniform(0.4, 1.0, 4) @ hidden - 2
    columns = np.array([hidden[0], np.exp(0.6 * hidden[1]), hidden[2] + 0.5 * hidden[0]])
    columns[random.random(columns.shape) < 0.002] *= 100
    risk = 1 / (1 + np.exp(-log_odds))
    return pd.DataFrame(
        {
            "group": np.where(minority, "b", "a"),
            "label": (random.random(rows) < risk) * 1,
            "score": risk,
        }
        | dict(zip(FEATURES, columns, strict=True))
    )


def grid_search(rows: pd.DataFrame) -> dict[str, float]:
    """The best accuracy for each goal; NaN if no point of the grid meets it."""
    inputs = rows[FEATURES].clip(*rows[FEATURES].quantile([0.01, 0.99]).to_numpy(), axis=1)
    inputs = ((inputs - inputs.mean()) / inputs.std()).to_numpy()
    log_odds = np.log(rows.score / (1 - rows.score)).to_numpy()
    stratum = (2 * (rows.group == "b") + rows.label).to_numpy()
    best = dict.fromkeys(GOALS, np.nan)
    for weights in product(np.linspace(-1.5, 0.5, WEIGHTS), repeat=len(FEATURES)):
        place = ((log_odds + inputs @ weights + 10) * 100).clip(0, 1999).astype(int)
        approved = np.bincount(stratum * 2000 + place, minlength=8000).reshape(2, 2, -1).cumsum(2)
        everyone = approved.sum(axis=0)
        rate, by_group, odds = (
            counts / counts[..., -1:]
            for counts in (
                everyone.sum(axis=0),
                approved.sum(axis=1),
                np.vstack([approved, [everyone]]),
            )
        )
        accuracy = (everyone[0] + everyone[1, -1] - everyone[1]) / len(rows)
        for name, (_, meets) in GOALS.items():
            best[name] = np.fmax.reduce(accuracy[meets(rate, by_group, odds)], initial=best[name])
    return best


def fitted(rows: pd.DataFrame, require: list[str]) -> float:
    fit = fairpost.constrain(
        rows, require=require, feature=FEATURES, favorable="0", confidence="none"
    )
    return (fit.rows.decision == rows.label).mean() if fit.status == 0 else np.nan


def main() -> None:
    files = [loans(ROWS, seed) for seed in range(DRAWS)]
    grids = pd.DataFrame(map(grid_search, files))
    print(f"| goal | met, of {DRAWS} | by the grid | accuracy over the grid's: mean | worst |")
    print("|---|---|---|---|---|")
    for name, (require, _) in GOALS.items():
        ours = pd.Series([fitted(rows, require) for rows in files])
        lead = ours - grids[name]
        met = f"{ours.count()} | {grids[name].count()}"
        print(f"| {name} | {met} | {lead.mean():+.4f} | {lead.min():+.4f} |")


if __name__ == "__main__":
    main()
