"""What a tally keeps of amounts, and `sum`, `average` and `std` from that.

Each amount has an axis that says whether a row has it, its sum, and its extremes. `std` also sums
its distance from a typical value and the square of that, which keeps the digits of a small spread
around a large mean. For the intervals, the sums that one expression reads are multiplied in pairs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, listing, quote
from fairpost.frozen import frozen
from fairpost.metrics.amounts import Amount
from fairpost.metrics.tally import Tally
from fairpost.names import NUMBER, canonical
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes
from fairpost.tables.scan import attempt
from fairpost.tables.source import Source

PLAIN, SHIFTED, SQUARED, NEGATED = "", " shifted", " squared", " negated"
ONE = ""  # as a factor of a product
_LARGEST = 1e60  # whose fourth power, weighted, is still a float

Summed = tuple[Amount, str]  # with PLAIN, SHIFTED or SQUARED


def summed_by(metric: str, amount: Amount) -> list[Summed]:
    return [(amount, form) for form in ((SHIFTED, SQUARED) if metric == "std" else (PLAIN,))]


def product_name(first: str, second: str) -> str:
    """Of the sum over the rows of weight² times these two."""
    return " times ".join(["product", *sorted([first, second])])


def mean_product(tally: Tally, first: str, second: str) -> Floats:
    """[entries]: the mean of the product of two summands, in which rows count by weight²."""
    name = product_name(first, second)
    if name not in tally.sums:  # with no weights, these are plain sums
        name = first + second if ONE in (first, second) else first.removesuffix(SHIFTED) + SQUARED
    total = tally.sums.get(product_name(ONE, ONE), tally.mass)
    return tally.sums[name] / np.where(total > 0, total, 1)


def class_numbers(classes: Classes, amount: Amount) -> Floats:
    """[classes + 1]: what `decision` is worth in an amount, and then NaN for no decision."""
    names = [canonical(name) for name in classes.names]
    if all(map(NUMBER.fullmatch, names)):
        return np.array([*names, "nan"], float)
    if None not in (codes := [classes.find("0"), classes.find("1")]):
        return np.array([codes.index(0), codes.index(1), np.nan])
    raise FairpostError(
        f"in {quote(amount.text)}: the decisions {listing(classes.names)} are no numbers. Use a "
        f"subset, as in sum(amount)[decision == {quote(classes.names[0])}]."
    )


@frozen
class AmountCounts:
    """What a batch's amounts add to a tally, as arrays [rows] for `Tally.of`."""

    axes: dict[str, Categories] = field(default_factory=dict)
    sums: dict[str, Floats] = field(default_factory=dict)
    products: dict[str, Floats] = field(default_factory=dict)
    peaks: dict[str, Floats] = field(default_factory=dict)


@frozen
class AmountPlan:
    together: Sequence[Sequence[Summed]] = ()  # what each expression reads
    typical: Mapping[Amount, float] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, together: Sequence[Sequence[Summed]]) -> AmountPlan:
        spread = {amount for each in together for amount, form in each if form == SHIFTED}
        return cls([each for each in together if each], {a: _typical(source, a) for a in spread})

    @property
    def amounts(self) -> list[Amount]:
        return list(dict.fromkeys(amount for each in self.together for amount, _ in each))

    def count(
        self,
        batch: Batch,
        decisions: Mapping[str, Any],
        classes: Classes | None,
        weights: Floats | None,
    ) -> AmountCounts:
        """`decisions` holds, by axis, the codes of these classes or a regression's predictions."""
        counts, forms = AmountCounts(), {pair for each in self.together for pair in each}
        for amount in self.amounts:
            for name, values in _by_axis(amount, batch, decisions, classes):
                present = ~np.isnan(values)
                counts.axes[name] = Categories.numbered(present, 2)
                whole = bool(present.all())
                values = values if whole else np.where(present, values, 0)
                _refuse_huge(amount, batch, values)
                counts.peaks[name], counts.peaks[name + NEGATED] = values, -values
                counts.sums[name] = values
                if (amount, SHIFTED) in forms:
                    shifted = values - self.typical[amount]
                    if not whole:
                        shifted *= present
                    counts.sums.update({name + SHIFTED: shifted, name + SQUARED: shifted * shifted})
        for first, second in self._pairs(list(decisions), counts.sums):
            if weights is None and first == second and first.endswith(SHIFTED):
                continue  # `mean_product` reads the sum of the squares
            product = counts.sums[first] * counts.sums[second]
            if weights is not None:
                product *= weights
                for name in (first, second):
                    counts.products[product_name(ONE, name)] = counts.sums[name] * weights
                counts.products[product_name(ONE, ONE)] = weights
            counts.products[product_name(first, second)] = product
        return counts

    def _pairs(self, axes: Sequence[str], sums: Mapping[str, Floats]) -> list[tuple[str, str]]:
        pairs: set[tuple[str, str]] = set()
        for each in self.together:
            for axis in axes or [""]:
                names = {amount.axis(axis) + form for amount, form in each}
                pairs.update(combinations_with_replacement(sorted(names & sums.keys()), 2))
        return sorted(pairs)


def _by_axis(
    amount: Amount, batch: Batch, decisions: Mapping[str, Any], classes: Classes | None
) -> Iterator[tuple[str, Floats]]:
    if not amount.reads_decision:
        yield amount.axis(""), amount.values(batch)
        return
    numbers = class_numbers(classes.decisions, amount) if classes else None
    for axis, decided in decisions.items():
        yield (
            amount.axis(axis),
            amount.values(batch, decided if numbers is None else numbers[decided]),
        )


def _refuse_huge(amount: Amount, batch: Batch, values: Floats) -> None:
    if amount.columns and max(values.max(initial=0), -values.min(initial=0)) > _LARGEST:
        problem = f"takes {amount.text} past the limit of {_LARGEST:g}"
        batch.reject(amount.columns[0], np.abs(values) > _LARGEST, problem)


def _typical(source: Source, amount: Amount) -> float:
    """The median of the first rows. Only rounding depends on it."""
    if amount.reads_decision:
        return 0.0
    values = attempt(amount.values, source.head(*map(source.column, amount.columns)))[1]
    values = values[~np.isnan(values)][:1001]
    return float(np.sort(values)[len(values) // 2]) if len(values) else 0.0
