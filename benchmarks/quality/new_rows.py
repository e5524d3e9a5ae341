"""How often a requirement that was fitted on a sample holds in the population, by default.

Samples are drawn with replacement from a simulated population, on which each policy is then
judged. The score is noisy and a little off for each group, so that cells have something to gain.

    python -m benchmarks.quality.new_rows [SAMPLES] [WORD ...]

With words, only the settings whose row in the table holds them all are run.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

import fairpost
from fairpost.methods.constrain.fit import fit
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.pipeline.delivery import start

SAMPLES, PEOPLE, FEATURES, EVERY = 200, 40_000, 40, 1
TINY = {"SAMPLES": 1, "PEOPLE": 3_000, "FEATURES": 2, "EVERY": 4}
OVERALL, EACH = 0.94, 0.89  # of the fits that claim 95%, the share that must hold

PARITY, ODDS = "demographic_parity(g) <= 0.05", "equalized_odds(g) <= 0.12"
RATIO, RECALL, PRECISION = "impact_ratio(g) >= 0.8", "recall >= 0.85", "precision >= 0.75"
READS: dict[str, dict[str, Any]] = {
    "1 threshold": {},
    "2 cells": {"using": "g"},
    "8 cells": {"using": ["g", "band"]},
    "40 features": {"feature": "x*"},
}
Columns = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    requirement: str
    reads: str
    rows: int
    key: bool
    twist: str = ""  # "2% positives", "uneven weights" or "4 rows a person"

    def cells(self) -> list[str]:
        notes = filter(None, [self.reads, "key" if self.key else "", self.twist])
        return [f"`{self.requirement}`", ", ".join(notes), f"{self.rows:,}"]

    def sample(self, people: Columns, seed: list[int]) -> pa.Table:
        copies = 4 if "person" in self.twist else 1
        drawn = np.random.default_rng(seed).integers(len(people["id"]), size=self.rows // copies)
        rows = {name: column[drawn] for name, column in people.items()}
        rows["id"] = np.arange(len(drawn))
        return pa.table({name: column.repeat(copies) for name, column in rows.items()})


def settings() -> Iterator[Setting]:
    yield Setting(PARITY, "1 threshold", 8_000, key=False)
    yield Setting(PARITY, "2 cells", 500, key=True)
    yield Setting(PARITY, "2 cells", 2_000, key=False)
    yield Setting(PARITY, "8 cells", 8_000, key=True, twist="uneven weights")
    yield Setting(PARITY, "2 cells", 8_000, key=True, twist="4 rows a person")
    yield Setting(ODDS, "2 cells", 2_000, key=True)
    yield Setting(ODDS, "8 cells", 8_000, key=False)
    yield Setting(RATIO, "2 cells", 2_000, key=True)
    yield Setting(RATIO, "8 cells", 8_000, key=False)
    yield Setting(RECALL, "1 threshold", 500, key=False)
    yield Setting(RECALL, "2 cells", 2_000, key=True, twist="2% positives")
    yield Setting(RECALL, "8 cells", 500, key=False)
    yield Setting(RECALL, "8 cells", 2_000, key=True)
    yield Setting(RECALL, "8 cells", 2_000, key=False, twist="uneven weights")
    yield Setting(RECALL, "8 cells", 8_000, key=False, twist="2% positives")
    yield Setting(PRECISION, "1 threshold", 2_000, key=True)
    yield Setting(PRECISION, "8 cells", 2_000, key=False)
    yield Setting(PARITY, "40 features", 2_000, key=True)
    yield Setting(RECALL, "40 features", 2_000, key=False)


@cache
def population(rare: bool) -> Columns:
    random = np.random.default_rng(1)
    g, band = random.random(PEOPLE) < 0.35, random.choice(4, PEOPLE, p=[0.35, 0.3, 0.2, 0.15])
    merit, x = random.normal(size=PEOPLE), random.normal(size=(FEATURES, PEOPLE))
    x[:4] += g  # a few features give the group away
    odds = (-5.2 if rare else -1.2) + 2 * merit - 0.8 * g + np.array([-0.5, 0.2, 0.5, 0])[band]
    seen = odds + 0.3 * g - 0.2 * band + random.normal(0.3, 0.5, PEOPLE)
    return {
        "id": np.arange(PEOPLE),
        "g": g * 1,
        "band": band,
        "label": (random.logistic(size=PEOPLE) < odds) * 1,
        "score": 1 / (1 + np.exp(-seen)),
        "w": np.exp(random.normal(0, 0.9, PEOPLE) - 0.3 * merit),
        **{f"x{index}": column for index, column in enumerate(x)},
    }


def judged(requirement: str, people: Columns, decision: Any, weight: Any) -> tuple[bool, float]:
    """Whether the requirement holds, and the accuracy."""
    label, g = people["label"], people["g"]

    def rates(among: Any) -> list[float]:
        return [np.average(decision, weights=weight * among * (g == each)) for each in (0, 1)]

    name, sign, limit = requirement.split()
    value = {
        "demographic_parity(g)": lambda: np.ptp(rates(1)),
        "equalized_odds(g)": lambda: max(np.ptp(rates(label == each)) for each in (0, 1)),
        "impact_ratio(g)": lambda: min(rates(1)) / max(rates(1)),
        "recall": lambda: np.average(decision, weights=weight * label),
        "precision": lambda: np.average(label, weights=weight * decision),
    }[name]()
    holds = value <= float(limit) if sign == "<=" else value >= float(limit)
    return holds, np.average(decision == label, weights=weight)


def trial(setting: Setting, seed: list[int]) -> tuple[bool, bool, float]:
    """Whether the fit claims 95%, whether it holds, and its accuracy."""
    people = population(setting.twist == "2% positives")
    if "features" not in setting.reads:
        people = {name: column for name, column in people.items() if name[0] != "x"}
    weighted = "weights" in setting.twist
    options = ConstrainOptions(
        require=setting.requirement,
        key="id" if setting.key else None,
        weight="w" if weighted else None,
        **READS[setting.reads],
    )
    # A report would say the same, after five more fits.
    with start(setting.sample(people, seed), options) as run:
        found = fit(run)
    policy = fairpost.Policy(msgspec.structs.replace(found.policy, requirements=(), profile=None))
    decided = policy.apply(pa.table(people), unseen="pooled", keep="id").rows
    weight = people["w"] if weighted else np.ones(PEOPLE)
    return found.confident, *judged(
        setting.requirement, people, decided["decision"].to_numpy(), weight
    )


def tabulate(
    numbered: Iterable[tuple[int, Setting]],
    trial: Callable[[Setting, list[int]], tuple[bool, bool, float] | None],
    objective: str,
    samples: int,
    words: Sequence[str],
) -> None:
    """A trial that finds no policy is left out of its setting's samples."""
    columns = "requirement | policy | rows | samples | settle | claims held | all held"
    print(f"| {columns} | {objective} |")
    print("|---|---|---|---|---|---|---|---|")
    claimed, lowest = [], 1.0
    for index, setting in numbered:
        if not all(word in " ".join(setting.cells()) for word in words):
            continue
        trials = list(filter(None, (trial(setting, [index, s]) for s in range(samples))))
        if not trials:
            continue
        claims, holds, reached = np.array(trials).T
        own = holds[claims == 1]
        claimed += own.tolist()
        lowest = min(lowest, own.mean()) if len(own) else lowest
        kept = f"{own.sum():.0f} of {len(own)}" + (f", {own.mean():.0%}" if len(own) else "")
        figures = [
            len(trials),
            f"{1 - claims.mean():.0%}",
            kept,
            f"{holds.mean():.0%}",
            f"{reached.mean():.4f}",
        ]
        print(f"| {' | '.join(map(str, [*setting.cells(), *figures]))} |", flush=True)
    print(
        f"\n{sum(claimed):.0f} of {len(claimed)} claims hold (target {OVERALL:.0%}), and "
        f"{lowest:.0%} in the worst setting (target {EACH:.0%})."
    )


def main(samples: str = "", *words: str) -> None:
    numbered = list(enumerate(settings()))[::EVERY]
    tabulate(numbered, trial, "accuracy", int(samples or SAMPLES), words)


if __name__ == "__main__":
    main(*sys.argv[1:])
