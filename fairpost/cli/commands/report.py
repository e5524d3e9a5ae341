from typing import Any

import click

from fairpost.cli import options
from fairpost.cli.running import run


def _list_metrics(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        from fairpost.metrics.catalogue import formulas

        listing = click.HelpFormatter(width=100)
        listing.write_dl(list(formulas().items()))
        click.echo(listing.getvalue(), nl=False)
        context.exit()


@click.command("report", short_help="Metrics overall and by group, with intervals.")
@options.file
@options.judged
@options.roles
@options.confidence()
@click.option(
    "--suppress",
    type=click.IntRange(0),
    metavar="N",
    help="Hide the figures of groups under N rows, and any that would give them away.",
)
@options.flag("--impact", "Add the adverse-impact tables of hiring and lending audits.")
@click.option(
    "--reference",
    metavar="COL=VALUE",
    multiple=True,
    help="The group to which impact ratios compare. Repeatable [the highest].",
)
@click.option(
    "--min-group-share",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Leave groups under this share of the rows out of the impact ratios.",
)
@click.option(
    "--list-metrics",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_metrics,
    help="Print each metric with its formula.",
)
@options.running
def command(file: str, **given: Any) -> int:
    """Audit the decisions in FILE: rates, gaps and ratios by group, each with its interval.

    It judges the decision column, or score > T with --threshold, or else the model's own
    decisions. One pass in constant memory; ranking metrics and regressions take one more.

    \b
    fairpost report decisions.parquet --group sex --group race
    """
    from fairpost.workflows.report import report

    return run(report, file, **given)
