"""Older policy files, restated in today's format. Each gives the decisions that it always gave."""

from typing import Any

import msgspec


def upgraded(document: dict[str, Any], version: int) -> dict[str, Any]:
    """The document is not yet checked, so a step must allow for any shape."""
    for step in _STEPS[version - 1 :]:
        step(document)
    return document


def _from_version_1(document: dict[str, Any]) -> None:
    """A field that version 2 added with a default needs nothing here."""
    if isinstance(profile := document.get("profile"), dict):
        # Its first and last scores were the lowest and the highest.
        scores = msgspec.convert(profile.get("scores"), list[float])
        profile["is_probability"] = bool(scores) and 0 <= scores[0] < scores[-1] <= 1


_STEPS = (_from_version_1,)
