"""What a decision list and a mixture of experts share: candidates, and the groups they serve."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import msgspec

from fairpost.policies import inputs
from fairpost.policies.candidates import Candidate, check_candidates
from fairpost.policies.frame import Frame
from fairpost.policies.lowered.form import Reason
from fairpost.policies.lowered.functions import (
    some,
)
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.rare import Rare
from fairpost.policies.rules import Rules, ensure
from fairpost.policies.when import MAX_FAMILIES, When, canonical_group, columns_of, family_of
from fairpost.tables.scores import Scores


class Multigroup(Rules, frozen=True, kw_only=True, omit_defaults=True):
    falls_through: ClassVar[bool] = True

    candidates: dict[str, Candidate]
    seen: dict[str, tuple[str, ...]]  # each grouping column's values, to know rows with others
    rare: dict[str, Rare] = msgspec.field(default_factory=dict)  # the values too rare to list

    def groups(self) -> list[When]:
        raise NotImplementedError

    def models(self, policy: Frame) -> Sequence[Scores]:
        return [candidate.scores(policy) for candidate in self.candidates.values()]

    def columns(self) -> Sequence[str]:
        own = [c.column for c in self.candidates.values() if c.column is not None]
        return [*own, *(column for when in self.groups() for column in columns_of(when))]

    def categorical(self, policy: Frame) -> Sequence[str]:
        return list(self.seen)

    def check_using(self, names: Iterable[str], policy: Frame) -> None:
        """`names` are the candidates that the rules call on."""
        groups = self.groups()
        check_candidates(self.candidates, policy)
        ensure(set(names) <= set(self.candidates), "a rule uses a candidate that is not listed")
        ensure({} in groups, "one rule must hold for every row")
        ensure(len(set(map(canonical_group, groups))) == len(groups), "a group is listed twice")
        ensure(len(set(map(family_of, groups))) <= MAX_FAMILIES, "it has too many intersections")
        named = {column for when in groups if isinstance(when, dict) for column in when}
        ensure(named <= set(policy.using) <= set(self.seen), "its columns must be those in using")
        self.columns()  # parses the conditions

    def unseen(self) -> Node:
        return some(
            inputs.unseen([column], [(value,) for value in values], self.rare.get(column))
            for column, values in self.seen.items()
        )

    def candidate_reasons(self, policy: Frame, used: Node, names: Sequence[str]) -> list[Reason]:
        """The reason of the candidate at the place `used` among the names."""
        return [
            Reason(self.candidates[name].reason(policy).phrases, used.equals(place))
            for place, name in enumerate(names)
        ]
