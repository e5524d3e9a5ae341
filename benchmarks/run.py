"""Time fairpost beside its peers, check their answers, and print a Markdown table.

    python benchmarks/run.py                      everything but the 100-million-row cases
    python benchmarks/run.py 'target/*' 'huge/*'  two suites
    python benchmarks/run.py '*prepend*' --rows 100000 --runs 1

The status is 1 if a command fails, an answer is wrong or a target is missed.
"""

import argparse
import os
import platform
import sys
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from harness import table
from harness.cases import CASES
from harness.timing import CaseError
from harness.trial import Bench, Case, Result, Target

from fairpost import __version__

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "fairpost-benchmarks"


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("patterns", nargs="*", default=["target/*", "method/*", "shape/*"], metavar="PATTERN")
    add("--list", action="store_true", help="print the cases and their commands; run nothing")
    add("--rows", type=int, help="cut larger cases down to this many rows, and drop their targets")
    add("--runs", type=int, default=3, help="runs of a quick command, for the median (default 3)")
    add("--cache", type=Path, default=CACHE, help=f"for inputs and peers (default {CACHE})")
    return parser


def resized(case: Case, rows: int | None) -> Case:
    if rows is None or case.data.rows <= rows:
        return case
    return replace(case, data=replace(case.data, rows=rows), target=Target())


def run(cases: list[Case], bench: Bench) -> bool:
    print(
        f"fairpost {__version__}, Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores\n\n{table.HEADER}"
    )
    results: dict[str, Result] = {}
    all_met = True
    for case in cases:
        try:
            results[case.name] = result = bench.run(case)
        except CaseError as error:
            print(table.failed_row(case, str(error)), flush=True)
            continue
        verdicts = list(table.verdicts(result, results))
        all_met &= all(verdict.met for verdict in verdicts)
        print(table.row(result, verdicts), flush=True)
    return all_met and len(results) == len(cases)


def main() -> int:
    options = parser().parse_args()
    chosen = [case for case in CASES if any(fnmatch(case.name, p) for p in options.patterns)]
    if not chosen:
        parser().error("no case has such a name; --list '*' prints them all")
    cases = [resized(case, options.rows) for case in chosen]
    if options.list:
        for case in cases:
            print(f"{case.name}, {case.data.rows:,} rows\n    {case.command}")
        return 0
    return 0 if run(cases, Bench(options.cache.resolve(), options.runs)) else 1


if __name__ == "__main__":
    sys.exit(main())
