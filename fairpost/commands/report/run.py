"""`report`: metrics overall and by group, with intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fairpost.commands.judging import Judged, JudgedScore
from fairpost.commands.report import contrasts
from fairpost.commands.report.median import median_score
from fairpost.commands.report.options import ReportOptions
from fairpost.commands.report.report import describe
from fairpost.commands.unused import refuse_idle_grouping
from fairpost.errors import FairpostError, Status, listing, quote
from fairpost.metrics.contents import amounts_in, reads_score
from fairpost.metrics.earlier import past, present
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import parse_expression, reads_earlier
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.pipeline.delivery import start
from fairpost.pipeline.inputs import group_columns, wrong_way
from fairpost.reports.assembly import Measured, assemble
from fairpost.reports.audit import Audit
from fairpost.reports.breakouts import breakouts
from fairpost.reports.model import Account, Section
from fairpost.reports.report import Report
from fairpost.tables.classes import Classes
from fairpost.tables.source import Source


def report(data: Any, options: ReportOptions) -> Report:
    has_earlier = options.against is not None
    asked = [parse_expression(text, earlier=has_earlier) for text in options.metric]
    expressions = [*map(present, asked)]
    alone = [expression for expression in asked if not reads_earlier(expression.node)]
    with start(data, options) as run:
        source = run.source
        judged = _judged(source, options)
        scores = judged.roles.scores
        old = searched = found = None
        if has_earlier:
            from fairpost.commands.against.report import with_earlier
            from fairpost.commands.against.rows import EarlierRows

            old = EarlierRows.open(options, source, judged, _judged)
        marks = old.score_bins(judged) if old else {}
        score = contrasts.score_amount(source, scores) if options.impact else None
        # Several score columns also name the classes.
        if (
            judged.column
            and scores
            and scores.width == 1
            and not (score or marks or reads_score(asked))
        ):
            judged.refuse_unread_score(options, "--metric")
        groups = group_columns(source, options, expressions)
        share = 0 if options.impact else options.min_group_share  # the impact tables apply it
        minimum = GroupMinimum(max(options.min_group_size, options.suppress), share)
        strata = _strata(source, options, groups)
        counted = [*expressions, contrasts.moments(score)] if score else expressions
        plan = TallyPlan.of(
            source, judged.roles, counted, [*groups, *strata], minimum, judged.column
        )
        if options.find_groups:
            from fairpost.commands.report.finding.find import find_groups
            from fairpost.commands.report.finding.gather import SearchedColumns
            from fairpost.commands.report.finding.report import with_found

            searched = SearchedColumns.find(source, options.find_groups, judged)
        refuse_idle_grouping(options, plan, list(searched.numeric) if searched else ())
        warning = None if judged.column else wrong_way(source, judged.roles)
        if searched:
            found = find_groups(source, judged, searched, alone, options)
        if options.suppress:  # its module imports SciPy
            from fairpost.commands.report.suppression import refuse_telling_amounts, suppressed

            refuse_telling_amounts(source, expressions, judged.roles.label, options.suppress)
        tallied = judged.count(source, replace(plan, marks={**plan.marks, **marks}))
        if old:
            # A tally of classes has all that the main figures need, and one of numbers may not.
            main = Audit(tallied, groups, Intervals(options.level)).main
            both = [*(e for e in main if amounts_in([e])), *alone]
            tallied = old.beside(tallied, plan, [*both, *past(asked)], groups, marks)
        if options.suppress:
            tallied = suppressed(tallied, groups, expressions, options.suppress)
        audit = Audit(tallied, groups, Intervals(options.level), suppress=options.suppress)
        measured = Measured(source.name, audit, asked, decisions=judged.fact())
        account = describe(measured, judged, options, warning, strata, score)
        if options.group or options.group_probs or options.group_flags:
            account = _with_breakouts(
                account, breakouts(audit, asked, options.bins, tallied.earlier)
            )
        if old and (earlier := tallied.earlier):
            reversal = old.reversal(tallied, [*main, *both])
            account = with_earlier(account, audit, earlier, asked, old.source.name, reversal)
        whole = assemble("report", with_found(account, found) if found else account, measured)
        return run.finish(Status.OK, lambda: whole).report()


def _with_breakouts(account: Account, split: Iterable[Section]) -> Account:
    """What the user asked for comes straight after the first table."""
    first, *rest = account.sections
    return replace(account, sections=[first, *split, *rest])


def _strata(source: Source, options: ReportOptions, groups: Sequence[str]) -> tuple[str, ...]:
    strata = source.columns(options.within)
    if both := [column for column in strata if column in groups]:
        raise FairpostError(
            f"{quote(both[0])} is both compared and in --within. Name the groups with --group, and "
            "another column for the strata."
        )
    return strata


def _judged(source: Source, options: ReportOptions) -> Judged:
    if options.impact:  # whose scoring rate has a direction, even for amounts
        options = options.used("lower_is_positive")
    judged = Judged.find(source, options)
    roles = judged.roles
    if judged.is_stated:
        return judged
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
        return judged
    scored = roles.with_scores(roles.scores)
    if roles.classes is None:
        scored = replace(scored, label=None, classes=Classes(("0", "1"), "1", "1"))
    return JudgedScore(scored, threshold=median_score(source, scored), at_median=True)
