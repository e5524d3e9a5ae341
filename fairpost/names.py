"""When two spellings of a column name or a group value are the same, and how they sort."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache

from fairpost.errors import FairpostError, quote, suggestion

MISSING = "(missing)"
MANY_COLUMNS = 6  # past this, an intersection is named in short
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+|,0)", re.ASCII)
# Java and Arrow give a decimal an exponent past six places, and so write zero as 0E-10.
_SMALL_DECIMAL = re.compile(r"-?\d(\.\d+)?e-([7-9]|[1-7]\d)", re.ASCII)
_UNKNOWN = re.compile(
    r"#?n/?a|nan|null|unk|missing|refused|[-?]+|un(disclosed|specified|reported|available)"
    r"|declined?|no (answer|response|data)|(.* )?unknown( .*)?"
    r"|(.* )?(declined?s? to|(prefers?|chose|choose) not to|(not|don.t) (wish|want) to) .*"
    r"|(.* )?not (known|provided|specified|stated|reported|recorded|disclosed|given|answered"
    r"|available|applicable)( .*)?"
)


@lru_cache(maxsize=1 << 17)
def canonical(text: str) -> str:
    """The form that spellings share if they differ in case, outer spaces, normal form or `.0`."""
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold()).strip()
    if "e-" in folded and _SMALL_DECIMAL.fullmatch(folded):
        folded = f"{Decimal(folded):f}"
    return folded.rstrip("0").rstrip(".,") if _DECIMAL.fullmatch(folded) else folded


def means_unknown(value: str) -> bool:
    """Whether a group's value reads like "not known". It stays a group until --missing names it."""
    return bool(_UNKNOWN.fullmatch(canonical(value).replace("_", " ")))


def shown(value: str) -> str:
    return value or MISSING


def describe(columns: Sequence[str], values: Sequence[str]) -> str:
    """A group or cell in words: `sex = Female, race = Black`."""
    usual = None
    if len(values) > MANY_COLUMNS:
        # Among many flags, the few that are set say who the group is.
        commonest, times = Counter(values).most_common(1)[0]
        usual = commonest if 2 * times > len(values) else None
    pairs = [f"{c} = {shown(v)}" for c, v in zip(columns, values, strict=True) if v != usual]
    if usual is not None:
        pairs.append(f"{'the rest' if pairs else 'every column'} = {shown(usual)}")
    return ", ".join(pairs) or "all rows"


def column_words(columns: Sequence[str], between: str = " and ") -> str:
    """The columns of an intersection, as a title or a sentence names them."""
    if len(columns) > MANY_COLUMNS:
        return f"the {len(columns)} columns {columns[0]} to {columns[-1]}"
    return between.join(columns)


def reading_order(value: str) -> tuple[int, float, str, str]:
    """Sort key: numbers and ranges by size, then words (zone 2 before zone 10), then the empty."""
    folded = canonical(value)
    if number := NUMBER.match(folded.removeprefix("under ")):
        return (0 if folded.startswith("under ") else 1, float(number[0]), "", folded)
    return (2 if folded else 3, 0.0, re.sub("[0-9]+", lambda m: m[0].zfill(20), folded), folded)


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names without repeats, each as it was first spelled."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(canonical(name), name)
    return tuple(first.values())


def column_sets(groups: Sequence[str]) -> list[tuple[str, ...]]:
    """Each column, then their intersection."""
    return [(column,) for column in groups] + ([tuple(groups)] if groups[1:] else [])


def places_by_name(header: Sequence[str]) -> dict[str, list[int]]:
    """The places of each canonical name."""
    places: dict[str, list[int]] = {}
    for place, column in enumerate(header):
        places.setdefault(canonical(column), []).append(place)
    return places


def find_columns(name: str, header: Sequence[str], place: str) -> list[int]:
    """Every place of the name in the header: one, unless the name is repeated."""
    wanted = canonical(name)
    found = [index for index, column in enumerate(header) if canonical(column) == wanted]
    if not found:
        raise FairpostError(f"{place}: no column {quote(name)}. {suggestion(name, header)}")
    return found


def find_column(name: str, header: Sequence[str], place: str) -> int:
    """The first place of the name. `Batch.column` checks that any others hold the same cells."""
    return find_columns(name, header, place)[0]
