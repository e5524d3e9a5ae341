"""The options that several commands share. Their defaults live in workflows/options.py."""

from collections.abc import Callable
from typing import Any

import click

from fairpost.cli.spec import read_spec

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def column(name: str, help: str, *, multiple: bool = False) -> Decorator:
    return click.option(name, metavar="COL", multiple=multiple, help=help)


def flag(name: str, help: str) -> Decorator:
    return click.option(name, is_flag=True, help=help)


def choice(name: str, choices: str, help: str) -> Decorator:
    return click.option(name, type=click.Choice(choices.split("|"), False), help=help)


file = click.argument("file")
score = together(
    click.option(
        "--score",
        metavar="COL",
        multiple=True,
        help="The model's score [score]. For several classes: a glob such as 'p_*', a list or "
        "Spark vector column, or repeated CLASS=COL.",
    ),
    flag(
        "--logits",
        "The scores are raw margins: probabilities are their sigmoid or softmax, and thresholds "
        "are log odds. A policy remembers it.",
    ),
)
label = column("--label", "The true outcome [label, if there is one].")
classes = together(
    click.option(
        "--positive",
        metavar="VALUE",
        help="The positive class; not needed for 0/1, -1/1, false/true or no/yes.",
    ),
    click.option(
        "--favorable",
        metavar="VALUE",
        multiple=True,
        help="A class that is good for the person. Repeatable [the positive one].",
    ),
    click.option(
        "--classes",
        metavar="A,B,…",
        help="The classes, where the rows do not show them all; for a list column, in its order.",
    ),
    click.option(
        "--alias",
        metavar="VALUE=CLASS",
        multiple=True,
        help="Read this word in a label or decision column as that class. Repeatable.",
    ),
    choice("--task", "binary|multiclass|regression", "The task, where the label leaves it open."),
    flag("--lower-is-positive", "A low score means the positive class."),
)
groups = together(
    column("--weight", "Sampling weights."),
    column(
        "--group",
        "Report by this column, and by the intersection of all; never decide by it. Repeatable "
        "[the columns in --using and in expressions].",
        multiple=True,
    ),
    click.option(
        "--bins",
        metavar="COL=EDGE,…",
        multiple=True,
        help="Cut a numeric column into groups: age=25,40,55. Repeatable.",
    ),
    click.option(
        "--min-group-size",
        type=click.IntRange(0),
        metavar="N",
        help="Leave groups under N rows out of comparisons.",
    ),
    click.option(
        "--metric", metavar="EXPR", multiple=True, help="Also report this figure. Repeatable."
    ),
)
roles = together(score, label, classes, groups)
missing = click.option(
    "--missing",
    metavar="TEXT",
    multiple=True,
    help="A group value that means an empty cell, such as NA. Repeatable.",
)
judged = together(
    column("--decision", "The column to judge [decision]."),
    click.option(
        "--decision-means",
        metavar="VALUE=CLASS",
        multiple=True,
        help="The class that a value of that column stands for: 1=0 if 1 approves those predicted "
        "not to default. Repeatable.",
    ),
    click.option("--threshold", type=float, metavar="T", help="Judge score > T instead."),
    missing,
)
using = column(
    "--using", "A categorical column that the policy may read. Repeatable.", multiple=True
)
feature = column(
    "--feature",
    "A column, or a glob, that the policy may read as the input of a learned correction or a "
    "clustering. Repeatable.",
    multiple=True,
)
lottery = together(
    column(
        "--key", "What identifies the person or item, for the lottery. Repeatable.", multiple=True
    ),
    click.option("--seed", type=int, metavar="N", help="Picks the lottery's hash function [0]."),
)
require = click.option(
    "--require",
    metavar="EXPR",
    multiple=True,
    help="A requirement, such as 'gap(fpr, by=sex) <= 0.02'. Repeatable.",
)
maximize = click.option(
    "--maximize", metavar="EXPR", help="The figure to make as large as possible."
)
minimize = click.option(
    "--minimize", metavar="EXPR", help="The figure to make as small as possible."
)
policy = click.option("--policy", metavar="FILE", help="Save the policy here.")
rows = together(
    click.option(
        "-o",
        "--output",
        metavar="FILE",
        help="Write the rows with their decisions: .parquet, .csv, .tsv, .jsonl, .arrow, FOLDER/, "
        "or - for standard output.",
    ),
    click.option("--as", "as_", metavar="NAME", help="The name of the added column [decision]."),
    flag("--explain", "Also add the rule that decided each row, and the chance of each class."),
    column("--keep", "Write only these input columns. Repeatable [all].", multiple=True),
)
fitting = together(lottery, roles, policy, rows)
format = choice("--format", "text|json|markdown|html", "The format of the printed report [text].")
debug = click.option("--debug", is_flag=True, expose_value=False, help="Show an error's traceback.")


def confidence(help: str = "The level of the intervals [0.95].") -> Decorator:
    return click.option("--confidence", type=float, metavar="LEVEL", help=help)


gate_confidence = confidence(
    "Pass only if the whole interval at this level does; fail only if none of it does."
)
expect_rows = click.option(
    "--expect-rows",
    type=click.IntRange(0),
    metavar="N",
    help="Never pass a file of another length.",
)
running = together(
    format,
    click.option(
        "--report",
        metavar="FILE",
        multiple=True,
        help="Also write the report, as .txt, .json, .md or .html. Repeatable.",
    ),
    click.option(
        "--spec",
        metavar="FILE",
        is_eager=True,
        callback=read_spec,
        help="Read options from a TOML file whose keys are their long names.",
    ),
    click.option("--encoding", metavar="NAME", help="The encoding of a CSV file [utf-8]."),
    choice(
        "--decimal", "point|comma", "The decimal mark, where a number such as 1,234 leaves it open."
    ),
    flag("--skip-invalid", "Leave rows with invalid cells undecided, and count them."),
    click.option("--jobs", type=click.IntRange(1), metavar="N", help="Threads [all cores]."),
    click.option("--scheduler", metavar="ADDRESS", help="Run file by file on this Dask cluster."),
    flag("--quiet", "No progress and no printed report."),
    debug,
)
max_excluded = click.option(
    "--max-excluded",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="The share of rows that a requirement may leave out, as unlabelled, undecided, invalid "
    "or in no compared group [0.1].",
)
