"""Reasons as text, for one row and for a batch. Both spell a number alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from fairpost.policies.lowered.form import About, Phrase, Reason, Words
from fairpost.policies.lowered.nodes import Node

_BETWEEN = "; "


def nodes_of(phrases: Iterable[Phrase]) -> Iterator[Node]:
    """The values that must be computed to word them."""
    for phrase in phrases:
        match phrase:
            case Node():
                yield phrase
            case About(value) | Words(value):
                yield value
            case Reason(inner, when):
                yield from nodes_of([*inner, "" if when is None else when])


def of_row(phrase: Phrase, values: Mapping[Node, Any]) -> str:
    """Empty for a reason that is not given for the row."""
    match phrase:
        case str():
            return phrase
        case Node():
            return _spelled(values[phrase] + 0.0)
        case About(value, digits):
            return _spelled(float(_rounded(values[value], digits)))
        case Words(place, texts):
            return texts[values[place]]
        case Reason(inner, when):
            given = when is None or values[when]
            return "".join(of_row(part, values) for part in inner) if given else ""


def of_batch(reasons: Sequence[Reason], values: Mapping[Node, Any], rows: int) -> pa.Array:
    """Each row's reasons in one cell."""
    import pyarrow.compute as pc

    def text(phrase: Phrase, chosen: Any) -> Any:
        """For the chosen rows; null where a reason is not given."""
        match phrase:
            case str():
                return phrase
            case Node():
                return pa.array(values[phrase][chosen] + 0.0).cast(pa.string())
            case About(value, digits):
                return pa.array(_rounded(values[value][chosen], digits)).cast(pa.string())
            case Words(place, texts):
                return pa.array(texts, pa.string()).take(values[place][chosen].astype(np.intp))
            case Reason(inner, when):
                given = np.ones(len(chosen), bool) if when is None else values[when][chosen]
                own = chosen[given]
                whole = joined([text(part, own) for part in inner], "", len(own))
                return (
                    whole if given.all() else whole.take(pa.array(given.cumsum() - 1, mask=~given))
                )

    def joined(parts: Sequence[Any], between: str, count: int) -> pa.Array:
        whole = pc.binary_join_element_wise(*parts, between, null_handling="skip")
        return pa.repeat(whole, count) if isinstance(whole, pa.Scalar) else whole

    # Arrow leaves out a row whose parts are all null, so each starts with an empty one.
    cells = joined(["", *(text(reason, np.arange(rows)) for reason in reasons)], _BETWEEN, rows)
    return pc.utf8_slice_codeunits(cells, len(_BETWEEN))


def _rounded(values: Any, digits: int) -> Any:
    """To significant digits, and to at most twelve places."""
    size = np.floor(np.log10(np.clip(np.abs(values), 1e-12, 1e20)))
    places = np.minimum(digits - 1 - size, 12)
    up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
    return np.rint(values * up / down) * down / up + 0.0


def _spelled(value: float) -> str:
    """As Arrow spells it."""
    if value == 0 or 1e-6 <= abs(value) < 1e10:
        return f"{Decimal(repr(value)):f}".removesuffix(".0")
    return np.format_float_scientific(value, trim="-", exp_digits=1)
