"""`report`: metrics overall and by group, with intervals."""

from dataclasses import replace
from typing import Any

from fairpost.commands.judging import Judged
from fairpost.commands.report.options import ReportOptions
from fairpost.errors import FairpostError, listing
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import parse_expression
from fairpost.metrics.plan import TallyPlan, group_columns_in
from fairpost.pipeline.direction import against_labels
from fairpost.pipeline.inputs import wrong_way
from fairpost.pipeline.run import start
from fairpost.pipeline.unused import reads_score, refuse_idle_grouping
from fairpost.reports.audit import Audit
from fairpost.reports.diagnosis import diagnosis
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Fact, Report, Section
from fairpost.tables.classes import Classes
from fairpost.tables.source import Source


def report(data: Any, options: ReportOptions) -> Report:
    """Audit a path or a table. The keywords are the options of `fairpost report`."""
    expressions = [parse_expression(text) for text in options.metric]
    with start(data, options) as run:
        source = run.source
        judged, fact = _judged(source, options)
        scores = judged.roles.scores
        # Several score columns also name the classes.
        if judged.column and scores and scores.width == 1 and not reads_score(expressions):
            judged.refuse_unread_score(options, "--metric")
        groups = source.columns(options.group or group_columns_in(expressions))
        smallest = max(options.min_group_size, options.suppress)
        plan = TallyPlan.of(source, judged.roles, expressions, groups, smallest)
        refuse_idle_grouping(options, plan.columns)
        warning = None if judged.column else wrong_way(source, judged.roles)
        tallied = judged.count(source, plan)
        way_out = judged.if_reversed() if judged.column else None
        if way_out and (opposed := against_labels(tallied, figures=not options.suppress)):
            warning = f"Warning: {opposed} {way_out}"
        hidden: list[Fact] = []
        if options.suppress:
            from fairpost.reports.suppression import suppressed, suppression_fact

            tallied = suppressed(tallied, groups, expressions, options.suppress)
            hidden = [suppression_fact(options.suppress)]
        audit = Audit(tallied, groups, Intervals(options.level), suppress=options.suppress)
        sections: list[Section] = [audit.overall(expressions), *audit.by_class(), *audit.by_group()]
        findings = [audit.finding()]
        if options.impact:
            from fairpost.reports.impact import Impact

            rate = "selection rate" if fact.key == "decisions" else "scoring rate"
            impact = Impact(audit, rate, options.reference, options.min_group_share)
            finding, tables = impact.report()
            findings, sections = [finding, *findings], [*tables, *sections]
        if tallied.classes is None and tallied.labelled.any():
            causes, tables_too = diagnosis(tallied, groups)
            findings, sections = [*findings, *causes], [*sections, *tables_too]
        found = Report(
            "report",
            [warning, *findings] if warning else findings,
            [fact, *judged_facts(source.name, tallied, groups), *hidden],
            sections,
            audit.figures(expressions),
            confidence=options.level,
            formulas=audit.formulas(expressions),
        )
        return run.finish(found).report()


def _judged(source: Source, options: ReportOptions) -> tuple[Judged, Fact]:
    if options.impact:  # whose scoring rate has a direction, even for amounts
        options = options.used("lower_is_positive")
    judged = Judged.find(source, options)
    roles = judged.roles
    if judged.is_stated:
        return judged, judged.fact()
    if roles.scores is None:
        raise FairpostError(
            f'{source.name} has no column "decision" or "score", only '
            f"{listing(source.schema.names)}. Name one with --decision or --score."
        )
    if len(roles.classes or ()) > max(roles.scores.width, 2):
        raise FairpostError(
            "one score cannot choose among several classes. Pass --decision COL, or --score 'p_*'."
        )
    if not options.impact or roles.scores.width > 2:
        return judged, judged.fact()
    from fairpost.commands.report.median import median_score

    if roles.classes is None:
        roles = replace(roles, label=None, classes=Classes(("0", "1"), "1", "1"))
    median = median_score(source, roles)
    side = "below" if roles.scores and roles.scores.lower_is_positive else "above"
    words = f"Judged: positive where the score is {side} the median of all rows, {median:.10g}."
    return Judged(roles, None, median), Fact("median", median, words)
