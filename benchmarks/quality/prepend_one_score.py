"""`prepend --loss log` from one score, beside a logistic regression on the same columns.

The sample data's Adult rows are split at random. Each figure is the log loss on the other rows less
the model's, times 1,000, so lower is better: the mean and, in brackets, the worst split. Run from
the repository's root:

    python -m benchmarks.quality.prepend_one_score
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fairpost import prepend

SAMPLE_DATA = Path(__file__).parents[2] / "sample_data"
COLUMNS = ["sex", "race", "age_band", "marital"]
MODELS, FITTED_ROWS, SPLITS = ("score", "m_young"), (1_000, 16_000), 100
TINY = {"MODELS": ("m_young",), "FITTED_ROWS": (500,), "SPLITS": 1}


def excess(people: pd.DataFrame, model: str, rows: int, split: int) -> tuple[float, float]:
    """That of `prepend`, and that of the logistic regression."""
    people = people[[model, "label", *COLUMNS]].sample(frac=1, random_state=split)
    fit, new = people[:rows], people[rows:]
    policy = prepend(fit, score=model, loss="log", using=COLUMNS).policy
    listed = policy.apply(new, unseen="pooled").rows["decision"]
    log_odds = logit(people[model].clip(1e-6, 1 - 1e-6))
    design = pd.get_dummies(people[COLUMNS]).assign(log_odds=log_odds)
    logistic = LogisticRegression(solver="newton-cholesky").fit(design[:rows], fit.label)
    before, ours, theirs = (
        log_loss(new.label, chances)
        for chances in (new[model].astype(float), listed, logistic.predict_proba(design[rows:]))
    )
    return 1_000 * (ours - before), 1_000 * (theirs - before)


def main() -> None:
    people = pd.concat(pd.read_parquet(SAMPLE_DATA / f"adult_{x}.parquet") for x in ("fit", "new"))
    print("| model | fitted rows | list | logistic regression | splits that the list wins |")
    print("|---|--:|--:|--:|--:|")
    for model, rows in product(MODELS, FITTED_ROWS):
        found = np.array([excess(people, model, rows, split) for split in range(SPLITS)]).T
        cells = " | ".join(f"{each.mean():.1f} ({each.max():.1f})" for each in found)
        wins = (found[0] < found[1]).sum()
        print(f"| `{model}` | {rows:,} | {cells} | {wins} of {SPLITS} |", flush=True)


if __name__ == "__main__":
    main()
