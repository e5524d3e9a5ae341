"""The one error type, the exit statuses, warnings, and users' values as messages show them."""

from collections.abc import Iterable
from enum import IntEnum


class Status(IntEnum):
    OK = 0
    FAILED = 1
    ERROR = 2
    UNSURE = 3


class FairpostError(Exception):
    """Wrong usage or bad input, said in one line with the place, the value and the way out."""


def warn(finding: str) -> None:
    """Write to standard error, unless the calling program has set up logging in its own way."""
    import logging

    logging.getLogger("fairpost").warning("fairpost: %s", printable(finding))


def quote(text: object, limit: int = 80) -> str:
    """A user's value, fit to stand in a one-line message."""
    shown = str(text)
    return '"' + printable(shown if len(shown) <= limit else shown[:limit] + "…") + '"'


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and other control characters."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def listing(names: Iterable[object], limit: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(quote(name) for name in names[:limit]) + more


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or else lists some."""
    from difflib import get_close_matches

    spelled = {choice.casefold(): choice for choice in choices if choice}
    for nearest in get_close_matches(name.casefold()[:200], spelled, n=1):
        return f"Did you mean {quote(spelled[nearest])}?"
    return f"There are: {listing(spelled.values(), 12)}." if spelled else "There are none."
