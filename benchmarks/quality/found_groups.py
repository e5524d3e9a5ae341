"""`report --find-groups`: how often noise gives a group, and how well a planted one is found."""

import numpy as np
import pandas as pd

import fairpost

NOISE_FILES, NOISE_ROWS = 100, 4_000
PLANTED_FILES, PLANTED_ROWS = 20, 50_000
TINY = {"NOISE_FILES": 1, "NOISE_ROWS": 400, "PLANTED_FILES": 1, "PLANTED_ROWS": 5_000}


def people(random, rows):
    columns = {f"c_{n}": random.choice(list("abcdefghij")[:n], rows) for n in (2, 3, 5, 7, 10)}
    columns |= {f"x_{n}": random.normal(size=rows) for n in range(5)}
    return pd.DataFrame(columns | {"label": random.integers(2, size=rows)})


def erring(random, table, chance):
    return table.assign(decision=table.label ^ (random.random(len(table)) < chance))


def found(table, **options):
    return fairpost.report(table, find_groups=["c_*", "x_*"], **options).table("found").records()


def noise(kind, random):
    table = people(random, NOISE_ROWS)
    if kind == "heavy-tailed squared errors":
        score = random.normal(size=len(table))
        return found(table.assign(score=score, label=score + random.standard_t(3, len(table))))
    if kind == "ten equal rows a person":
        each = erring(random, table.head(len(table) // 10), 0.1)
        return found(each.loc[each.index.repeat(10)].reset_index(), key="index")
    if kind == "skewed weights":
        table["weight"] = random.lognormal(0, 1.5, len(table))
        return found(erring(random, table, 0.1), weight="weight")
    return found(erring(random, table, 0.1))


def main():
    kinds = (
        "error 0.1",
        "skewed weights",
        "ten equal rows a person",
        "heavy-tailed squared errors",
    )
    print("| noise | files with a group |\n|---|--:|")
    for number, kind in enumerate(kinds):
        randoms = (np.random.default_rng([number, seed]) for seed in range(NOISE_FILES))
        alarms = sum(bool(noise(kind, random)) for random in randoms)
        print(f"| {kind} | {alarms} of {NOISE_FILES} |", flush=True)
    overlaps, covered, listed = [], 0, 0
    for seed in range(PLANTED_FILES):
        random = np.random.default_rng([len(kinds), seed])
        table = people(random, PLANTED_ROWS)
        planted = (table.c_5 == "b") & (table.x_0 > 1.2816)
        chance = np.where(planted, 0.4, 0.1)
        groups = found(erring(random, table, chance))
        listed += len(groups)
        inside = table.eval(groups[0]["where"]) if groups else planted & False
        overlaps.append((inside & planted).sum() / (inside | planted).sum())
        if groups:
            covered += groups[0]["error"].low <= chance[inside].mean() <= groups[0]["error"].high
    print(
        f"\nplanted: {listed} groups in {PLANTED_FILES} files; overlap {np.mean(overlaps):.2f}, at "
        f"worst {min(overlaps):.2f}; {covered} intervals hold the true error"
    )


if __name__ == "__main__":
    main()
