"""The one way in which every fit runs: fit, verify, and only then write and report."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import msgspec

from fairpost.errors import Status
from fairpost.metrics.binding import bind
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import BEFORE
from fairpost.metrics.language import parse_requirements
from fairpost.metrics.verdicts import judge
from fairpost.options.shared import MAX_EXCLUDED, FitOptions
from fairpost.pipeline.delivery import Finished, start
from fairpost.pipeline.direction import require_favorable
from fairpost.pipeline.fitting import Fit
from fairpost.pipeline.policy_report import audit_for, policy_facts, rules_text
from fairpost.pipeline.run import Run
from fairpost.policies.profile import Profile
from fairpost.reports.assembly import Measured, assemble
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Account, Table
from fairpost.reports.report import Report
from fairpost.reports.requirements import requirements_finding, requirements_text, rules_met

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
        refuse_idle(options.given.get("require", ()), gate=False, tallied=tallied)
        met = all(judge(r, tallied).outcome == "pass" for r in requirements)
        if met:
            require_favorable(requirements, tallied)
        if policy and found.scores is not None and found.scores.any():
            policy = msgspec.structs.replace(policy, profile=Profile.of(found.scores))
        status = Status.OK if policy and met else Status.FAILED
        report = partial(_report, run.source.name, options, found, describe)
        return run.finish(status, report, policy)


def _report(
    source: str, options: FitOptions, found: MethodFit, describe: Callable[[MethodFit], Account]
) -> Report:
    """The method's account, amid what is said of every policy."""
    account, tallied, policy = describe(found), found.tallied, found.policy
    if policy is None:
        facts = judged_facts(source, tallied, found.groups)
        return assemble(options.command, replace(account, facts=facts))
    compared = BEFORE in tallied.tally.axes
    audit = audit_for(policy)(tallied, found.groups, Intervals(options.level), compared)
    requirements = parse_requirements(policy.requirements)
    verdicts = [judge(r, tallied, intervals=audit.intervals) for r in requirements]
    findings, classes = list(account.findings), tallied.classes
    if any(verdict.outcome != "pass" for verdict in verdicts):
        findings.insert(0, f"No policy was written. {requirements_finding(verdicts, classes)}")
    else:
        if verdicts:  # The method's own first finding stays in the first line.
            findings[:1] = [" ".join([rules_met(verdicts, classes), *findings[:1]])]
        doubts = (judge(r, tallied, max_excluded=MAX_EXCLUDED).reason for r in requirements)
        if doubt := next(filter(None, doubts), None):
            findings.append(f"`check` will be unsure of these rows: {doubt}.")
    sections = [*account.sections, rules_text(policy)]
    if not any(isinstance(own, Table) and own.key == "overall" for own in account.sections):
        sections.append(audit.overall(found.shown))
    sections += audit.by_group()
    if verdicts:
        sections.insert(0, requirements_text(verdicts, "Requirements, on the decided rows"))
    whole = Account(
        findings, sections, [*policy_facts(policy, found.groups), *account.facts], account.figures
    )
    return assemble(options.command, whole, Measured(source, audit, found.shown, verdicts))
