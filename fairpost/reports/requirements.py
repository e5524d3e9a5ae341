"""Verdicts in words."""

import math
from collections.abc import Sequence

from fairpost.metrics.explain import Extreme
from fairpost.metrics.verdicts import Verdict
from fairpost.reports.cells import cell_text, figure_parts, number, plural
from fairpost.reports.model import Text
from fairpost.reports.words import demanded, in_words, named, sentence, unknown_hint
from fairpost.tables.classes import Classes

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


def requirements_finding(verdicts: Sequence[Verdict], classes: Classes | None) -> str:
    """A gate's first line: the verdict, then the requirement that decides it, in words."""
    total = plural(len(verdicts), "requirement")
    for outcome, verb in (("fail", "not met"), ("unsure", "without enough evidence")):
        if these := [verdict for verdict in verdicts if verdict.outcome == outcome]:
            first = these[0]
            why = "".join(f"; {words}" for words in (first.left_out, first.reason) if words)
            return (
                f"{_WORDS[outcome]}: {len(these)} of {total} {verb}: {said(first, classes)} "
                f"({first.requirement.text}){why}.{_hint(first)}"
            )
    caveat = next((f" ({verdict.left_out})" for verdict in verdicts if verdict.left_out), "")
    clause = said(verdicts[0], classes)
    told = f"The first: {clause}." if verdicts[1:] else sentence(clause)
    return f"PASS: {len(verdicts)} of {total} met{caveat}. {told}{_hint(verdicts[0])}"


def rules_met(verdicts: Sequence[Verdict], classes: Classes | None) -> str:
    """The opening of a fit whose decisions meet all of these."""
    which = {1: "the rule", 2: "both rules. The first"}
    rules = which.get(len(verdicts), f"all {len(verdicts):,} rules. The first")
    return f"The decisions meet {rules}: {said(verdicts[0], classes)}.{_hint(verdicts[0])}"


def said(verdict: Verdict, classes: Classes | None) -> str:
    """The figure and what is required of it, as a clause."""
    requirement, value, limit = verdict.requirement, verdict.figure.value, verdict.limit.value
    if value is None or limit is None:
        side = requirement.left if value is None else requirement.right
        return f"{named(side, classes)} is undefined"
    on_it = verdict.outcome != "fail" and math.isclose(value, limit, rel_tol=1e-4)
    found = in_words(requirement.left, value, classes, verdict.groups, None if on_it else limit)
    return f"{found}, where the rule asks for {demanded(requirement, limit, classes)}"


def _hint(verdict: Verdict) -> str:
    return unknown_hint(*(end.group for end in verdict.groups))
