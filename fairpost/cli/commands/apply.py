from typing import Any

import click

from fairpost.cli import options
from fairpost.cli.running import run


@click.command("apply", short_help="Decide new rows with a saved policy.")
@click.argument("policy")
@options.file
@options.rows
@options.choice(
    "--unseen",
    "refuse|pooled",
    "What to do with a --using value that the fit never saw: stop, or use the rule that was "
    "fitted on all rows [refuse; in a prepend policy, refuse only when such rows are many].",
)
@options.require
@options.max_excluded
@options.expect_rows
@options.flag(
    "--allow-drift",
    "Decide even if scores or features seem to be on another scale, or the policy's budget is "
    "plainly broken.",
)
@options.column("--score", "The score, if its column has another name now.", multiple=True)
@options.flag("--logits", "Refuse a policy that was not fitted on logits.")
@options.column("--key", "The key, if its column has another name now.", multiple=True)
@options.label
@options.classes
@options.groups
@options.missing
@options.gate_confidence
@options.running
def command(policy: str, file: str, output: str | None, **given: Any) -> int:
    """Decide the rows of FILE with POLICY, and write them with a decision column.

    The same policy and row always get the same decision. The report gives the policy's own
    requirements on the new rows, and any drift in the scores. Where these rows plainly break
    the policy's limit on the share or number of a decision, nothing is written and the status is 1.
    With --require, nothing is written
    and the status is 1 unless `check` would pass every requirement. One pass, in constant memory.

    \b
    fairpost apply policy.json new.parquet -o decisions.parquet
    """
    from fairpost.workflows.apply import apply

    return run(apply, policy, file, output=output or "-", **given)
