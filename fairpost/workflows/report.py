"""`report`: metrics overall and by group, with intervals."""

from dataclasses import dataclass, replace
from typing import Any

from fairpost.errors import FairpostError, listing
from fairpost.metrics.census import Census, group_columns_in
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import parse_expression
from fairpost.reports.audit import Audit
from fairpost.reports.diagnosis import diagnosis
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Fact, Report, Section
from fairpost.tables.classes import Classes
from fairpost.tables.names import fold
from fairpost.tables.source import Source
from fairpost.workflows.direction import against_labels
from fairpost.workflows.inputs import wrong_way
from fairpost.workflows.judging import Judged, JudgingOptions
from fairpost.workflows.options import one_each
from fairpost.workflows.run import start
from fairpost.workflows.unused import reads_score, refuse_idle_grouping


@dataclass(frozen=True, kw_only=True)
class ReportOptions(JudgingOptions):
    suppress: int = 0
    impact: bool = False
    reference: tuple[str, ...] = ()
    min_group_share: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.reference or self.min_group_share) and not self.impact:
            raise FairpostError(
                "--reference and --min-group-share shape the --impact tables. Add it."
            )
        pairs = (spec.partition("=") for spec in self.reference)
        one_each("--reference", ((fold(column), value) for column, _, value in pairs))


def report(data: Any, **keywords: Any) -> Report:
    """Audit a path or a table. The keywords are the options of `fairpost report`."""
    options = ReportOptions.of(keywords)
    expressions = [parse_expression(text) for text in options.metric]
    with start("report", data, options) as run:
        source = run.source
        judged, fact = _judged(source, options)
        scores = judged.roles.scores
        # Several score columns also name the classes.
        if judged.column and scores and scores.width == 1 and not reads_score(expressions):
            judged.refuse_unread_score(options, "--metric")
        groups = source.columns(options.group or group_columns_in(expressions))
        smallest = max(options.min_group_size, options.suppress)
        census = Census.plan(source, judged.roles, expressions, groups, smallest)
        refuse_idle_grouping(options, census.columns)
        warning = None if judged.column else wrong_way(source, judged.roles)
        evidence = judged.count(source, census)
        way_out = judged.if_reversed() if judged.column else None
        if way_out and (opposed := against_labels(evidence, figures=not options.suppress)):
            warning = f"Warning: {opposed} {way_out}"
        hidden: list[Fact] = []
        if options.suppress:
            from fairpost.reports.suppression import suppressed, suppression_fact

            evidence = suppressed(evidence, groups, expressions, options.suppress)
            hidden = [suppression_fact(options.suppress)]
        audit = Audit(evidence, groups, Intervals(options.level), suppress=options.suppress)
        sections: list[Section] = [audit.overall(expressions), *audit.by_class(), *audit.by_group()]
        findings = [audit.finding()]
        if options.impact:
            from fairpost.reports.impact import Impact

            rate = "selection rate" if fact.key == "decisions" else "scoring rate"
            impact = Impact(audit, rate, options.reference, options.min_group_share)
            finding, tables = impact.report()
            findings, sections = [finding, *findings], [*tables, *sections]
        if evidence.classes is None and evidence.labelled.any():
            causes, tables_too = diagnosis(evidence, groups)
            findings, sections = [*findings, *causes], [*sections, *tables_too]
        found = Report(
            "report",
            [warning, *findings] if warning else findings,
            [fact, *judged_facts(source.name, evidence, groups), *hidden],
            sections,
            audit.figures(expressions),
            confidence=options.level,
            formulas=audit.formulas(expressions),
        )
        return run.finish(found).report


def _judged(source: Source, options: ReportOptions) -> tuple[Judged, Fact]:
    if options.impact:  # whose scoring rate has a direction, even for amounts
        options = replace(options, given=options.given - {"lower_is_positive"})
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
    from fairpost.workflows.median import median_score

    if roles.classes is None:
        roles = replace(roles, label=None, classes=Classes(("0", "1"), "1", "1"))
    median = median_score(source, roles)
    side = "below" if roles.scores and roles.scores.lower_is_positive else "above"
    words = f"Judged: positive where the score is {side} the median of all rows, {median:.10g}."
    return Judged(roles, None, median), Fact("median", median, words)
