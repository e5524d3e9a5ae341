"""How often a requirement of `regress` that was fitted on a sample holds in the population.

Samples are drawn with replacement from a simulated population, on which each policy is then judged.
The noise differs by group, and the score is a little off for each.

    python -m benchmarks.quality.regress_new_rows [SAMPLES] [WORD ...]

With words, only the settings whose row in the table holds them all are run.
"""

import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

import fairpost
from benchmarks.quality.new_rows import Columns, Setting, tabulate
from fairpost.methods.regress.fit import fit
from fairpost.methods.regress.options import RegressOptions
from fairpost.pipeline.delivery import start

SAMPLES, PEOPLE, FEATURES, EVERY = 200, 100_000, 40, 1
TINY = {"SAMPLES": 1, "PEOPLE": 3_000, "FEATURES": 2, "EVERY": 5}

GAP, HIGHEST = "gap(mse, by=g) <= 0.4", "max(mse, by=g) <= 1.6"
BIAS, R2, PARITY = "bias[g == 1] >= 0.05", "min(r2, by=g) >= 0.68", "demographic_parity(g) <= 0.6"
BANDS, BRIER = "gap(mse, by=[g, band]) <= 0.6", "gap(mse, by=g) <= 0.035"
READS: dict[str, dict[str, Any]] = {
    "2 cells": {"using": "g"},
    "8 cells": {"using": ["g", "band"]},
    "40 features": {"feature": "x*", "minimize": "mse"},
    "2 cells, 40 features": {"using": "g", "feature": "x*", "minimize": "mse"},
    "network": {"method": "wasserstein", "feature": ["x0", "x1"]},
}


def settings() -> Iterator[Setting]:
    yield Setting(GAP, "2 cells", 500, key=False)
    yield Setting(GAP, "2 cells", 2_000, key=False)
    yield Setting(GAP, "2 cells", 8_000, key=False, twist="heavy tails")
    yield Setting(GAP, "2 cells", 2_000, key=False, twist="heavy tails")
    yield Setting(GAP, "2 cells", 2_000, key=True, twist="uneven weights")
    yield Setting(GAP, "2 cells", 8_000, key=True, twist="4 rows a person")
    yield Setting(BANDS, "8 cells", 8_000, key=False)
    yield Setting(HIGHEST, "2 cells", 2_000, key=False)
    yield Setting(HIGHEST, "2 cells", 2_000, key=False, twist="heavy tails")
    yield Setting(R2, "2 cells", 2_000, key=False)
    yield Setting(BIAS, "2 cells", 500, key=False, twist="heavy tails")
    yield Setting(PARITY, "2 cells", 2_000, key=False)
    yield Setting(PARITY, "40 features", 2_000, key=False)
    yield Setting(GAP, "2 cells, 40 features", 2_000, key=False)
    yield Setting(BRIER, "2 cells", 2_000, key=False, twist="0/1 label")
    yield Setting(f"{GAP}; {BIAS}", "2 cells", 2_000, key=False)
    yield Setting(GAP, "network", 2_000, key=False)


@cache
def population(twist: str) -> Columns:
    random = np.random.default_rng(1)
    g, band = random.random(PEOPLE) < 0.35, random.choice(4, PEOPLE, p=[0.35, 0.3, 0.2, 0.15])
    merit, x = random.normal(size=PEOPLE), random.normal(size=(FEATURES, PEOPLE))
    x[:4] += g  # a few features give the group away
    noise = random.normal(size=PEOPLE)
    if twist == "heavy tails":  # skewed, with a kurtosis of 13
        noise = np.exp(0.6 * noise)
        noise = (noise - noise.mean()) / noise.std()
    mean = 2 * merit - 0.8 * g
    label, score = mean + np.where(g, 1.2, 0.9) * noise, 0.9 * mean + 0.2 * g
    if twist == "0/1 label":
        label, score = (label > 2.5 - 3 * g) * 1, 1 / (1 + np.exp(2 - 3 * g - score))
    return {
        "id": np.arange(PEOPLE),
        "g": g * 1,
        "band": band,
        "label": label,
        "score": score,
        "w": np.exp(random.normal(0, 0.9, PEOPLE) - 0.3 * merit),
        **{f"x{index}": column for index, column in enumerate(x)},
    }


def judged(requirement: str, people: Columns, decision: Any, weight: Any) -> tuple[bool, float]:
    """Whether the requirement holds, and r2."""
    label, g, error = people["label"], people["g"], decision - people["label"]

    def means(values: Any, by: Any = g) -> Any:
        return np.bincount(by, values * weight) / np.bincount(by, weight)

    def r2(by: Any) -> Any:
        return 1 - means(error**2, by) / (means(label**2, by) - means(label, by) ** 2)

    name, sign, limit = requirement.rsplit(maxsplit=2)
    value = {
        "gap(mse, by=g)": lambda: np.ptp(means(error**2)),
        "gap(mse, by=[g, band])": lambda: np.ptp(means(error**2, 4 * g + people["band"])),
        "max(mse, by=g)": lambda: means(error**2).max(),
        "bias[g == 1]": lambda: means(error)[1],
        "min(r2, by=g)": lambda: r2(g).min(),
        "demographic_parity(g)": lambda: np.ptp(means(decision)),
    }[name]()
    return value <= float(limit) if sign == "<=" else value >= float(limit), r2(0 * g)[0]


def trial(setting: Setting, seed: list[int]) -> tuple[bool, bool, float] | None:
    """Whether the fit claims 95%, whether it holds, and its r2; None if there is no policy."""
    people = population(setting.twist)
    if "feature" not in READS[setting.reads]:
        people = {name: column for name, column in people.items() if name[0] != "x"}
    weighted = "weights" in setting.twist
    requirements = setting.requirement.split("; ")
    options = RegressOptions(
        require=requirements,
        key="id" if setting.key else None,
        weight="w" if weighted else None,
        **READS[setting.reads],
    )
    with start(setting.sample(people, seed), options) as run:
        found = fit(run)
    if not (found.policy and found.met):
        return None
    policy = fairpost.Policy(msgspec.structs.replace(found.policy, requirements=()))
    decided = policy.apply(pa.table(people), unseen="pooled", keep="id").rows
    weight = people["w"] if weighted else np.ones(PEOPLE)
    decision = decided["decision"].to_numpy()
    holds, r2 = zip(*(judged(each, people, decision, weight) for each in requirements), strict=True)
    return found.confident, all(holds), r2[0]


def main(samples: str = "", *words: str) -> None:
    tabulate(list(enumerate(settings()))[::EVERY], trial, "r2", int(samples or SAMPLES), words)


if __name__ == "__main__":
    main(*sys.argv[1:])
