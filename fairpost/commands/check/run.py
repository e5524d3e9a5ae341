"""`check`: the gate. It passes only on evidence that every requirement holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairpost.commands.against.gate import refuse_idle_limits, refuse_one_sided, refuse_same_files
from fairpost.commands.check.options import CheckOptions
from fairpost.commands.check.report import describe
from fairpost.commands.gate import Origin, judge_gate, reversed_scores
from fairpost.commands.judging import Judged
from fairpost.commands.unused import refuse_idle_grouping
from fairpost.errors import FairpostError
from fairpost.metrics.contents import group_columns_in, reads_decision, reads_score
from fairpost.metrics.earlier import past, present
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import Requirement, parse_expression, parse_requirements
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.verdicts import status_of
from fairpost.names import canonical
from fairpost.pipeline.delivery import start
from fairpost.pipeline.inputs import group_columns
from fairpost.reports.assembly import Measured, assemble
from fairpost.reports.audit import Audit
from fairpost.reports.breakouts import breakouts
from fairpost.reports.report import Report


def check(data: Any, options: CheckOptions) -> Report:
    """Judge requirements on a path or a table; the report's `status` is the verdict."""
    has_earlier = options.against is not None
    requirements = parse_requirements(options.require, earlier=has_earlier)
    refuse_idle(options.require, gate=True)
    extra = [parse_expression(text, earlier=has_earlier) for text in options.metric]
    expressions = [*extra, *(requirement.difference for requirement in requirements)]
    refuse_one_sided(options, requirements)
    own, earlier = [*map(present, expressions)], past(expressions)
    with start(data, options, junit=options.junit) as run:
        source = run.source
        judged = Judged.find(source, options)
        if reads_decision(expressions) and not judged.is_stated:
            raise FairpostError(
                f'{source.name} has no column "decision". Say what to judge with --decision COL '
                "or --threshold T."
            )
        _refuse_unread(options, requirements, judged)
        groups = group_columns(source, options, own)
        minimum = GroupMinimum.of(options)
        plan = TallyPlan.of(source, judged.roles, own, groups, minimum, judged.column)
        refuse_idle_grouping(options, plan)
        turned, old = reversed_scores(source, plan), None
        if earlier:
            from fairpost.commands.against.report import earlier_facts
            from fairpost.commands.against.rows import EarlierRows

            old = EarlierRows.open(options, source, judged)
        tallied = judged.count(source, plan, decisions=judged.is_stated)
        if old:
            refuse_same_files(source, old.source)
            tallied = old.beside(tallied, plan, earlier, groups if past(extra) else ())
            if problem := old.reversal(tallied, earlier):
                raise FairpostError(problem)
            refuse_idle_limits(options.require, tallied)
        intervals = Intervals(options.level)
        origin = Origin(
            scored=judged.roles.scores is not None,
            if_reversed=judged.if_reversed(),
            unexplained=bool(judged.column and not judged.meanings),
            reversed_scores=turned,
        )
        verdicts = judge_gate(requirements, tallied, intervals, options, origin)
        audit = Audit(tallied, groups, intervals)
        decisions = judged.fact() if judged.is_stated else None
        measured = Measured(source.name, audit, extra, verdicts, decisions)
        made = options.group_probs.keys() | options.group_flags.keys()
        unasked = made - set(map(canonical, group_columns_in(expressions)))
        by_group = judged.is_stated and bool(options.group or unasked or "html" in run.formats)
        account = describe(measured, by_interval=options.confidence is not None, by_group=by_group)
        split = breakouts(audit, extra, options.bins) if options.group or unasked else ()
        account = replace(account, sections=[*account.sections, *split])
        if old and tallied.earlier:
            facts = earlier_facts(old.source.name, tallied.earlier)
            account = replace(account, facts=[*facts, *account.facts])
        found = assemble("check", account, measured)
        return run.finish(status_of(verdicts), lambda: found).report()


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
