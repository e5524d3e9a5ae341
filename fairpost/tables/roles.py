"""Which column plays which part, and what task the label implies."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, listing, quote
from fairpost.names import canonical, distinct, reading_order
from fairpost.tables import vectors
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories, rows_by_value
from fairpost.tables.classes import MAX_CLASSES, NEGATIVES, POSITIVES, Classes, Scores
from fairpost.tables.numbers import ABSENT, looks_numeric
from fairpost.tables.scan import scan
from fairpost.tables.source import Source
from fairpost.tables.spelling import hashable

# Up to this many different whole numbers could as well be classes as amounts.
_FEW = 20
_OPPOSITES = dict(zip((*NEGATIVES, *POSITIVES, "-1"), (*POSITIVES, *NEGATIVES, "1"), strict=True))


@dataclass(frozen=True)
class Roles:
    scores: Scores | None
    label: str | None
    weight: str | None
    key: tuple[str, ...]
    classes: Classes | None  # None in a regression
    indicator: Classes | None = None  # two classes that a regression counts as 0 and 1

    def labels(self, batch: Batch) -> Ints:
        """[rows]: class codes, with `len(classes)` for a row whose label is no class."""
        if self.label is None or self.classes is None:
            return np.full(len(batch), len(self.classes or ()), np.int16)
        return self.classes.codes(batch, self.label)

    def amounts(self, batch: Batch) -> Floats:
        """[rows]: a regression's labels, NaN for a row that has none."""
        if self.label is None:
            return np.full(len(batch), np.nan)
        if self.indicator:
            return np.array([0.0, 1.0, np.nan]).take(self.indicator.codes(batch, self.label))
        return batch.numbers(self.label, optional=True)

    def weights(self, batch: Batch) -> Floats | None:
        return batch.weights(self.weight)

    def with_scores(self, scores: Scores) -> ScoredRoles:
        return ScoredRoles(scores, self.label, self.weight, self.key, self.classes, self.indicator)


@dataclass(frozen=True)
class ScoredRoles(Roles):
    scores: Scores

    def with_classes(self, classes: Classes) -> ClassifierRoles:
        return ClassifierRoles(self.scores, self.label, self.weight, self.key, classes)


@dataclass(frozen=True)
class ClassifierRoles(ScoredRoles):
    classes: Classes


@dataclass(frozen=True)
class Naming:
    """What the user said about the classes."""

    task: str | None = None
    positive: str | None = None
    favorable: Sequence[str] = ()
    classes: Sequence[str] = ()


def require_score(source: Source, roles: Roles) -> ScoredRoles:
    """The roles of a run that decides by the score, which must then cover every class."""
    scores = roles.scores or Scores((named_column(source, "score", "--score"),))
    if roles.classes and len(roles.classes) > max(scores.width, 2):
        raise FairpostError(
            f"the classes are {listing(roles.classes.names)}, and one score cannot choose among "
            "them. Name a column for each, as in --score 'p_*'."
        )
    return roles.with_scores(scores)


def named_column(source: Source, name: str, option: str) -> str:
    try:
        return source.column(name)
    except FairpostError as error:
        raise FairpostError(f"{error} Name it with {option}.") from None


def find_scores(source: Source, specs: Sequence[str], naming: Naming) -> dict[str, str | int]:
    """By class name, its column or its place in a list column; {"": column} for one score."""
    if len(specs) == 1 and (source.has(specs[0]) or not set(specs[0]) & set("*=")):
        column = source.column(specs[0])
        if not vectors.is_vector(source.empty().column(column).type):
            return {"": column}
        sizes = vectors.sizes(source.head(column).column(column))
        count = (
            int(np.bincount(sizes[sizes > 0].clip(max=MAX_CLASSES + 1)).argmax())
            if sizes.any()
            else 2
        )
        if count == 1:
            raise FairpostError(
                f"{source.name}, column {quote(column)} holds lists of one number. Store the "
                "number itself, or one for each class."
            )
        names = naming.classes or [str(place) for place in range(count)]
        return {name: place for place, name in enumerate(names)}
    found: list[tuple[str, str]] = []
    for spec in specs:
        if "*" in spec:
            pattern = re.compile("(.*)".join(map(re.escape, spec.strip().split("*"))), re.I)
            matches = [(pattern.fullmatch(name), name) for name in source.columns([spec])]
            found += [("".join(match.groups()), name) for match, name in matches if match]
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


def find_classes(
    source: Source, outcomes: Sequence[str], scored: Sequence[str], naming: Naming
) -> Classes | None:
    """The classes, or None for a regression.

    `outcomes` are the columns that hold classes, the label first. `scored` are the classes
    that the score columns name, if they name any. Where the first batch does not settle it,
    one pass reads those columns.
    """
    if naming.task == "regression":
        return None
    named = list(naming.classes or scored)
    if len(named) > 2 or (named and not outcomes):
        return _arrange(named, naming)
    if not outcomes:
        return _arrange(["0", "1"], naming)
    head = source.head(*outcomes)
    if naming.task is None and not named and _holds_amounts(head, outcomes[0]):
        return None
    seen = _class_names(_count(outcomes[:1], head)[0])
    if len(seen) != 2 or naming.task == "multiclass" or not (naming.positive or _sides(seen)):
        counts = scan(source, partial(_count, outcomes))
        seen = _class_names(counts[0])
        if len(seen) > 2 and naming.task != "multiclass":
            decided = _class_names(sum(counts[1:], Counter[str]()))
            if naming.task or named or _is_binary(seen, decided, naming):
                return _arrange(_likeliest_two(seen), naming)
            if all(map(looks_numeric, seen)):
                raise _either_task(source, outcomes[0], seen)
        if len(seen) != 2 or naming.task == "multiclass":
            seen = _class_names(sum(counts, Counter[str](dict.fromkeys(named, 1))))
    return _arrange(seen, naming)


def find_indicator(source: Source, label: str, naming: Naming) -> Classes | None:
    """The two classes of a label such as yes/no, which a regression counts as 1 and 0."""
    seen = {canonical(value) for value in _first_values(source.head(label), label)}
    if naming.positive or seen & {"true", "false", "yes", "no"}:
        return find_classes(source, [label], (), replace(naming, task="binary"))
    return None


def _first_values(head: Batch, column: str) -> list[str]:
    """Up to 200 of the values in the first batch."""
    array = head.flat(column)
    if pa.types.is_floating(array.type):
        return Categories.of(hashable(array).unique()[:200]).present()
    return head.values(column).present()[:200]


def _holds_amounts(head: Batch, column: str) -> bool:
    values = [value for value in _first_values(head, column) if canonical(value) not in ABSENT]
    numbers = distinct(filter(looks_numeric, values))
    fractions = sum(bool(re.search(r"[.,]\d", canonical(value))) for value in numbers)
    return 2 * len(numbers) > len(distinct(values)) and (len(numbers) > _FEW or fractions > 1)


def _count(columns: Sequence[str], batch: Batch) -> tuple[Counter[str], ...]:
    counts = tuple(batch.outcomes(column).rows_by_spelling() for column in columns)
    for column, count in zip(columns, counts, strict=True):
        if len(count) > 2 * MAX_CLASSES:
            raise FairpostError(
                f"column {quote(column)} has over {MAX_CLASSES:,} classes. For amounts pass "
                "--task regression; to turn scores into decisions, --score and --threshold."
            )
    return counts


def _class_names(counts: Counter[str]) -> list[str]:
    """Each class in its commonest spelling, commonest first."""
    names = [name for name in rows_by_value(counts) if canonical(name) not in ABSENT]
    if all(canonical(name) in NEGATIVES + POSITIVES for name in names):
        return list({canonical(name) in POSITIVES: name for name in reversed(names)}.values())
    return names


def _sides(names: Sequence[str]) -> tuple[str, str] | None:
    """The negative and the positive class, where the names are a customary pair."""
    negative = [name for name in names if canonical(name) in (*NEGATIVES, "-1")]
    positive = [name for name in names if canonical(name) in POSITIVES]
    return (negative[0], positive[0]) if len(negative) == len(positive) == 1 else None


def _is_binary(seen: list[str], decided: list[str], naming: Naming) -> bool:
    """Whether the classes past the second are more likely faults than a larger task."""
    two = _likeliest_two(seen)
    numeric = all(map(looks_numeric, seen))
    # A mark such as - or ? stands for no value, even where the decisions have it too.
    worded = [name for name in decided if any(map(str.isalnum, name))]
    marks_only = not any(c.isalnum() for name in set(seen) - set(two) for c in name)
    few = len(worded if marks_only else decided) <= 2
    return few and not numeric and bool(naming.positive or _sides(two))


def _likeliest_two(seen: list[str]) -> list[str]:
    return list(_sides(seen) or seen[:2])


def _either_task(source: Source, column: str, seen: list[str]) -> Exception:
    third = next(name for name in seen if name not in _likeliest_two(seen))
    batch, rows = next(
        (batch, rows)
        for batch in source.batches({canonical(column)})
        if (rows := batch.outcomes(column).lookup([third]) == 0).any()
    )
    return FairpostError(
        f"{batch.place(int(rows.argmax()))}, column {quote(column)}: {quote(third)} is a third "
        f"value, so {listing(sorted(seen, key=reading_order))} could be classes or amounts. "
        "Pass --task multiclass or --task regression; if there should be two, fix the row or "
        "pass --task binary --skip-invalid."
    )


def _arrange(names: Sequence[str], naming: Naming) -> Classes:
    names = _completed(sorted(names, key=reading_order), naming.positive)
    if len(names) > MAX_CLASSES:
        raise FairpostError(f"there are {len(names):,} classes and the limit is {MAX_CLASSES:,}.")
    plain = Classes(tuple(names), names[1] if len(names) == 2 else None, None)
    positive = names[plain.named_by("--positive", naming.positive)] if naming.positive else None
    if len(names) == 2:
        positive = positive or (_sides(names) or (None, None))[1]
        if positive is None:
            raise FairpostError(
                f"the classes are {listing(names)}. Say which is positive with --positive VALUE."
            )
    order = sorted(names, key=lambda name: len(names) == 2 and name == positive)
    return Classes(tuple(order), positive, positive).favoring(naming.favorable)


def _completed(names: list[str], positive: str | None) -> list[str]:
    """Two classes, where the rows show one or none and custom or --positive gives the other."""
    if len(names) >= 2:
        return names
    if not names:
        return ["0", "1"]
    only = canonical(names[0])
    if only in _OPPOSITES:
        return [*names, _OPPOSITES[only]]
    if positive and canonical(positive) != only:
        return [*names, positive]
    raise FairpostError(
        f"the rows show one class only, {quote(names[0])}. Name both with --classes A,B."
    )
