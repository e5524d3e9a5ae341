"""What `calibrate` and the usual baselines gain over a model, on simulated rows.

Each figure is the log loss on new rows less the model's, times 1,000, so lower is better: the
mean over the draws and, in brackets, the worst draw. The new rows' true probabilities are known,
so their labels add no noise. Run from the repository's root:

    python -m benchmarks.quality.calibrate_baselines
"""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from fairpost import calibrate

VALUES = {"a": 2, "b": 5, "c": 12, "d": 25}
NUMBERS = ["x", "y"]
WORLDS = ("calibrated", "overconfident", "bent", "columns", "interactions")
DRAWS = {500: 20, 5_000: 6}  # by fitted rows
NEW_ROWS = 10_000
TINY = {"WORLDS": ("interactions",), "DRAWS": {500: 1}, "NEW_ROWS": 500}


def simulate(world: str, rows: int, draw: int, seed: int) -> pd.DataFrame:
    """`draw` fixes the world's shares and effects, and `seed` the rows."""
    fixed, random = np.random.default_rng([draw, 1]), np.random.default_rng([draw, seed, rows])
    table = pd.DataFrame({name: random.normal(size=rows) for name in NUMBERS})
    for name, count in VALUES.items():
        table[name] = random.choice(count, rows, p=fixed.dirichlet(np.full(count, 2)))
    model = 1.6 * random.normal(size=rows) - 1.2
    effects = sum(fixed.normal(size=count)[table[name]] for name, count in VALUES.items())
    effects += table.x - table.y**2 / 2 + 0.5
    pairs = 0.4 * fixed.normal(size=(2, 12))[table.a, table.c] - 0.4 * model * table.a
    truth = {
        "calibrated": model,
        "overconfident": 0.6 * model - 0.3,
        "bent": np.maximum(1.3 * model, 0.3 * model - 1),
        "columns": model + 0.3 * effects,
        "interactions": model + 0.1 * effects + pairs + ((table.x > 0.5) & (table.b == 1)),
    }[world]
    label = (random.random(rows) < expit(truth)) * 1
    return table.assign(log_odds=model, score=expit(model), truth=expit(truth), label=label)


def predictions(fit: pd.DataFrame, new: pd.DataFrame) -> dict[str, np.ndarray]:
    def design(table: pd.DataFrame) -> np.ndarray:
        flags = (np.eye(count)[table[name]] for name, count in VALUES.items())
        return np.column_stack([table[["log_odds", *NUMBERS]], *flags])

    def ours(**columns: list[str]) -> np.ndarray:
        return calibrate(fit, **columns).policy.apply(new).rows["decision"].to_numpy()

    logistic = LogisticRegression(solver="newton-cholesky")
    isotonic = IsotonicRegression(y_min=1e-3, y_max=1 - 1e-3, out_of_bounds="clip")
    return {
        "Platt": logistic.fit(design(fit)[:, :1], fit.label).predict_proba(design(new)[:, :1])[
            :, 1
        ],
        "isotonic": isotonic.fit(fit.score, fit.label).predict(new.score),
        "calibrate, no columns": ours(),
        "logistic on the columns": logistic.fit(design(fit), fit.label).predict_proba(design(new))[
            :, 1
        ],
        "calibrate": ours(using=list(VALUES), feature=NUMBERS),
    }


def excess(world: str, rows: int, draw: int) -> dict[str, float]:
    new = simulate(world, NEW_ROWS, draw, seed=1)

    def loss(chances: np.ndarray) -> float:
        return -np.mean(new.truth * np.log(chances) + (1 - new.truth) * np.log1p(-chances))

    found = predictions(simulate(world, rows, draw, seed=0), new)
    return {name: 1_000 * (loss(chances) - loss(new.score)) for name, chances in found.items()}


def main() -> None:
    for line, (rows, world) in enumerate((rows, world) for rows in DRAWS for world in WORLDS):
        found = pd.DataFrame([excess(world, rows, draw) for draw in range(DRAWS[rows])])
        if not line:
            print(f"| model | rows | {' | '.join(found)} |\n|---|" + "--:|" * (found.shape[1] + 1))
        cells = (f"{found[name].mean():.1f} ({found[name].max():.1f})" for name in found)
        print(f"| {world} | {rows:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
