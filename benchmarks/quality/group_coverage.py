"""How often the 95% intervals of probable, overlapping and standardized groups hold the truth.

The truth is each figure on a large population whose real groups are known. A width of 1 is that
of a normal interval with the estimates' own spread.

    python -m benchmarks.quality.group_coverage
"""

import numpy as np
import pyarrow as pa

import fairpost

SAMPLES, ROWS, POPULATION = 200, 4_000, 1_000_000
TINY = {"SAMPLES": 3, "ROWS": 1_000, "POPULATION": 5_000}
SHARES, RISKS = np.array([0.6, 0.2, 0.12, 0.08]), np.array([0.0, 0.9, 0.6, -0.3])
# For each figure, {g} is the grouping; the true one is a plain column.
PROBABLE = [
    'selection_rate[{g} == "b"]',
    'selection_rate[{g} == "a"] / selection_rate[{g} == "b"]',
    'tpr[{g} == "b"]',
    "gap(selection_rate, by={g})",
    "mean(selection_rate, by={g})",
    'auc[{g} == "b"]',
]
FLAGGED = [
    'fpr[flag == "0"]',
    "max(fpr, by=flag)",
    "gap(fpr, by=flag)",
    "mean(fpr, by=flag)",
    "min(bpsn_auc, by=flag)",
]
WITHIN = [f"{way}(selection_rate, by=group, within=tier)" for way in ("gap", "ratio", "min")]


def population(rows: int, signal: float, seed: int) -> pa.Table:
    """The probabilities are the posterior of a noisy sign of the group, as strong as `signal`."""
    random = np.random.default_rng(seed)
    group = random.choice(4, rows, p=SHARES)
    sign = signal * (group[:, None] == np.arange(4)) + random.normal(size=(rows, 4))
    odds = SHARES * np.exp(signal * sign)
    tier = np.digitize(RISKS[group] + random.normal(size=rows), [-0.3, 0.8])
    # Flags come together, as the identities in a comment do.
    flags = random.normal(size=(rows, 1)) + random.normal(size=(rows, 6)) * 0.6 > 0.9
    risk = 0.5 * RISKS[group] + 0.7 * tier + 0.4 * flags[:, 0] - 1.2 + random.normal(size=rows)
    score = 1 / (1 + np.exp(-risk))
    return pa.table(
        {
            "group": np.array(list("abcd"))[group],
            "tier": tier,
            "score": score.round(3),
            "label": (random.random(rows) < score) * 1,
            **{f"p_{g}": p for g, p in zip("abcd", odds.T / odds.sum(axis=1), strict=True)},
            **{f"f_{place}": flag for place, flag in enumerate(flags.T)},
        }
    )


def measure(rows: pa.Table, texts: list[str], **options) -> np.ndarray:
    """[figures, value or low or high]"""
    found = fairpost.check(rows, threshold=0.5, require="accuracy > 0.1", metric=texts, **options)
    return np.array([[f.value, f.low, f.high] for f in found.metrics.values()], float)


def trial(name: str, signal: float, texts: list[str], **options) -> None:
    known = {} if "group_probs" in options else options
    exact = [text.format(g="group") for text in texts]
    truth = measure(population(POPULATION, signal, 0), exact, **known)[:, 0]
    asked = [text.format(g="guess") for text in texts]
    samples = (population(ROWS, signal, seed + 1) for seed in range(SAMPLES))
    value, low, high = np.array([measure(rows, asked, **options) for rows in samples]).T
    held = ~((low > truth[:, None]) | (high < truth[:, None]))
    widths = np.nanmedian(high - low, axis=1) / (3.92 * np.nanstd(value, axis=1))
    for text, *figures in zip(
        asked, truth, np.nanmean(value, 1), held.mean(1), widths, strict=True
    ):
        print(f"| {name} | `{text}` | " + " | ".join(f"{x:.3f}" for x in figures) + " |")


def main() -> None:
    print("| groups | figure | truth | mean estimate | coverage | width |\n" + "|---" * 6 + "|")
    for name, signal in (("sharp probabilities", 2.0), ("vague probabilities", 0.9)):
        trial(name, signal, PROBABLE, group_probs="guess=p_*")
    trial("flags", 1.0, FLAGGED, group_flags="flag=f_*")
    trial("strata", 1.0, WITHIN)


if __name__ == "__main__":
    main()
