"""Rules "if the row is in this group, use that candidate": the first that holds decides."""

import msgspec
import numpy as np

from fairpost.policies.frame import Frame
from fairpost.policies.lowered.form import Lowered, Reason, Words
from fairpost.policies.lowered.functions import (
    lookup,
    minimum,
    select,
)
from fairpost.policies.multigroup import Multigroup
from fairpost.policies.rules import ensure
from fairpost.policies.when import When, groups_of_row, in_words, place_rows
from fairpost.tables.arrays import Ints
from fairpost.tables.batch import Batch


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    when: When
    use: str


class DecisionList(Multigroup, frozen=True, tag="decision_list"):
    rules: tuple[Rule, ...]  # the last holds for everyone

    def groups(self) -> list[When]:
        return [rule.when for rule in self.rules]

    def check(self, policy: Frame) -> None:
        self.check_using((rule.use for rule in self.rules), policy)
        ensure(self.rules[-1].when == {}, "the rule that holds for every row must come last")

    def lower(self, policy: Frame) -> Lowered:
        rule = minimum(*groups_of_row(self.groups())).read_by(self._first_rules)
        names = list(dict.fromkeys(rule.use for rule in self.rules))
        used = lookup([names.index(rule.use) for rule in self.rules], rule)
        predicted = {name: candidate.lower(policy) for name, candidate in self.candidates.items()}
        uses = [f"the rule for {in_words(rule.when)} uses {rule.use}" for rule in self.rules]
        return Lowered(
            fixed=select(used, [predicted[name] for name in names]),
            rule=rule,
            unseen=self.unseen(),
            inputs=list(predicted.values()),
            reasons=[Reason([Words(rule, uses)]), *self.candidate_reasons(policy, used, names)],
        )

    def _first_rules(self, batch: Batch) -> Ints:
        cell, group_of = place_rows(self.groups(), batch)
        return np.where(group_of < 0, len(self.rules), group_of).min(axis=0).take(cell)

    def rule_names(self, policy: Frame) -> list[str]:
        *front, last = self.rules
        names = [f"if {in_words(rule.when)}, use {rule.use}" for rule in front]
        return [*names, f"{'otherwise' if front else 'always'} use {last.use}"]

    def describe(self, policy: Frame) -> list[str]:
        return [f"{number}. {name}" for number, name in enumerate(self.rule_names(policy), 1)]


KIND = DecisionList
