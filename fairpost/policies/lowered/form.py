"""What a kind of rules hands over: its decision or its chances, and its reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TypeAlias

from fairpost.frozen import frozen
from fairpost.policies.lowered.nodes import Node


@frozen
class Words:
    """The one of several texts that a whole number or a test picks."""

    place: Node
    texts: Sequence[str]


@frozen
class About:
    """A number to a few digits."""

    value: Node
    digits: int = 5


# A node is written as its number, in full. A reason inside another is a part that some rows lack.
Phrase: TypeAlias = "str | Node | About | Words | Reason"


@frozen
class Reason:
    """Open it with fixed words, so that no spreadsheet takes a user's value for a formula."""

    phrases: Sequence[Phrase]
    when: Node | None = None  # the rows that it is given for; None for all


@frozen
class Lowered:
    """Either `fixed` or `chances`. The lottery, and the reason that it gives, are added to it."""

    fixed: Node | None = None  # a class's code, or a number where the policy has no classes
    chances: Sequence[Node] = ()  # one for each class, or one for the positive one of two
    outputs: Sequence[Node] = ()  # a probability for each class, to give in place of `fixed`
    values: Sequence[Node] = ()  # the numbers that `chances` chooses among
    fingerprint: Node | None = None  # what draws the lot, if not the key
    rule: Node | None = None  # a place in `rule_names`; None where there is one rule
    unseen: Node | None = None  # decided by the fallback, for a value that the fit never saw
    inputs: Sequence[Node] = ()  # any that must be valid although nothing above depends on them
    reasons: Sequence[Reason] = ()
    moves: Mapping[str, Node] = field(default_factory=dict)  # what each column adds to `moved`
    moved: str = "the score"
