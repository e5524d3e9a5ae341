"""What `report` says."""

from fairpost.commands.judging import Judged
from fairpost.commands.report.impact import Impact
from fairpost.commands.report.options import ReportOptions
from fairpost.pipeline.direction import against_labels
from fairpost.reports.assembly import Measured
from fairpost.reports.diagnosis import diagnosis
from fairpost.reports.model import Account, Fact, Section


def describe(
    measured: Measured, judged: Judged, options: ReportOptions, wrong_way: str | None
) -> Account:
    """`wrong_way` is the warning for a judged score that runs against the labels."""
    audit, tallied = measured.audit, measured.audit.tallied
    sections: list[Section] = [audit.overall(measured.shown), *audit.by_class(), *audit.by_group()]
    findings = [audit.finding()]
    if options.impact:
        rate = "scoring rate" if judged.at_median else "selection rate"
        finding, tables = Impact(audit, rate, options.reference).report()
        findings, sections = [finding, *findings], [*tables, *sections]
    if tallied.classes is None and tallied.labelled.any():
        causes, splits = diagnosis(tallied, audit.groups)
        findings, sections = [*findings, *causes], [*sections, *splits]
    way_out = judged.if_reversed() if judged.column else None
    if way_out and (opposed := against_labels(tallied, figures=not options.suppress)):
        findings.insert(0, f"Warning: {opposed} {way_out}")
    elif wrong_way:
        findings.insert(0, wrong_way)
    return Account(findings, sections, [_suppressed(options.suppress)] if options.suppress else [])


def _suppressed(smallest: int) -> Fact:
    words = (
        f"Suppressed: the figures of groups and subsets under {smallest:,} rows, and any others "
        "from which those could be worked out. Gaps and ratios leave out every suppressed group."
    )
    return Fact("suppress", smallest, words)
