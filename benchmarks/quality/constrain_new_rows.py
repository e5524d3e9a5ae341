"""How often a requirement fitted on a sample holds in the population, with and without a margin.

The population is both Adult files in sample_data/.

    python -m benchmarks.quality.constrain_new_rows
"""

from pathlib import Path

import numpy as np
import pandas as pd

import fairpost

SAMPLES, ROWS = 40, 8_000
TINY = {"SAMPLES": 1}
REQUIREMENTS = ["demographic_parity(sex) <= 0.05", "equalized_odds(sex) <= 0.08"]


def trial(population: pd.DataFrame, text: str, confidence: float | None, seed: int) -> list[float]:
    """Whether the requirement holds in the population, and the accuracy there."""
    # With replacement, so that the sample's error is that of a draw from a far larger population.
    rows = population.sample(ROWS, replace=True, random_state=seed).assign(id=range(ROWS))
    fit = fairpost.constrain(rows, require=text, using="sex", key="id", confidence=confidence)
    decided = fit.policy.apply(population).rows
    holds = fairpost.check(decided, require=text).status == 0
    return [holds, (decided.decision == decided.label).mean()]


def main() -> None:
    folder = Path(__file__).parents[2] / "sample_data"
    parts = [pd.read_parquet(folder / f"adult_{name}.parquet") for name in ("fit", "new")]
    population = pd.concat(parts, ignore_index=True)[["id", "sex", "label", "score"]]
    print(
        f"| requirement | `--confidence` | holds, of {SAMPLES} | mean accuracy |\n|---|---|---|---|"
    )
    for text in REQUIREMENTS:
        for confidence in ("none", 0.95):
            trials = np.array([trial(population, text, confidence, s) for s in range(SAMPLES)])
            holds, accuracy = trials[:, 0].sum(), trials[:, 1].mean()
            print(f"| `{text}` | {confidence or 'none'} | {holds:.0f} | {accuracy:.4f} |")


if __name__ == "__main__":
    main()
