"""What `check` says."""

from fairpost.reports.assembly import Measured
from fairpost.reports.model import Account, Fact, Section
from fairpost.reports.requirements import requirements_finding, requirements_text


def describe(measured: Measured, *, by_interval: bool, by_group: bool) -> Account:
    sections: list[Section] = [requirements_text(measured.verdicts)]
    if measured.shown:
        sections.append(measured.audit.listed(measured.shown))
    if by_group:
        sections += measured.audit.by_group()
    basis = "the whole interval" if by_interval else "the figure on these rows, not its interval"
    fact = Fact("by_interval", by_interval, f"Each verdict goes by {basis}.")
    finding = requirements_finding(measured.verdicts, measured.audit.tallied.classes)
    return Account([finding], sections, [fact])
