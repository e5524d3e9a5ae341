"""Which bytes of CSV text stand within quotes, found for a whole block at once.

The rules are those of Python's csv module: a quote opens a quoted cell only at a cell's start, and
within one a doubled quote stands for itself. Spark writes \\" and \\\\ there instead, for " and \\.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairpost.frozen import frozen
from fairpost.tables.arrays import Ints, Mask

Bytes = NDArray[np.uint8]
QUOTE, BACKSLASH = b'"\\'
NOWHERE: Ints = np.zeros(0, np.int64)


@frozen
class Quoting:
    data: Bytes
    inside: Mask  # [bytes]: from each opening quote to just before its closing one
    closes_cell: Mask  # [bytes]: the closing quotes that end a cell
    escapes: Ints  # the other quotes and backslashes that are no part of a value
    strays: Ints  # the quotes that no program would have written

    @classmethod
    def of(cls, data: Bytes, delimits: Mask, backslashes: bool) -> Quoting:
        """`delimits` marks every separator, CR and LF."""
        escaping = _escaping_backslashes(data) if backslashes else NOWHERE
        quotes = data == QUOTE
        quotes[escaping + 1] = False
        inside, literal = _odd_so_far(quotes), NOWHERE
        # Counting quotes is right if each one that opens starts a cell or is the second of a pair.
        if ((quotes & inside)[1:] > (delimits | quotes)[:-1]).any():
            literal = _within_unquoted_text(np.flatnonzero(quotes), delimits)
            quotes[literal] = False
            inside = _odd_so_far(quotes)
        closing = quotes > inside
        early = np.flatnonzero(closing[:-1] > delimits[1:])
        closing[early] = closing[-1] = False
        escapes = np.sort(np.append(early, escaping[inside[escaping]]))
        return cls(data, inside, closing, escapes, np.append(literal, early[~quotes[early + 1]]))

    @cached_property
    def unescaped(self) -> Bytes:
        return np.delete(self.data, self.escapes)


def _odd_so_far(flags: Mask) -> Mask:
    """`logical_xor.accumulate`, on 64 flags at a time."""
    packed = np.packbits(flags, bitorder="little")
    words = np.pad(packed, (0, -len(packed) % 8)).view("<u8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return np.unpackbits(words.view(np.uint8), count=len(flags), bitorder="little").view(bool)


def _escaping_backslashes(data: Bytes) -> Ints:
    """Those that would escape a quote or a backslash, if they stood within quotes."""
    places = np.flatnonzero(data[:-1] == BACKSLASH)
    opens_run = np.diff(places, prepend=-2) > 1
    run_starts = np.maximum.accumulate(np.where(opens_run, places, 0))
    places = places[(places - run_starts) % 2 == 0]
    return places[np.isin(data[places + 1], (QUOTE, BACKSLASH))]


def _within_unquoted_text(quotes: Ints, delimits: Mask) -> Ints:
    """The quotes that stand for themselves, as in 5'11".

    An even run of quotes changes nothing. An odd run after a delimiter opens or closes quoting;
    after any other odd run, quoting is closed.
    """
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    lengths, starts = np.diff(firsts, append=len(quotes)), quotes[firsts]
    odd, leads = lengths % 2 == 1, delimits[starts - 1] | (starts == 0)
    turns = np.cumsum(odd & leads)
    open_after = (turns - np.maximum.accumulate(np.where(odd & ~leads, turns, 0))) % 2 == 1
    return quotes[np.repeat(~np.append(False, open_after[:-1]) & ~leads, lengths)]
