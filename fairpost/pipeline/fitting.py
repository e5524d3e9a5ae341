"""What the fits share: the policy around their rules, and the report of before and after."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from fairpost.errors import FairpostError, Status
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import BEFORE, LabelledTally
from fairpost.metrics.language import Expression, parse_requirements
from fairpost.metrics.verdicts import Figure, judge
from fairpost.options.shared import MAX_EXCLUDED, FitOptions, RunOptions
from fairpost.pipeline.deciding import Outcome
from fairpost.pipeline.delivery import Finished
from fairpost.pipeline.direction import require_favorable
from fairpost.pipeline.policy_report import policy_facts, rules_text
from fairpost.pipeline.run import Run
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.profile import Profile
from fairpost.policies.rules import Rules
from fairpost.reports.audit import Audit
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Fact, Report, Section
from fairpost.reports.requirements import requirements_finding, requirements_text
from fairpost.tables.arrays import Ints
from fairpost.tables.roles import Roles


@dataclass(frozen=True, kw_only=True)
class Fit:
    """What a method found. Each method adds the data that its own report needs."""

    policy: PolicyDefinition | None  # None where no policy can be given
    tallied: LabelledTally  # the rows, with the policy's decisions if there is one
    groups: Sequence[str]  # the columns to report by
    shown: Sequence[Expression] = ()  # reported before and after
    scores: Ints | None = None  # their histogram, for a policy that is fitted to one score


def new_policy(
    run: Run[FitOptions],
    roles: Roles,
    rules: Rules,
    *,
    using: Sequence[str] = (),
    lottery: bool,
    settings: Mapping[str, Any] | None = None,
    requirements: Sequence[str] = (),
) -> PolicyDefinition:
    """The policy asks for the key only if its rules hold a `lottery`."""
    options = run.options
    return PolicyDefinition(
        method=options.command,
        settings=dict(settings or {}),
        classes=roles.classes,
        scores=roles.scores,
        using=tuple(using),
        bins={run.source.column(column): edges for column, edges in options.bins.items()},
        missing=tuple(options.missing),
        key=roles.key if lottery else (),
        seed=options.seed,
        label=roles.label,
        indicator=roles.indicator,
        weight=roles.weight,
        requirements=tuple(requirements),
        min_group_size=options.min_group_size,
        min_group_share=options.min_group_share,
        rules=rules,
    )


def require_rows(run: Run[RunOptions], tallied: LabelledTally, *, labelled: bool = True) -> None:
    tally = tallied.tally
    if not (tally.mass * (tallied.labelled | (not labelled))).any():
        kind = "labelled rows" if labelled and tallied.rows else "rows"
        raise FairpostError(f"{run.source.name} has no {kind} to fit on.")


def finish_fit(
    run: Any,
    policy: PolicyDefinition,
    outcome: Outcome,
    *,
    groups: Sequence[str],
    expressions: Sequence[Expression],
    findings: Sequence[str],
    sections: Sequence[Section] = (),
    facts: Sequence[Fact] = (),
    elsewhere: Mapping[str, tuple[Figure, Figure]] | None = None,
) -> Finished:
    """Judge the policy's requirements on its real decisions, report, and write if all hold.

    `expressions` are reported before and after. `elsewhere` adds, by their text, figures
    (before, after) that were measured on other rows.
    """
    tallied, intervals = outcome.tallied, Intervals(run.options.level)
    requirements = parse_requirements(policy.requirements)
    verdicts = [judge(r, tallied, intervals=intervals) for r in requirements]
    met = all(verdict.outcome == "pass" for verdict in verdicts)
    if met:
        require_favorable(requirements, tallied)
    for verdict in (judge(r, tallied, max_excluded=MAX_EXCLUDED) for r in requirements if met):
        if verdict.reason:
            findings = [*findings, f"`check` will be unsure of these rows: {verdict.reason}."]
            break
    audit = Audit(tallied, groups, intervals, before=BEFORE in tallied.tally.axes)
    after, before = audit.figures(expressions), audit.figures_before(expressions)
    for text, pair in (elsewhere or {}).items():
        before[text], after[text] = pair
    report = Report(
        run.options.command,
        findings
        if met
        else [f"No policy was written. {requirements_finding(verdicts)}", *findings],
        [*judged_facts(run.source.name, tallied, groups), *policy_facts(policy), *facts],
        [
            *(
                [requirements_text(verdicts, "Requirements, on the decided rows")]
                if verdicts
                else []
            ),
            *sections,
            rules_text(policy),
            audit.overall(expressions),
            *audit.by_group(),
        ],
        after,
        before,
        verdicts,
        Status.OK if met else Status.FAILED,
        run.options.level,
        audit.formulas([*expressions, *(r.difference for r in requirements)]),
    )
    if outcome.scores is not None and outcome.scores.any():
        policy = msgspec.structs.replace(policy, profile=Profile.of(outcome.scores))
    return run.finish(report, policy)


def fail_fit(
    run: Any,
    tallied: LabelledTally,
    *,
    groups: Sequence[str],
    findings: Sequence[str],
    sections: Sequence[Section] = (),
) -> Finished:
    """Status 1, with a report and no policy or rows."""
    report = Report(
        run.options.command, findings, judged_facts(run.source.name, tallied, groups), sections
    )
    return run.finish(replace(report, status=Status.FAILED))
