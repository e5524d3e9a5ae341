"""The report as strict JSON (docs/reports.md)."""

import json
import math
from dataclasses import asdict
from typing import Any

import msgspec

from fairpost.metrics.verdicts import Figure, Verdict
from fairpost.reports.model import ReportData, Table, Text

FORMAT_VERSION = 1


def render(report: ReportData) -> str:
    tables = [section for section in report.sections if isinstance(section, Table)]
    texts = {s.key: s.lines for s in report.sections if isinstance(s, Text)}
    document = {
        "format_version": FORMAT_VERSION,
        "command": report.command,
        "status": int(report.status),
        "findings": report.findings,
        "judged": {fact.key: fact.value for fact in report.facts},
        "confidence": report.confidence,
        "metrics": report.metrics,
        **({"metrics_before": report.before} if report.before else {}),
        "requirements": [_verdict(verdict) for verdict in report.verdicts],
        "tables": {table.key: table.records() for table in tables},
        "notes": texts | {table.key: table.notes for table in tables if table.notes},
    }
    # Asked to indent, `json` leaves its C encoder for one that is several times slower.
    compact = json.dumps(_plain(document), ensure_ascii=False, allow_nan=False)
    return msgspec.json.format(compact.encode(errors="backslashreplace")).decode() + "\n"


def _verdict(verdict: Verdict) -> dict[str, Any]:
    return {
        "requirement": verdict.requirement.text,
        "verdict": verdict.outcome,
        **_plain(verdict.figure),
        "sign": verdict.requirement.sign,
        "limit": verdict.limit.value,
        "groups": [asdict(extreme) for extreme in verdict.groups],
        "reason": verdict.reason,
        "left_out": verdict.left_out,
    }


def _plain(value: Any) -> Any:
    match value:
        case Figure(number, low, high, reason, weighted):
            why = {"reason": reason} if reason else {}
            other = {} if weighted is None else {"weighted": weighted}
            return _plain({"value": number, "low": low, "high": high, **other, **why})
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float():
            return value if math.isfinite(value) else None
    return _plain(value.item()) if hasattr(value, "item") else value
