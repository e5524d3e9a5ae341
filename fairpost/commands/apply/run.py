"""`apply`: a saved policy decides new rows, in one pass."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from fairpost.commands.apply.budgets import budgets_in
from fairpost.commands.apply.guards import BrokenBudget, Guard, is_clear_miss, warn
from fairpost.commands.apply.measuring import CountingAsEmpty, measured_roles
from fairpost.commands.apply.options import ApplyOptions
from fairpost.commands.gate import judge_gate
from fairpost.errors import FairpostError, Status, quote
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import DECISION
from fairpost.metrics.language import Requirement, parse_expression, parse_requirements
from fairpost.metrics.plan import TallyPlan, group_columns_in
from fairpost.metrics.verdicts import Verdict, judge
from fairpost.names import canonical, distinct
from fairpost.options.kinds import FileName
from fairpost.pipeline.deciding import Outcome, decide_rows
from fairpost.pipeline.direction import Origin
from fairpost.pipeline.drift import score_drift
from fairpost.pipeline.fitting import policy_facts
from fairpost.pipeline.run import Finished, start
from fairpost.pipeline.unused import refuse_idle_bins
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.audit import Audit
from fairpost.reports.cells import cell_text, plural
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Fact, Report
from fairpost.reports.requirements import requirements_finding, requirements_text
from fairpost.tables.roles import Roles
from fairpost.tables.source import Source

# Past this many --using columns, their intersection is too fine to be a useful default table.
_DEFAULT_GROUPS = 3
_ALIKE_ROWS = 20
_ORIGIN = Origin(
    scored=True, if_reversed="Check that the score and the label mean what they did in the fit."
)


def apply(
    saved: PolicyDefinition, data: Any, options: ApplyOptions, path: FileName | None = None
) -> Finished:
    """`path` is where the policy was loaded from, if anywhere."""
    refuse_idle(options.require, gate=True)
    demanded = parse_requirements(options.require)
    extra = [parse_expression(text) for text in options.metric]
    with start(
        data,
        options,
        also_reads={"the policy": path},
        bins=_bins(saved, options),
        missing=(),
        streams=not demanded,
        leading=[os.fspath(path or "POLICY")],
    ) as run:
        source = run.source
        definition = _renamed(saved, source, options)
        roles = measured_roles(definition, source, options)
        stored = parse_requirements(definition.requirements)
        restated = {budget.text: budget for budget in budgets_in(stored)}
        stored = [
            r if _is_computable(r, source, roles) else restated.get(r.text, r) for r in stored
        ]
        known = [r for r in stored if _is_computable(r, source, roles)]
        asked = [*extra, *(r.difference for r in [*known, *demanded])]
        usual = definition.using if len(definition.using) <= _DEFAULT_GROUPS else ()
        groups = source.columns(options.group or distinct([*usual, *group_columns_in(asked)]))
        size = (options if "min_group_size" in options.given else definition).min_group_size
        plan = TallyPlan.of(source, roles, asked, groups, size)
        refuse_idle_bins(options, [*plan.columns, *definition.columns()])
        most_unseen = 1.0 if options.unseen else options.max_excluded
        # Without its weights, a weighted budget cannot be measured.
        budgets = list(restated.values()) if bool(definition.weight) == bool(roles.weight) else []
        stopped = []
        try:
            outcome = decide_rows(
                run,
                definition,
                plan,
                counter=CountingAsEmpty(plan, frozenset(map(canonical, options.missing))),
                unseen=options.unseen,
                guard=Guard(definition, source.name, budgets, options.allow_drift, most_unseen),
                any_scale=options.allow_drift,
                last=True,
            )
        except BrokenBudget as broken:
            outcome, stopped = broken.outcome, [broken.finding]
        audit = Audit(outcome.tallied, groups, Intervals(options.level))
        tallied, intervals = outcome.tallied, audit.intervals
        gates = judge_gate(demanded, tallied, intervals, options, _ORIGIN)
        recalled = [
            judge(r, tallied, intervals=intervals, max_excluded=options.max_excluded, strict=False)
            for r in known
        ]
        lacking = [r.text for r in stored if r not in known]
        report = _report(source, definition, outcome, audit, gates, recalled, lacking, stopped)
        sections = [*report.sections, audit.overall(extra), *audit.by_group()]
        report = replace(
            report,
            sections=sections,
            metrics=audit.figures(extra),
            confidence=options.level,
            formulas=audit.formulas(asked),
        )
        return run.finish(report, saved)


def _bins(policy: PolicyDefinition, options: ApplyOptions) -> dict[str, tuple[float, ...]]:
    stored, given = policy.canonical_bins(), options.bins
    for column in given.keys() & set(map(canonical, policy.columns())):
        if given[column] != stored.get(column):
            raise FairpostError(f"the policy reads {column} in its own way. Drop --bins {column}.")
    return {**stored, **given}


def _renamed(policy: PolicyDefinition, source: Source, options: ApplyOptions) -> PolicyDefinition:
    """The policy, reading its score and key from the columns that the options name."""
    if options.key and policy.key:
        if len(options.key) != len(policy.key):
            raise FairpostError(
                f"--key must name as many columns as the policy's: {len(policy.key)}."
            )
        policy = msgspec.structs.replace(policy, key=source.columns(options.key))
    if options.logits and not policy.reads_logits:
        raise FairpostError(
            "the policy was fitted without --logits. Drop it, or fit again with it."
        )
    if options.score:
        if not (policy.scores and len(policy.scores.columns) == len(options.score) == 1):
            raise FairpostError("--score can only stand in for a policy's single score column.")
        scores = msgspec.structs.replace(policy.scores, columns=(source.column(options.score[0]),))
        policy = msgspec.structs.replace(policy, scores=scores)
    return policy


def _is_computable(requirement: Requirement, source: Source, roles: Roles) -> bool:
    try:
        TallyPlan.of(source, roles, [requirement.difference]).count(source.empty())
    except FairpostError:
        return False
    return True


def _report(
    source: Source,
    policy: PolicyDefinition,
    outcome: Outcome,
    audit: Audit,
    gates: Sequence[Verdict],
    recalled: Sequence[Verdict],
    lacking: Sequence[str],
    stopped: Sequence[str],
) -> Report:
    """`stopped` says why a broken budget kept the rows back, if one did."""
    passed = all(verdict.outcome == "pass" for verdict in gates)
    findings = (
        [("" if passed else "No rows were written. ") + requirements_finding(gates)]
        if gates
        else []
    )
    findings, warnings = [*stopped, *findings], [*stopped]
    for verdict in (verdict for verdict in recalled if verdict.outcome == "fail"):
        findings.append(
            f"On these rows the policy misses {verdict.requirement.text}: the figure is "
            f"{cell_text(verdict.figure)}."
        )
        if not stopped and is_clear_miss(verdict.requirement, outcome.tallied, audit.intervals):
            warnings.append(findings[-1])
    if policy.weight and outcome.tallied.weight is None:
        findings.append(
            f"No figure is weighted: these rows lack the column {quote(policy.weight)}."
        )
    if outcome.unseen.rows:
        how = "fell through the list" if policy.rules.falls_through else "got the pooled rule"
        findings.append(
            f"{plural(outcome.unseen.rows, 'row')} with a value that the fit never saw {how}."
        )
    drift, drift_findings, drift_sections = score_drift(policy.profile, outcome.scores)
    drift_findings += [f"Drift: {words}." for _, words in outcome.changes]
    warn([*warnings, *drift_findings])
    figures = list(audit.figures(audit.main[:1]).items())
    if policy.classes and outcome.tallied.rows >= _ALIKE_ROWS:
        given = set(outcome.tallied.tally.codes(DECISION).tolist())
        if len(given) == 1:
            findings.append(f"Every row is decided alike: {policy.classes.names[given.pop()]}.")
    summary = "".join(f": {text} {cell_text(found)}" for text, found in figures)
    findings += [*drift_findings, f"Decided {plural(outcome.tallied.rows, 'row')}{summary}."]
    unchecked = f"These rows lack the columns to check: {'; '.join(lacking)}." if lacking else ""
    facts = [
        *judged_facts(source.name, outcome.tallied, audit.groups),
        *policy_facts(policy),
        Fact("rows_unseen", outcome.unseen.rows),
        Fact("drift", drift),
        Fact("requirements_not_computable", lacking, unchecked),
    ]
    titled = ((gates, "Requirements"), (recalled, "The policy's own requirements, on these rows"))
    sections = [replace(requirements_text(v, title), key=title) for v, title in titled if v]
    status = Status.OK if passed and not stopped else Status.FAILED
    return Report(
        "apply",
        findings,
        facts,
        [*sections, *drift_sections],
        verdicts=[*gates, *recalled],
        status=status,
    )
