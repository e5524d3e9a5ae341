"""A frozen class compares, hashes, prints and pickles as a frozen dataclass does."""

import pickle
from dataclasses import field, replace

from fairpost.frozen import frozen


@frozen
class Point:
    x: int
    note: str = field(default="", compare=False)


@frozen
class Marked(Point):
    pass


@frozen(eq=False, kw_only=True)
class Handle:
    x: int


def test_equal_fields_of_one_class_are_equal():
    assert len({Point(1), Point(1, "again"), Point(2), Marked(1)}) == 3
    assert Point(1) != 1
    assert replace(Point(1), x=2) == Point(2) == pickle.loads(pickle.dumps(Point(2)))
    assert repr(Marked(1)) == "Marked(x=1, note='')"


def test_without_eq_only_the_same_object_is_equal():
    one = Handle(x=1)
    assert len({one, one, Handle(x=1)}) == 2
