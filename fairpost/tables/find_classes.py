"""What task the label implies, and its classes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from fairpost.errors import FairpostError, listing, quote
from fairpost.frozen import frozen
from fairpost.names import canonical, distinct, reading_order
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories, rows_by_value
from fairpost.tables.classes import MAX_CLASSES, NEGATIVES, POSITIVES, Classes
from fairpost.tables.numbers import ABSENT, looks_numeric
from fairpost.tables.scan import scan
from fairpost.tables.source import Source
from fairpost.tables.spelling import hashable

# Up to this many different whole numbers could as well be classes as amounts.
_FEW = 20
_OPPOSITES = dict(zip((*NEGATIVES, *POSITIVES, "-1"), (*POSITIVES, *NEGATIVES, "1"), strict=True))


@frozen
class Naming:
    """What the user said about the classes."""

    task: str | None = None
    positive: str | None = None
    classes: Sequence[str] = ()
    actions: Sequence[str] = ()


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
        among_actions = set(map(canonical, seen)) <= set(map(canonical, naming.actions))
        if len(seen) > 2 and naming.task != "multiclass" and not among_actions:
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
    # Beside 0 and 1, -1 marks a row with no label, however many there are.
    unmarked = [name for name in seen if canonical(name) != "-1"]
    return list(_sides(seen) or _sides(unmarked) or seen[:2])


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
    return Classes(tuple(order), positive, positive)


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
