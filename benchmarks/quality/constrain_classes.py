"""How often `constrain`'s rules for many classes and for actions hold on new rows, and their cost.

Each fit is on a simulated sample, and is judged on a large one from the same population.

    python -m benchmarks.quality.constrain_classes
"""

import numpy as np
import pyarrow as pa

import fairpost

DRAWS, ROWS, POPULATION = 20, 4_000, 200_000
TINY = {"DRAWS": 1, "ROWS": 400, "POPULATION": 2_000}
COST = (
    '(10 * count[decision == "approve" and bad == 1] + 2 * count[decision == "decline" and '
    'bad == 0] + 0.5 * count[decision == "refer"]) / count'
)
CLASSES = {"score": "p_*", "maximize": "accuracy"}
BANDS = {"label": "bad", "actions": "approve,refer,decline", "minimize": COST}
GOALS = [
    ("four classes", "demographic_parity(g)", 0.08, CLASSES),
    ("four classes", "equal_opportunity(g)", 0.15, CLASSES),
    ("three actions", "demographic_parity(g)", 0.08, BANDS),
]


def people(rows: int, seed: int) -> pa.Table:
    """The model of the classes is overconfident. Each group leans to another class."""
    random = np.random.default_rng(seed)
    group = random.integers(2, size=rows)
    odds = np.exp(1.3 * random.normal(size=(4, rows)) + (group == np.arange(4)[:, None]))
    label = (random.random(rows) * odds.sum(axis=0) > odds.cumsum(axis=0)[:-1]).sum(axis=0)
    scores = {f"p_{name}": own for name, own in enumerate(odds**1.5 / (odds**1.5).sum(axis=0))}
    risk = 1 / (1 + np.exp(2 - group - 1.5 * random.normal(size=rows)))
    bad = (random.random(rows) < risk).astype(np.int8)
    return pa.table({"g": group, "label": label, "bad": bad, "score": risk} | scores)


def main() -> None:
    population = people(POPULATION, DRAWS)
    print(f"| decisions | requirement | margin | holds, of {DRAWS} | objective: mean | worst |")
    print("|---|---|---|---|---|---|")
    for name, figure, limit, options in GOALS:
        objective = options.get("maximize") or options["minimize"]
        for margin, asked in (("none", {"confidence": "none"}), ("default", {})):
            found = []
            for seed in range(DRAWS):
                fit = fairpost.constrain(
                    people(ROWS, seed),
                    require=f"{figure} <= {limit}",
                    using="g",
                    **options,
                    **asked,
                )
                metrics = fit.policy.apply(population, metric=[figure, objective]).report.metrics
                found.append([metrics[figure].value, metrics[objective].value])
            gaps, values = np.transpose(found)
            worst = values.min() if "maximize" in options else values.max()
            figures = f"{np.sum(gaps <= limit)} | {values.mean():.4f} | {worst:.4f}"
            print(f"| {name} | `{figure} <= {limit}` | {margin} | {figures} |")


if __name__ == "__main__":
    main()
