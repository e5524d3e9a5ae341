"""The one way in which every fit runs: fit, verify, and only then write and report."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import msgspec

from fairpost.errors import Status
from fairpost.metrics.binding import bind
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import BEFORE
from fairpost.metrics.language import parse_requirements
from fairpost.metrics.verdicts import judge
from fairpost.options.shared import MAX_EXCLUDED, FitOptions
from fairpost.pipeline.direction import require_favorable
from fairpost.pipeline.fitting import Fit, policy_facts, rules_text
from fairpost.pipeline.run import Finished, Run, start
from fairpost.policies.profile import Profile
from fairpost.reports.audit import Audit
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Account, Report
from fairpost.reports.requirements import requirements_finding, requirements_text

MethodOptions = TypeVar("MethodOptions", bound=FitOptions)
MethodFit = TypeVar("MethodFit", bound=Fit)


def run_fit(
    data: Any,
    options: MethodOptions,
    fit: Callable[[Run[MethodOptions]], MethodFit],
    describe: Callable[[MethodFit], Account],
    *,
    streams: bool = False,
) -> Finished:
    """Write the policy and the rows only if the real decisions meet the policy's requirements.

    `describe` runs when the report is first asked for, which may be never, or after the input has
    gone. So it reads no rows, and is where held-out refits and tables are paid for.
    """
    with start(data, options, streams=streams) as run:
        found = fit(run)
        policy, tallied = found.policy, found.tallied
        for expression in found.shown if policy else ():
            bind(expression, tallied)  # a slip in it is refused even if no report is made
        requirements = parse_requirements(policy.requirements if policy else ())
        met = all(judge(r, tallied).outcome == "pass" for r in requirements)
        if met:
            require_favorable(requirements, tallied)
        if policy and found.scores is not None and found.scores.any():
            policy = msgspec.structs.replace(policy, profile=Profile.of(found.scores))
        status = Status.OK if policy and met else Status.FAILED
        report = partial(_report, run.source.name, options, found, describe, status)
        return run.finish_later(status, report, policy)


def _report(
    source: str,
    options: FitOptions,
    found: MethodFit,
    describe: Callable[[MethodFit], Account],
    status: Status,
) -> Report:
    account, tallied, policy = describe(found), found.tallied, found.policy
    facts = judged_facts(source, tallied, found.groups)
    if policy is None:
        failed = Report(options.command, account.findings, facts, account.sections)
        return replace(failed, status=status)
    intervals, findings = Intervals(options.level), list(account.findings)
    requirements = parse_requirements(policy.requirements)
    verdicts = [judge(r, tallied, intervals=intervals) for r in requirements]
    if status != Status.OK:
        findings.insert(0, f"No policy was written. {requirements_finding(verdicts)}")
    else:
        doubts = (judge(r, tallied, max_excluded=MAX_EXCLUDED).reason for r in requirements)
        if doubt := next(filter(None, doubts), None):
            findings.append(f"`check` will be unsure of these rows: {doubt}.")
    audit = Audit(tallied, found.groups, intervals, before=BEFORE in tallied.tally.axes)
    after, before = audit.figures(found.shown), audit.figures_before(found.shown)
    for text, pair in account.figures.items():
        before[text], after[text] = pair
    judged = [requirements_text(verdicts, "Requirements, on the decided rows")] if verdicts else []
    return Report(
        options.command,
        findings,
        [*facts, *policy_facts(policy), *account.facts],
        [
            *judged,
            *account.sections,
            rules_text(policy),
            audit.overall(found.shown),
            *audit.by_group(),
        ],
        after,
        before,
        verdicts,
        status,
        options.level,
        audit.formulas([*found.shown, *(r.difference for r in requirements)]),
    )
