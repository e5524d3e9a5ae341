"""The judging of --require, which `check` and `apply` share so that they cannot differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairpost.errors import FairpostError
from fairpost.metrics.evidence import Evidence
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import Requirement
from fairpost.metrics.verdicts import MAX_EXCLUDED, Verdict, judge
from fairpost.workflows.direction import Origin, direction_doubt, require_with_labels
from fairpost.workflows.options import Options


@dataclass(frozen=True, kw_only=True)
class GateOptions(Options):
    require: tuple[str, ...] = ()
    max_excluded: float = MAX_EXCLUDED
    expect_rows: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.max_excluded <= 1:
            raise FairpostError(f"--max-excluded {self.max_excluded:g}: give a share from 0 to 1.")
        refuse_idle(self.require, gate=True)


def judge_gate(
    requirements: Sequence[Requirement],
    evidence: Evidence,
    intervals: Intervals,
    options: GateOptions,
    origin: Origin,
) -> list[Verdict]:
    """A verdict for each requirement. Decisions that run against the labels are refused."""
    if evidence.classes:  # their number narrows some ranges
        refuse_idle(options.require, gate=True, classes=len(evidence.classes))
    if origin.if_reversed:
        require_with_labels([r.difference for r in requirements], evidence, origin.if_reversed)
    rows, cut_short = evidence.rows + evidence.tally.skipped, None
    if options.expect_rows not in (None, rows):
        cut_short = f"there are {rows:,} rows and --expect-rows is {options.expect_rows:,}"
    verdicts = []
    for requirement in requirements:
        verdict = judge(
            requirement,
            evidence,
            intervals=intervals,
            by_interval=options.confidence is not None,
            max_excluded=options.max_excluded,
        )
        if verdict.outcome == "pass":
            doubt = cut_short or direction_doubt(requirement, evidence, origin)
            verdict = replace(verdict, outcome="unsure", reason=doubt) if doubt else verdict
        verdicts.append(verdict)
    return verdicts
