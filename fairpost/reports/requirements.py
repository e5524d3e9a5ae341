"""Verdicts in words."""

from collections.abc import Sequence

from fairpost.metrics.explain import Extreme
from fairpost.metrics.verdicts import Verdict
from fairpost.reports.cells import cell_text, figure_parts, number, plural
from fairpost.reports.model import Text

_WORDS = {"pass": "PASS", "fail": "FAIL", "unsure": "UNSURE"}


def groups_words(groups: Sequence[Extreme]) -> str:
    return "; ".join(f"{g.end} {g.metric} {number(g.value)} where {g.group}" for g in groups)


def verdict_words(verdict: Verdict) -> str:
    value, limit = verdict.figure.value, verdict.limit.value
    if value is None or limit is None:
        return f"undefined: {verdict.reason}"
    parts = [f"value {cell_text(verdict.figure)}, limit {number(limit)}"]
    if number(value) == number(limit) and verdict.outcome == "fail":
        shown, interval = figure_parts(verdict.figure, beside=limit)
        parts = [f"value {shown} {interval}".strip() + f", limit {limit:.15g}"]
    return "; ".join(
        filter(None, [*parts, groups_words(verdict.groups), verdict.left_out, verdict.reason])
    )


def requirements_text(verdicts: Sequence[Verdict], title: str = "Requirements") -> Text:
    lines = []
    for verdict in verdicts:
        lines.append(f"{_WORDS[verdict.outcome]:<8}{verdict.requirement.text}")
        lines += [f"{'':<8}{words}" for words in verdict_words(verdict).split("; ")]
    return Text("requirements", title, lines)


def requirements_finding(verdicts: Sequence[Verdict]) -> str:
    total = plural(len(verdicts), "requirement")
    for outcome, verb in (("fail", "not met"), ("unsure", "without enough evidence")):
        if these := [verdict for verdict in verdicts if verdict.outcome == outcome]:
            first = f"{these[0].requirement.text} ({verdict_words(these[0])})"
            return f"{_WORDS[outcome]}: {len(these)} of {total} {verb}: {first}."
    caveat = next((f" ({verdict.left_out})" for verdict in verdicts if verdict.left_out), "")
    return f"PASS: {len(verdicts)} of {total} met{caveat}."
