"""Numbers as people and spreadsheets write them."""

import re

import numpy as np
import pyarrow as pa

from fairpost.names import NUMBER
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.spelling import as_text, valid_text

ABSENT = ("", "na", "n/a", "#n/a", "nan", "null")
# 1,234 or 1.234: a fraction or a thousand, depending on who wrote it.
_EITHER = r"^[-+]?[1-9]\d?\d?[{0}]\d\d\d\s*%?$"
_GROUPED = r"^[-+]?[1-9]\d?\d?([{0} \x{{a0}}\x{{202f}}']\d\d\d)+([{1}]\d*)?$"


def looks_numeric(text: str) -> bool:
    return bool(NUMBER.fullmatch(re.sub(r"[,\s%]|\.(?=.*[.,])", "", text)))


def parse(array: pa.Array, decimal: str | None) -> tuple[Floats, Mask | None]:
    """The cells as floats (NaN where empty), and which of them are not numbers, if any.

    `decimal` is the decimal mark where it is known; "?" where the file uses decimal commas
    but nobody has said so.
    """
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        if pa.types.is_boolean(kind):
            array = array.cast(pa.int8())
        return array.to_numpy(zero_copy_only=False).astype(np.float64, copy=False), None
    # Decimals go through their text, so that they give the same float as in a CSV.
    text = as_text(array)
    if decimal in (None, "."):
        try:
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False), None
        except pa.ArrowInvalid:
            pass
    return _parse_typed(valid_text(text), decimal)


def _parse_typed(text: pa.Array, decimal: str | None) -> tuple[Floats, Mask]:
    import pyarrow.compute as pc

    def matches(pattern: str) -> pa.Array:
        return pc.match_substring_regex(text, pattern)

    text = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    absent = pc.is_in(text, pa.array(ABSENT))
    unclear = matches(_EITHER.format({None: ",", "?": "."}.get(decimal, "x")))
    percent = pc.ends_with(text, "%")
    text = pc.utf8_rtrim(text, "% \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}")
    for thousands, mark in ((".", ","), (",", "."))[:: 1 if decimal in (",", "?") else -1]:
        grouped = matches(_GROUPED.format(thousands, mark))
        if (thousands == ",") == (decimal in (",", "?")):
            grouped = pc.and_not(grouped, matches(_EITHER.format(thousands)))
        if grouped.true_count:
            bare = pc.replace_substring_regex(text, f"[^-0-9{mark}]", "")
            text = pc.if_else(grouped, bare, text)
    text = pc.replace_substring(text, ",", ".")
    # Shifting the exponent gives 35.1% the very float that 0.351 has.
    text = pc.if_else(percent, pc.binary_join_element_wise(text, "e-2", ""), text)
    valid = pc.and_not(matches(f"^({NUMBER.pattern})$"), unclear)
    values = pc.if_else(valid, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, ~pc.or_(valid, absent).to_numpy(zero_copy_only=False)


def fault(cell: str) -> str:
    """What is wrong with a cell that `parse` turned down."""
    if re.match(_EITHER.format(".,"), cell.strip()):
        return "could be a fraction or thousands (say which with --decimal point or comma)"
    return "is not a number"


def number_text(value: float) -> str:
    """The shortest spelling that reads back as the same float."""
    return repr(float(value)).removesuffix(".0")
