"""The entries of a tally that a subset's condition selects."""

import numpy as np

from fairpost.errors import FairpostError, listing, quote
from fairpost.metrics.conditions import OfDecision, OneOf, Test
from fairpost.metrics.flag_tests import own_axis
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.names import MISSING, NUMBER, canonical
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes


def axis_of(test: Test, tallied: LabelledTally, decision: str) -> str:
    """The tally's axis that a test reads, where the decisions on the axis `decision` are judged."""
    if isinstance(test, OneOf) and own_axis(test) in tallied.tally.axes:
        return own_axis(test)
    if not isinstance(test, OfDecision):
        return test.axis
    return decision if tallied.classes else test.axis_for(decision)


def categories_of(test: Test, tallied: LabelledTally, decision: str) -> Categories:
    """[entries]: what the test's `outcomes` reads."""
    axis = axis_of(test, tallied, decision)
    if not isinstance(test, OfDecision):
        return tallied.tally.axes[axis]
    if axis not in tallied.tally.axes:
        raise FairpostError("this fit cannot test the decision. Test it with `fairpost check`.")
    if tallied.classes is None:
        return tallied.tally.axes[axis]
    by_class = _by_class(test, tallied, tallied.classes.decisions)
    return Categories(by_class.codes[tallied.tally.codes(axis)], by_class.levels)


def categories_if(test: OfDecision, tallied: LabelledTally, decision: int) -> Categories:
    """[entries]: the same, if all rows had this decision. An amount might go either way."""
    classes = tallied.classes
    code = _by_class(test, tallied, classes.decisions).codes[decision] if classes else 2
    return Categories.numbered(np.full(len(tallied.tally), code), 3)


def _by_class(test: OfDecision, tallied: LabelledTally, classes: Classes) -> Categories:
    """[classes + 1]: the test's categories for each class, and then for no decision."""
    if not isinstance(test.test, OneOf):
        if not all(NUMBER.fullmatch(canonical(name)) for name in classes.names):
            raise FairpostError(
                f"the decisions {listing(classes.names)} have no order. Test one with ==, as in "
                f"decision == {quote(classes.names[0])}."
            )
        return test.of_numbers(np.array([*map(canonical, classes.names), "nan"], float))
    codes = np.zeros(len(classes) + 1, np.int8)
    codes[-1] = 2
    for value in map(canonical, test.test.values):
        empty = value in ("", MISSING)
        codes[-1 if empty else classes.index(tallied.meanings.get(value, value))] = 1
    return Categories.numbered(codes, 3)
