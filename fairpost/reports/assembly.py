"""The one place where a report is put together: a command's account, and what was measured."""

from collections.abc import Sequence

from fairpost.frozen import frozen
from fairpost.metrics.language import Expression
from fairpost.metrics.verdicts import Verdict
from fairpost.reports.audit import Audit
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Account, Fact
from fairpost.reports.report import Report


@frozen
class Measured:
    """The rows that a run counted, and what was asked of them."""

    source: str  # the input's name
    audit: Audit
    shown: Sequence[Expression] = ()  # the report's `metrics`
    verdicts: Sequence[Verdict] = ()
    decisions: Fact | None = None  # which were judged, where the run did not make them


def assemble(command: str, account: Account, measured: Measured | None = None) -> Report:
    if measured is None:
        return Report(command, account.findings, account.facts, account.sections)
    audit, shown = measured.audit, measured.shown
    after, before = audit.figures(shown), audit.figures_before(shown)
    for text, (earlier, later) in account.figures.items():
        before[text], after[text] = earlier, later or after[text]
    facts = [measured.decisions] if measured.decisions else []
    facts += judged_facts(measured.source, audit.tallied, audit.groups)
    required = [verdict.requirement.difference for verdict in measured.verdicts]
    return Report(
        command,
        account.findings,
        [*facts, *account.facts],
        account.sections,
        metrics=after,
        before=before,
        verdicts=measured.verdicts,
        confidence=audit.intervals.confidence,
        formulas=audit.formulas([*shown, *required]),
    )
