"""Which columns --score names, and the class that each is for."""

import re
from collections.abc import Sequence

import numpy as np

from fairpost.errors import FairpostError, listing, quote
from fairpost.names import distinct
from fairpost.tables import vectors
from fairpost.tables.classes import MAX_CLASSES, Classes
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source

_EXPLAINING = frozenset({"rule", "reasons"})  # what --explain adds beside a column for each class


def find_scores(source: Source, specs: Sequence[str], names: Sequence[str]) -> dict[str, str | int]:
    """By class name, its column or its place in a list column; {"": column} for one score.

    `names` are those that the user gave to the classes in a list.
    """
    if len(specs) == 1 and (source.has(specs[0]) or not set(specs[0]) & set("*=")):
        column = source.column(specs[0])
        if not vectors.is_vector(source.empty().column(column).type):
            return {"": column}
        sizes = vectors.sizes(source.head(column).column(column))
        filled = sizes[sizes > 0].clip(max=MAX_CLASSES + 1)
        count = int(np.bincount(filled).argmax()) if len(filled) else 2
        if count == 1:
            raise FairpostError(
                f"{source.name}, column {quote(column)} holds lists of one number. Store the "
                "number itself, or one for each class."
            )
        names = names or [str(place) for place in range(count)]
        return {name: place for place, name in enumerate(names)}
    found: list[tuple[str, str]] = []
    for spec in specs:
        if "*" in spec:
            pattern = re.compile("(.*)".join(map(re.escape, spec.strip().split("*"))), re.I)
            matches = [(pattern.fullmatch(name), name) for name in source.columns([spec])]
            named = [("".join(match.groups()), name) for match, name in matches if match]
            is_explained = _EXPLAINING.issubset(name for name, _ in named)
            found += [pair for pair in named if not (is_explained and pair[0] in _EXPLAINING)]
        elif "=" in spec:
            name, _, column = spec.rpartition("=")
            found.append((name.strip(), source.column(column)))
        else:
            raise FairpostError(f"--score {spec}: name the class of each column, as CLASS={spec}.")
    if len(distinct(name for name, _ in found if name)) != len(found) or len(found) < 2:
        raise FairpostError(
            f"--score gives the classes {listing(name for name, _ in found)}. "
            "It needs two or more, each named once."
        )
    return dict(found)


def arrange_scores(
    found: dict[str, str | int],
    column: str,
    classes: Classes | None,
    lower_is_positive: bool,
    logits: bool,
) -> Scores:
    if logits and classes is None:
        raise FairpostError("--logits is for classes, and this is a regression. Drop it.")
    if "" in found:
        return Scores((str(found[""]),), lower_is_positive=lower_is_positive, logits=logits)
    if classes is None or lower_is_positive:
        raise FairpostError("a regression, or --lower-is-positive, needs a single --score column.")
    ordered = [found[name] for name in sorted(found, key=classes.index)]
    if len(ordered) != len(classes):
        raise FairpostError(f"--score needs one column for each of {listing(classes.names)}.")
    if isinstance(ordered[0], int):
        return Scores((column,), tuple(map(int, ordered)), logits=logits)
    return Scores(tuple(map(str, ordered)), logits=logits)
