"""`--decision-means`: the class that each value of a column of decisions stands for."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from fairpost.errors import FairpostError
from fairpost.names import canonical
from fairpost.tables.classes import NEGATIVES, POSITIVES, Classes
from fairpost.tables.source import Source


def reading_as(source: Source, columns: Iterable[str], meanings: Mapping[str, str]) -> Source:
    """The source with a class in place of each of these canonical values, in these columns only."""
    if not meanings:
        return source
    by_column = dict.fromkeys(map(canonical, columns), meanings)
    return replace(source, reading=replace(source.reading, meanings=by_column))


def completed(stated: Mapping[str, str], classes: Classes | None) -> dict[str, str]:
    """With what follows from the stated meanings: of two classes, 1=0 implies yes=0 and 0=1."""
    if not stated:
        return {}
    if classes is None:
        raise FairpostError("--decision-means names classes, and these decisions are amounts.")
    codes = {value: classes.named_by("--decision-means", name) for value, name in stated.items()}
    implied: dict[str, int] = {}
    if len(classes) == 2:
        for value, code in codes.items():
            same, opposite = _sides_of(value, classes)
            implied |= dict.fromkeys(same, code)
            implied = dict.fromkeys(opposite, 1 - code) | implied
    return {value: classes.names[code] for value, code in (implied | codes).items()}


def only_confirms(meanings: Mapping[str, str], classes: Classes) -> bool:
    """Whether there are meanings, and each is what its value would be read as anyway."""
    known = classes.spellings()
    return bool(meanings) and all(known.get(v) == classes.index(c) for v, c in meanings.items())


def _sides_of(value: str, classes: Classes) -> tuple[list[str], list[str]]:
    """The spellings of this value and of its opposite, as far as the classes or custom tell."""
    known = classes.spellings()
    if known.get(value) not in (0, 1):
        known = dict.fromkeys(NEGATIVES, 0) | dict.fromkeys(POSITIVES, 1)
    if value not in known:
        return [], []
    same = [spelling for spelling, code in known.items() if code == known[value]]
    return same, [spelling for spelling, code in known.items() if code == 1 - known[value]]
