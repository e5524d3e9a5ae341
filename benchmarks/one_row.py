"""Time `Policy.decide` beside error-parity's call for one row, and then for each saved policy.

    python benchmarks/one_row.py [PYTHON]    PYTHON has error-parity; by default, the peers' own

The status is 1 if `decide` is not three times as fast.
"""

import subprocess
import sys
import time
import timeit
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
from harness.cases import ERROR_PARITY
from harness.trial import PEERS, Bench
from run import CACHE

import fairpost

ROOT = Path(__file__).parents[1]
SOURCE, LIMIT = ROOT / "sample_data/adult_fit.parquet", 0.02


def microseconds(call, rows: list[dict], repeat: int) -> float:
    """Processor time for a row, in the best of some rounds."""
    call(rows[0])
    rounds = timeit.repeat(
        lambda: list(map(call, rows)), timer=time.process_time, number=1, repeat=repeat
    )
    return min(rounds) / len(rows) * 1e6


def checked(policy: fairpost.Policy, table) -> list[dict]:
    rows = table.select(policy.definition.columns())
    added = policy.apply(rows).rows.drop_columns(rows.column_names).to_pylist()
    for row, expected in zip(rows.to_pylist(), added, strict=True):
        decision = policy.decide(row)
        found = list(decision.values()) if isinstance(decision, dict) else [decision]
        if found != list(expected.values()):
            sys.exit(f"decide gives {decision} for {row}, and apply {expected}")
    return rows.to_pylist()


def main() -> int:
    python = sys.argv[1] if sys.argv[1:] else Bench(CACHE, 1).python_of(ERROR_PARITY)
    peer = [python, PEERS / "error_parity_row.py", SOURCE, str(LIMIT)]
    theirs = float(subprocess.run(peer, check=True, stdout=subprocess.PIPE).stdout)
    require = f"equalized_odds(sex) <= {LIMIT}"
    policy = fairpost.constrain(
        SOURCE, require=require, using="sex", key="id", confidence="none"
    ).policy
    if not policy.definition.key:
        sys.exit("the fitted policy has no lottery")
    ours = microseconds(policy.decide, checked(policy, pq.read_table(SOURCE)[:1000]), 7)
    print(
        f"Thresholds with a lottery: {ours:.1f} µs. error-parity: {theirs:.1f} µs, "
        f"{theirs / ours:.1f} times as long."
    )
    print("\n| policy | decide, µs | explain, µs |\n|---|--:|--:|")
    for path in sorted(ROOT.glob("tests/policies/*/*.json")):
        policy = fairpost.Policy.load(path)
        rows = checked(policy, pyarrow.csv.read_csv(path.with_suffix(".csv")))[:200]
        times = microseconds(policy.decide, rows, 5), microseconds(policy.explain, rows[:50], 3)
        print(f"| {path.parent.name}/{path.stem} | {times[0]:.1f} | {times[1]:.0f} |")
    return int(theirs < 3 * ours)


if __name__ == "__main__":
    sys.exit(main())
