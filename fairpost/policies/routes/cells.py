"""Python values read as a batch reads its cells, for the common cases and with no Arrow.

Anything else raises `Unusual`, and the row is then read as a batch, which has the last word.
"""

import math
import re
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
from xxhash import xxh3_64_intdigest

from fairpost.names import NUMBER, canonical
from fairpost.tables.groupings import BETWEEN_ITEMS
from fairpost.tables.key_faults import NIL_UUID, PLACEHOLDERS
from fairpost.tables.keys import GOLDEN, MIXING

WORD = 2**64 - 1
_WHOLE = re.compile("0|-?[1-9][0-9]{0,18}")
_OTHER_NUMBER = re.compile("-?[0-9]+[.,eE][0-9eE+]*")
_NO_KEY = frozenset([*PLACEHOLDERS, NIL_UUID])


class Unusual(Exception):
    """The row is refused, or is in a form that only a batch reads."""


def number(value: Any, spelled: bool) -> float:
    """The cell's number, or NaN where it is empty."""
    if isinstance(value, np.float32):
        value = str(value) if spelled and math.isfinite(value) else float(value)
    if value is None or (isinstance(value, str) and not value):
        return math.nan
    is_number = isinstance(value, float | int | np.integer | Decimal)
    if not (is_number or (isinstance(value, str) and NUMBER.fullmatch(value))):
        raise Unusual
    if math.isinf(found := float(value)):
        raise Unusual
    return found


def numbers(value: Any, count: int) -> list[float]:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != count:
        raise Unusual
    found = [number(item, False) for item in value]
    if any(map(math.isnan, found)):
        raise Unusual
    return found


def text(value: Any) -> str:
    """The canonical spelling of a group's value."""
    if isinstance(value, str):
        return canonical(value)
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.float32):
        return "" if value != value else np.format_float_positional(value + 0, trim="-")
    raise Unusual


def flags(value: Any) -> set[str]:
    """The items of a list, or of a list as a CSV file holds one."""
    if isinstance(value, str):
        return {
            canonical(item.strip(" \"'")) for item in re.split(BETWEEN_ITEMS, value.strip("[]{} "))
        }
    if not isinstance(value, list | tuple | np.ndarray | None):
        raise Unusual
    return set() if value is None else set(map(text, value))


def key_word(value: Any) -> int:
    if type(value) is int or isinstance(value, np.integer):
        return int(value) & WORD if -(2**63) <= value < 2**63 else text_word(str(value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value) & WORD
    if isinstance(value, UUID):
        value = str(value)
    if not isinstance(value, str) or value != value.strip() or value.lower() in _NO_KEY:
        raise Unusual
    return text_word(value)


def text_word(value: str) -> int:
    if _WHOLE.fullmatch(value) and -(2**63) <= int(value) < 2**63:
        return int(value) & WORD
    if _OTHER_NUMBER.fullmatch(value):
        raise Unusual
    return xxh3_64_intdigest(value.encode())


def chain(*words: int) -> int:
    """`keys.chain`, for one row."""
    state = 0
    for word in words:
        state = (state + word + GOLDEN) & WORD
        for shift, factor in MIXING:
            state = (state ^ state >> shift) * factor & WORD
    return state
