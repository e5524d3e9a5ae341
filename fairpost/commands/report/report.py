"""What `report` says."""

import math
from collections.abc import Sequence
from dataclasses import replace

from fairpost.commands.judging import Judged
from fairpost.commands.report.options import ReportOptions
from fairpost.metrics.amounts import Amount
from fairpost.metrics.groups import grouping
from fairpost.metrics.levels import percent
from fairpost.names import MANY_COLUMNS, column_words
from fairpost.pipeline.direction import against_labels
from fairpost.reports.assembly import Measured
from fairpost.reports.audit import Audit, Gap
from fairpost.reports.diagnosis import diagnosis
from fairpost.reports.model import Account, Fact, Section, Table
from fairpost.reports.words import in_words, quantity, unknown_hint


def describe(
    measured: Measured,
    judged: Judged,
    options: ReportOptions,
    wrong_way: str | None,
    within: Sequence[str] = (),
    score: Amount | None = None,
) -> Account:
    """`wrong_way` is the warning for a judged score that runs against the labels."""
    audit, tallied = measured.audit, measured.audit.tallied
    sections: list[Section] = [audit.overall(measured.shown), *audit.by_class(), *audit.by_group()]
    findings = [_headline(audit)]
    if options.impact:
        from fairpost.commands.report.impact import SCORING_RATE, Impact

        rate = SCORING_RATE if judged.at_median else "selection rate"
        finding, tables = Impact(
            audit, rate, options.reference, options.min_group_share, within, score
        ).report()
        findings, sections = [finding, *findings], [*tables, *map(_secondary, sections)]
    if tallied.classes is None and tallied.labelled.any():
        causes, splits = diagnosis(tallied, audit.groups)
        findings, sections = [*findings, *causes], [*sections, *splits]
    way_out = judged.if_reversed() if judged.column else None
    if way_out and (opposed := against_labels(tallied, figures=not options.suppress)):
        findings[0] += f" Warning: {opposed} {way_out}"
    elif wrong_way:
        findings[0] += f" {wrong_way}"
    return Account(findings, sections, [_suppressed(options.suppress)] if options.suppress else [])


def _secondary(section: Section) -> Section:
    """Beside the impact tables, the usual ones by group are printed only if there is room."""
    if isinstance(section, Table) and section.detail:
        return replace(section, detail=section.detail + 1)
    return section


def _headline(audit: Audit) -> str:
    """The gap that the rows show most surely or, with no groups, the overall figures."""
    defined = [gap for gap in audit.gaps if gap.gap.value is not None]
    if not defined:
        overall = "; ".join(audit.in_words(audit.main[:2]))
        if not overall:
            return "There are no labels to judge the predictions by."
        why = audit.gaps[0].gap.reason if audit.gaps else None
        return f"No gap is defined: {why}. Overall: {overall}." if why else f"Overall: {overall}."
    classes = audit.tallied.classes
    if classes and len(classes.decisions) == 2 and audit.main[0].text == "favorable_rate":
        defined = [gap for gap in defined if gap.metric != "selection_rate"]  # the same gap
    # Among very many groups, some two of a row each are always far apart.
    defined = [gap for gap in defined if gap.gap.low or len(gap.columns) <= MANY_COLUMNS] or defined
    widest = max(defined, key=_clarity)
    gap, node = widest.gap, widest.expression.node
    found = in_words(widest.expression, gap.value or 0, classes, widest.ends)
    compared = grouping(audit.tallied, widest.columns).compared
    over = "all its groups" if compared.all() else f"{compared.sum():,} of its groups"
    if gap.low is not None and gap.high is not None:
        low, high = quantity(node, gap.low).removesuffix(" points"), quantity(node, gap.high)
        found += (
            f". The gap by {column_words(widest.columns)}, over {over}, is {low} to {high} with "
            f"{percent(audit.intervals.confidence)} confidence"
        )
    opening = "The clearest gap" if gap.low else "No gap is clear of sampling error. The largest"
    return f"{opening}: {found}.{unknown_hint(*(end.group for end in widest.ends))}"


def _clarity(gap: Gap) -> tuple[float, float]:
    """How far the gap's interval is from 0, in its own widths; then the gap."""
    low, high = gap.gap.low or 0, gap.gap.high or math.inf
    return low / (high - low + 1e-12), gap.gap.value or 0


def _suppressed(smallest: int) -> Fact:
    words = (
        f"Suppressed: the figures of groups and subsets under {smallest:,} rows, and any others "
        "from which those could be worked out. Gaps and ratios leave out every suppressed group."
    )
    return Fact("suppress", smallest, words)
