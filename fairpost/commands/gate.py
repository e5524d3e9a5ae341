"""The judging of --require, which `check` and `apply` share so that they cannot differ."""

from collections.abc import Sequence
from dataclasses import replace

from fairpost.commands.options import GateOptions
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Requirement
from fairpost.metrics.verdicts import Verdict, judge
from fairpost.pipeline.direction import Origin, direction_doubt, require_with_labels


def judge_gate(
    requirements: Sequence[Requirement],
    tallied: LabelledTally,
    intervals: Intervals,
    options: GateOptions,
    origin: Origin,
) -> list[Verdict]:
    """A verdict for each requirement. Decisions that run against the labels are refused."""
    if tallied.classes:  # their number narrows some ranges
        refuse_idle(options.require, gate=True, classes=len(tallied.classes))
    if origin.if_reversed:
        require_with_labels([r.difference for r in requirements], tallied, origin.if_reversed)
    rows, cut_short = tallied.rows + tallied.tally.skipped, None
    if options.expect_rows not in (None, rows):
        cut_short = f"there are {rows:,} rows and --expect-rows is {options.expect_rows:,}"
    verdicts = []
    for requirement in requirements:
        verdict = judge(
            requirement,
            tallied,
            intervals=intervals,
            by_interval=options.confidence is not None,
            max_excluded=options.max_excluded,
        )
        if verdict.outcome == "pass":
            doubt = cut_short or direction_doubt(requirement, tallied, origin)
            verdict = replace(verdict, outcome="unsure", reason=doubt) if doubt else verdict
        verdicts.append(verdict)
    return verdicts
