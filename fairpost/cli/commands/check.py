from typing import Any

import click

from fairpost.cli import options
from fairpost.cli.running import run


@click.command("check", short_help="Gate a release on requirements.")
@options.file
@options.require
@options.judged
@options.gate_confidence
@options.max_excluded
@options.expect_rows
@click.option("--junit", metavar="FILE", help="Also write the verdicts as JUnit XML.")
@options.roles
@options.running
def command(file: str, **given: Any) -> int:
    """Judge each requirement on the decisions in FILE.

    The status is 0 if all hold, 1 if one fails, 3 if none fails but there is too little evidence
    (an undefined rate, a lone group, too many rows left out), and 2 on any error. One pass in
    constant memory.

    \b
    fairpost check decisions.parquet --require 'impact_ratio(sex) >= 0.8'
    """
    from fairpost.workflows.check import check

    return run(check, file, **given)
