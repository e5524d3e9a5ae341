"""The top of the page: its title, its date, and the sentence that stands out."""

import os
import re
from datetime import UTC, datetime

from fairpost.errors import FairpostError, quote
from fairpost.reports.model import ReportData

_TITLES = {
    "report": "Audit of decisions",
    "check": "Check of requirements",
    "compare": "Comparison of models",
    "apply": "Decisions made by a policy",
    "show": "A decision policy",
}
_SHORTEST_LEAD = 60  # characters; "PASS: 1 of 1 requirement met." does not say enough alone


def title(report: ReportData) -> str:
    source = next((str(fact.value) for fact in report.facts if fact.key == "input"), "")
    name = _TITLES.get(report.command, "Fit of a decision policy")
    return f"{name}: {os.path.basename(source.rstrip('/'))}" if source else name


def run_date() -> str:
    """Today in UTC, or the day of SOURCE_DATE_EPOCH, which makes the page repeatable."""
    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    try:
        moment = datetime.fromtimestamp(int(epoch), UTC) if epoch else datetime.now(UTC)
    except (ValueError, OverflowError, OSError):
        raise FairpostError(
            f"SOURCE_DATE_EPOCH is {quote(epoch)}. Set it to whole seconds since 1970, or unset it."
        ) from None
    return moment.date().isoformat()


def lead(finding: str) -> tuple[str, str]:
    """Its opening sentence or two, and the rest."""
    end = re.compile(r"\. ").search(finding, _SHORTEST_LEAD)
    return (finding[: end.end()], finding[end.end() :]) if end else (finding, "")
