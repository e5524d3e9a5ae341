"""Older policy files, restated in today's format. Each gives the decisions that it always gave."""

from typing import Any


def upgraded(document: dict[str, Any], version: int) -> dict[str, Any]:
    """The document is not yet checked, so a step passes over whatever has the wrong shape."""
    for step in _STEPS[version - 1 :]:
        step(document)
    return document


def _from_version_1(document: dict[str, Any]) -> None:
    """A field that version 2 added with a default needs nothing here."""
    match document.get("profile"):
        # Its first and last scores were the lowest and the highest.
        case {"scores": [int() | float(), *_] as scores} as profile:
            low, high = scores[0], scores[-1]
            profile["is_probability"] = isinstance(high, int | float) and 0 <= low < high <= 1


_STEPS = (_from_version_1,)
