"""R² against the gap in mse on new rows: the two networks beside bounded group loss.

No policy reads the group. Run from the repository's root:

    python -m benchmarks.quality.regress_curves [FIT NEW GROUP FEATURE...]
"""

import sys
from pathlib import Path

import numpy as np

import fairpost

SAMPLES = Path(__file__).parents[2] / "sample_data"
DEFAULTS = [SAMPLES / "crime_fit.parquet", SAMPLES / "crime_new.parquet", "group", "x_*"]
STRENGTHS = (0, 0.5, 1, 1.5, 3)
SEEDS = range(3)
TINY = {"STRENGTHS": (1,), "SEEDS": range(1)}


def main(*arguments: str) -> None:
    fit, new, group, *features = arguments or DEFAULTS
    gap, highest = f"gap(mse, by={group})", f"max(mse, by={group})"
    metrics = ["r2", gap, highest]

    def fitted(**options: object) -> fairpost.Result:
        return fairpost.regress(
            fit, group=group, feature=features, metric=highest, quiet=True, **options
        )

    def line(name: str, setting: str, results: list[fairpost.Result]) -> None:
        reports = [
            fairpost.apply(result.policy, new, metric=metrics, quiet=True).report
            for result in results
        ]
        means = np.mean([[r.metrics[text].value for text in metrics] for r in reports], axis=0)
        print(f"| {name} | {setting} | {means[0]:.3f} | {means[1]:.4f} | {means[2]:.4f} |")

    print("| method | setting | R² | gap | highest mse |\n|---|---|---|---|---|")
    for method in ("cenet", "wasserstein"):
        for strength in STRENGTHS:
            results = [fitted(method=method, strength=strength, seed=seed) for seed in SEEDS]
            line(method, f"strength {strength}", results)
    # From the highest mse of the most accurate correction, down to near the lowest possible.
    loosest, tightest = (
        fitted(minimize=goal).report.metrics[highest].value for goal in ("mse", highest)
    )
    for share in (1, 0.5, 0.05):
        limit = f"{tightest + share * (loosest - tightest) + 1e-5 * loosest:.6g}"
        result = fitted(minimize="mse", require=f"{highest} <= {limit}", confidence="none")
        line("bounded group loss", f"limit {float(limit):.4f}", [result])


if __name__ == "__main__":
    main(*sys.argv[1:])
