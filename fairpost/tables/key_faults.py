"""Keys that many people can share by accident, and who would then all draw the same lot."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa

from fairpost.tables.arrays import Floats, Ints, Mask, text_bytes
from fairpost.tables.numbers import ABSENT

PLACEHOLDERS = (
    *ABSENT,
    *("none", "nil", "<na>", "<null>", "(null)", "[null]", "\\n", "nat", "-nan", "inf", "-inf"),
    *("missing", "(missing)", "(blank)", "unknown", "undefined", "n.a.", "-", "--", "?", "."),
    *("#value!", "#ref!", "#name?", "#num!", "#null!", "#div/0!"),
)
_LONGEST = max(map(len, PLACEHOLDERS))
NIL_UUID = "00000000-0000-0000-0000-000000000000"
# With no point and no sign, as in 12e45, it may as well be hexadecimal.
_SCIENTIFIC = r"-?[1-9]([.,][0-9]+[eE]\+?|[eE]\+)[0-9]{1,3}"
_PRINTED_FLOAT = r"-?[1-9][0-9]{15,}\.0+"
_EXACT = 2**53  # a double holds every whole number below this
_SPREADSHEET = 10**11  # from here on a spreadsheet writes six digits or fewer, with a capital E
_SPREADSHEET_DIGITS = 10**15  # a spreadsheet keeps fifteen, and writes zeros for the rest
# A base, and the sizes from each of which one more digit in that base is lost.
_GRIDS = ((2, _EXACT * 2 ** np.arange(10)), (10, _SPREADSHEET_DIGITS * 10 ** np.arange(4)))
_SOME = 32  # rows that clear nearly every column
_BEYOND_CHANCE = 24  # bits that are all zero
_OPENS_A_NUMBER, _WITHIN_A_NUMBER = (
    np.array([byte in b"0123456789" + signs for byte in range(256)]) for signs in (b"-", b".,eE+")
)
_SIX_DIGITS = re.compile(r"-?[1-9][.,][0-9]{5}e\+[0-9]+")


def rounded_floats(values: Floats, kind: pa.DataType) -> Mask:
    """[rows]: too large for their type to tell neighbouring whole numbers apart."""
    return np.abs(values) >= {16: 2**11, 32: 2**24, 64: _EXACT}[kind.bit_width]


def rounded_integers(values: Ints) -> Mask | None:
    """[rows]: long ids that went through a double or a spreadsheet and came back as integers.

    They repeat, and they all lie on that one's grid and on no coarser one, as timestamps might.
    """
    if values.max(initial=0) < _SPREADSHEET_DIGITS:
        return None
    for base, ends in _GRIDS:
        if (values[:_SOME] % base ** np.searchsorted(ends, values[:_SOME], "right")).any():
            continue
        steps = base ** np.searchsorted(ends, values, "right")
        long = steps > 1
        different, first = np.unique(values[long], return_index=True)
        if (
            len(different) < long.sum()
            and np.log2(steps[long][first]).sum() >= _BEYOND_CHANCE
            and not (values % steps).any()
            and (values[long] % (base * steps[long])).any()
        ):
            return np.asarray(long)
    return None


def numbers_like(text: pa.Array, pattern: str) -> Ints:
    """The rows that match a pattern of numbers. Two bytes of a cell rule out most other text."""
    import pyarrow.compute as pc

    data, bounds = text_bytes(text)
    if not len(data):
        return np.zeros(0, np.intp)
    starts, lengths = bounds[:-1], np.diff(bounds)
    first, middle = (data.take(places, mode="clip") for places in (starts, starts + lengths // 2))
    rows = np.flatnonzero(_OPENS_A_NUMBER.take(first) & _WITHIN_A_NUMBER.take(middle))
    matches = pc.match_substring_regex(text.take(rows), pattern)
    return rows[matches.to_numpy(zero_copy_only=False)]


def rounded_texts(text: pa.Array) -> Mask:
    """[rows]: numbers that were written down with fewer digits than they had."""
    lost, suspect = np.zeros((2, len(text)), bool)
    data = text_bytes(text)[0].tobytes()
    if not any(sign in data for sign in b".,+"):
        return lost
    rows = numbers_like(text, f"^({_SCIENTIFIC}|{_PRINTED_FLOAT})$")
    for row, cell in zip(rows.tolist(), text.take(rows).to_pylist(), strict=True):
        number = Decimal(cell.replace(",", ".")).copy_abs()
        if "e" not in cell.lower():
            suspect[row] = number >= _EXACT and float(number) == number
        elif len(number.as_tuple().digits) <= number.adjusted():
            # Java also writes a capital E, but with every digit and with no plus sign.
            lost[row] = number >= (_SPREADSHEET if "E+" in cell else _EXACT)
            suspect[row] = bool(_SIX_DIGITS.fullmatch(cell))
    # One whole id may look like what %g or %f leaves of a longer one. Most of a column cannot.
    return lost | suspect if 2 * suspect.sum() > len(text) else lost


def placeholders(text: pa.Array, *, alone: bool) -> Mask:
    """[rows]: empty, or a word for it. `alone` says that the key has no other column."""
    import pyarrow.compute as pc

    lengths = np.diff(text_bytes(text)[1])
    found = np.zeros(len(text), bool)
    if (lengths == len(NIL_UUID)).any():
        found |= pc.equal(text, NIL_UUID).to_numpy(zero_copy_only=False)
    if lengths.min(initial=_LONGEST + 1) <= _LONGEST:
        words = pc.is_in(pc.ascii_lower(text), pa.array(PLACEHOLDERS))
        found |= words.to_numpy(zero_copy_only=False)
    if found.any():
        # Among codes such as DE and APAC, NA is Namibia or North America.
        others = text.filter(~found)
        if pc.match_substring_regex(others, "^[A-Z]+$").false_count == 0 and (
            len(others) or not alone
        ):
            found &= pc.not_equal(text, "NA").to_numpy(zero_copy_only=False)
    return found
