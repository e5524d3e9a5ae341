"""`check`: the gate. It passes only on evidence that every requirement holds."""

from collections.abc import Sequence
from typing import Any

from fairpost.commands.check.options import CheckOptions
from fairpost.commands.gate import judge_gate
from fairpost.commands.judging import Judged
from fairpost.errors import FairpostError
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import Requirement, parse_expression, parse_requirements
from fairpost.metrics.plan import TallyPlan, group_columns_in
from fairpost.metrics.verdicts import status_of
from fairpost.pipeline.direction import Origin
from fairpost.pipeline.run import start
from fairpost.pipeline.unused import reads_decision, reads_score, refuse_idle_grouping
from fairpost.reports.audit import Audit, formulas_of
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Fact, Report, Section
from fairpost.reports.requirements import requirements_finding, requirements_text


def check(data: Any, options: CheckOptions) -> Report:
    """Judge requirements on a path or a table; the report's `status` is the verdict.

    The keywords are the options of `fairpost check`.
    """
    requirements = parse_requirements(options.require)
    refuse_idle(options.require, gate=True)
    extra = [parse_expression(text) for text in options.metric]
    expressions = [*extra, *(requirement.difference for requirement in requirements)]
    junit = [("--junit", options.junit, "junit")] if options.junit else []
    with start(data, options, also_writes=junit) as run:
        source = run.source
        judged = Judged.find(source, options)
        if reads_decision(expressions) and not judged.is_stated:
            raise FairpostError(
                f'{source.name} has no column "decision". Say what to judge with --decision COL '
                "or --threshold T."
            )
        _refuse_unread(options, requirements, judged)
        groups = source.columns(options.group or group_columns_in(expressions))
        plan = TallyPlan.of(source, judged.roles, expressions, groups, options.min_group_size)
        refuse_idle_grouping(options, plan.columns)
        tallied = judged.count(source, plan, decisions=judged.is_stated)
        intervals, by_interval = Intervals(options.level), options.confidence is not None
        origin = Origin(
            scored=judged.roles.scores is not None,
            if_reversed=judged.if_reversed(),
            unexplained=bool(judged.column and not judged.meanings),
        )
        verdicts = judge_gate(requirements, tallied, intervals, options, origin)
        audit = Audit(tallied, groups, intervals)
        sections: list[Section] = [requirements_text(verdicts)]
        if extra:
            sections.append(audit.listed(extra))
        if judged.is_stated and (options.group or "html" in run.formats):
            sections += audit.by_group()
        basis = "its whole interval" if by_interval else "the rows' own figure"
        facts = [
            *([judged.fact()] if judged.is_stated else []),
            *judged_facts(source.name, tallied, groups),
            Fact("by_interval", by_interval, f"A requirement passes if {basis} does."),
        ]
        found = Report(
            "check",
            [requirements_finding(verdicts)],
            facts,
            sections,
            audit.figures(extra),
            verdicts=verdicts,
            status=status_of(verdicts),
            confidence=options.level,
            formulas=formulas_of(expressions),
        )
        return run.finish(found).report()


def _refuse_unread(
    options: CheckOptions, requirements: Sequence[Requirement], judged: Judged
) -> None:
    """A pass must be about the columns that the user named."""
    asked = [requirement.difference for requirement in requirements]
    if not (reads_decision(asked) or options.metric or options.group):
        for name in ("decision", "threshold"):
            options.refuse_unused(name, "no requirement judges those decisions. Add one")
    if reads_score(asked) or (judged.threshold is not None and reads_decision(asked)):
        return
    judged.refuse_unread_score(options, "requirement")
