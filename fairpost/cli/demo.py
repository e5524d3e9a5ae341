"""`fairpost demo`: an audit, a fit and a gate on the sample data, with each command shown."""

import shlex
import sys
from pathlib import Path

import click

import fairpost
from fairpost.cli.commands import DEBUG
from fairpost.errors import FairpostError, Status

_RULE = "--require 'demographic_parity(sex) <= 0.05'"
_STORY = [
    (
        "Audit a model's own decisions on 16,000 people.",
        "fairpost report sample_data/adult_fit.parquet --group sex --report audit.html",
    ),
    (
        "Fit the most accurate policy with selection rates by sex within 0.05, and a margin.\n"
        "# It decides by sex, which is unlawful in some settings; without --using it would not.",
        f"fairpost constrain sample_data/adult_fit.parquet {_RULE} \\\n"
        "    --using sex --key id --policy policy.json --report fit.html",
    ),
    (
        "Decide 14,500 people whom the fit never saw.",
        "fairpost apply policy.json sample_data/adult_new.parquet -o decisions.parquet",
    ),
    (
        "Gate the result, as a CI job would.",
        f"fairpost check decisions.parquet {_RULE}",
    ),
]
_SCRIPT = "fairpost-demo.sh"


@click.command("demo", params=[DEBUG], short_help="Audit, fit, apply and check, on sample data.")
@click.argument("folder", default="fairpost-demo", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> int:
    """Copy the sample data to FOLDER [fairpost-demo] and run four commands there.

    Each command is printed with its findings, for you to repeat and vary. FOLDER must be new,
    empty, or that of an earlier demo, whose files are then replaced.

    \b
    fairpost demo
    """
    _furnish(folder)
    click.echo(f"$ cd {shlex.quote(str(folder))}")
    for remark, line in _STORY:
        click.echo(f"\n# {remark}")
        click.secho(f"$ {line}", bold=True)
        click.echo(_findings(line, folder))
    click.echo(
        f"\nThose were the first lines of each report. Open {folder / 'audit.html'} and\n"
        f"{folder / 'fit.html'} for the tables and plots. The commands are in {folder / _SCRIPT}."
    )
    return Status.OK


def _furnish(folder: Path) -> None:
    import shutil

    if folder.exists() and any(folder.iterdir()) and not (folder / _SCRIPT).exists():
        raise FairpostError(f"{folder} holds other files. Name a new folder: fairpost demo FOLDER.")
    (folder / "sample_data").mkdir(parents=True, exist_ok=True)
    steps = (f"# {remark}\n{line}\n" for remark, line in _STORY)
    (folder / _SCRIPT).write_text("\n".join(["set -e\n", *steps]))
    for file in _sample_data().iterdir():
        if file.suffix in (".parquet", ".csv", ".md"):
            shutil.copyfile(file, folder / "sample_data" / file.name)


def _sample_data() -> Path:
    """A wheel carries it inside the package; in a checkout it lies beside the package."""
    package = Path(fairpost.__file__).parent
    inside = package / "sample_data"
    return inside if inside.is_dir() else package.parent / "sample_data"


def _findings(line: str, folder: Path) -> str:
    """Run the line as a shell would, and return the first paragraph of its report."""
    import subprocess

    words = shlex.split(line.replace("\\\n", ""))
    done = subprocess.run(
        [sys.executable, "-m", *words], cwd=folder, capture_output=True, encoding="utf-8"
    )
    findings = done.stdout.partition("\n\n")[0]
    if done.returncode:
        words_of_failure = " ".join((done.stderr or findings).split())
        raise FairpostError(f"{words[1]} ended with status {done.returncode}: {words_of_failure}")
    return findings
