"""The worst group's excess loss on new rows against the number of fitted rows, for both methods.

Three overlapping groups are planted, each with its own best candidate. Prints a Markdown table
and draws it. Run from the repository's root, with matplotlib installed:

    python -m benchmarks.quality.prepend_excess docs/images/prepend-excess.png
"""

import sys

import numpy as np
import pyarrow as pa

from benchmarks.peers.prepend_bruteforce import groups_of
from fairpost import prepend

VALUES = {"a": 2, "b": 5, "c": 4, "d": 3}
SIZES = (1_000, 3_000, 10_000, 30_000, 100_000, 300_000)
NEW_ROWS, SEEDS = 200_000, range(5)
METHODS = ("list", "experts")
TINY = {"SIZES": (1_000,), "NEW_ROWS": 5_000, "SEEDS": range(1)}


def planted(rows: int, seed: int) -> pa.Table:
    """m_0 errs on 20% of all rows; each other errs on 5% of its group and 35% of the rest."""
    random = np.random.default_rng(seed)
    columns = {name: random.integers(values, size=rows) for name, values in VALUES.items()}
    label = random.integers(2, size=rows)
    homes = (columns["b"] == 1, columns["c"] == 2, (columns["a"] == 1) & (columns["d"] == 0))
    errors = (0.2, *(np.where(home, 0.05, 0.35) for home in homes))
    models = {f"m_{h}": label ^ (random.random(rows) < error) for h, error in enumerate(errors)}
    return pa.table({"id": np.arange(rows), **columns, "label": label, **models})


def worst_excess(table: pa.Table, column: str) -> float:
    """The most by which the column's error on a group is above that of its best candidate."""
    names = [column, *(name for name in table.column_names if name.startswith("m_"))]
    wrong = np.array([table[name].to_numpy() != table["label"].to_numpy() for name in names])
    groups = groups_of({name: table[name].to_numpy() for name in VALUES}, depth=2)
    errors = np.array([wrong[:, rows].mean(axis=1) for rows in groups.values()])
    return float((errors[:, 0] - errors[:, 1:].min(axis=1)).max())


def fitted_excess(rows: pa.Table, new: pa.Table, method: str) -> float:
    fit = prepend(rows, candidate="m_*", using=list(VALUES), method=method, key="id", quiet=True)
    return worst_excess(fit.policy.apply(new, quiet=True).rows, "decision")


def main(picture: str = "prepend-excess.png") -> None:
    import matplotlib.pyplot as plt

    new = planted(NEW_ROWS, seed=1_000)
    single = worst_excess(new, "m_0")
    curves = {
        method: [np.mean([fitted_excess(planted(n, s), new, method) for s in SEEDS]) for n in SIZES]
        for method in METHODS
    }
    print("| fitted rows | best single model | list | experts |\n|--:|--:|--:|--:|")
    for rows, *excess in zip(SIZES, *curves.values(), strict=True):
        print(f"| {rows:,} | " + " | ".join(f"{value:.3f}" for value in (single, *excess)) + " |")

    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    axes.axhline(single, color="grey", linestyle="--", label="best single model")
    for (method, curve), colour, marker in zip(
        curves.items(), ("#0072B2", "#D55E00"), "os", strict=True
    ):
        axes.plot(SIZES, curve, color=colour, marker=marker, label=method)
    axes.set(xscale="log", xlabel="fitted rows", ylabel="worst group's excess error, new rows")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
