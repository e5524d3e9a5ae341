"""What `apply` says: in its report, and on standard error where new rows look wrong."""

from collections.abc import Sequence
from dataclasses import replace

from fairpost.commands.apply.drift import ScoreDrift
from fairpost.commands.apply.measuring import Applied
from fairpost.errors import quote
from fairpost.metrics.labelled_tally import DECISION
from fairpost.metrics.verdicts import Verdict
from fairpost.pipeline.policy_report import policy_facts
from fairpost.reports.assembly import Measured
from fairpost.reports.cells import cell_text, plural
from fairpost.reports.model import Account, Cell, Fact, Section, Table
from fairpost.reports.requirements import requirements_finding, requirements_text, rules_met, said
from fairpost.tables.classes import Classes

_ALIKE_ROWS = 20


def warnings(applied: Applied) -> list[str]:
    """The findings that must be seen even where no report is read."""
    misses = _misses(applied.clear_misses, applied.outcome.tallied.classes)
    return [*(_stopped(applied) or misses), *_drift_findings(applied)]


def describe(applied: Applied, measured: Measured) -> Account:
    audit, drift, lacking = measured.audit, applied.drift, applied.not_computable
    findings, classes = _stopped(applied), audit.tallied.classes
    if applied.gates:
        opening = "" if applied.gates_pass else "No rows were written. "
        findings.append(opening + requirements_finding(applied.gates, classes))
    summary = "".join(f": {clause}" for clause in audit.in_words(audit.main[:1]))
    decided = f"Decided {plural(audit.tallied.rows, 'row')}{summary}."
    # Beside a gate, "the rule" would be taken for the gate's.
    if {verdict.outcome for verdict in applied.recalled} == {"pass"} and not applied.gates:
        decided += f" {rules_met(applied.recalled, classes)}"
    findings += [
        *_misses([verdict for verdict in applied.recalled if verdict.outcome == "fail"], classes),
        *_oddities(applied),
        *_drift_findings(applied),
        decided,
    ]
    titled = {
        "Requirements": applied.gates,
        "The policy's own requirements, on these rows": applied.recalled,
    }
    sections: list[Section] = [
        replace(requirements_text(verdicts, title), key=title)
        for title, verdicts in titled.items()
        if verdicts
    ]
    if drift and drift.is_clear:
        sections.append(_drift_table(drift))
    unchecked = f"These rows lack the columns to check: {'; '.join(lacking)}." if lacking else ""
    facts = [
        *policy_facts(applied.policy, audit.groups),
        Fact("rows_unseen", applied.outcome.unseen.rows),
        Fact("drift", drift.size if drift else None),
        Fact("requirements_not_computable", lacking, unchecked),
    ]
    return Account(findings, [*sections, audit.overall(measured.shown), *audit.by_group()], facts)


def _stopped(applied: Applied) -> list[str]:
    if not applied.broken:
        return []
    broken = " ".join(
        f"The policy was fitted to meet {text}, and on these rows the figure is {cell_text(found)}."
        for text, found in applied.broken.items()
    )
    return [
        f"Stopped, and no file was written. {broken} Check the scores and the rows, fit again, or "
        "pass --allow-drift."
    ]


def _misses(verdicts: Sequence[Verdict], classes: Classes | None) -> list[str]:
    return [
        f"These rows break a rule: {said(verdict, classes)}. The policy misses "
        f"{verdict.requirement.text}: the figure is {cell_text(verdict.figure)}."
        for verdict in verdicts
    ]


def _oddities(applied: Applied) -> list[str]:
    policy, tallied, unseen = applied.policy, applied.outcome.tallied, applied.outcome.unseen.rows
    findings = []
    if policy.weight and tallied.weight is None:
        findings.append(
            f"No figure is weighted: these rows lack the column {quote(policy.weight)}."
        )
    if unseen:
        how = "fell through the list" if policy.method == "prepend" else "got the pooled rule"
        findings.append(f"{plural(unseen, 'row')} with a value that the fit never saw {how}.")
    if policy.classes and not policy.writes_probabilities and tallied.rows >= _ALIKE_ROWS:
        given = set(tallied.tally.codes(DECISION).tolist())
        if len(given) == 1:
            findings.append(
                f"Every row is decided alike: {policy.classes.decisions.names[given.pop()]}."
            )
    return findings


def _drift_findings(applied: Applied) -> list[str]:
    findings = []
    if (drift := applied.drift) and drift.is_clear:
        score, fitted, now = drift.shares[drift.worst]
        findings.append(
            f"The scores have drifted: {now:.0%} of these rows score up to about {score:.3g}, "
            f"against {fitted:.0%} of the fitted rows."
        )
    return findings + [f"Drift: {change.words}." for change in applied.changes]


def _drift_table(drift: ScoreDrift) -> Table:
    rows: Sequence[Sequence[Cell]] = drift.shares
    return Table("drift", "Share of rows up to each score", ["score", "fitted", "these rows"], rows)
