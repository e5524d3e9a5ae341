"""Rules "if the row is in this group, use that candidate": the first that holds decides."""

import msgspec
import numpy as np

from fairpost.policies.frame import Frame
from fairpost.policies.multigroup import Multigroup
from fairpost.policies.rules import Choice, ensure
from fairpost.policies.when import When, in_words, place_rows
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

    def choose(self, batch: Batch, policy: Frame) -> Choice:
        cell, group_of = place_rows(self.groups(), batch)
        first = np.where(group_of < 0, len(self.rules), group_of).min(axis=0)
        place = {name: place for place, name in enumerate(self.candidates)}
        used = np.array([place[rule.use] for rule in self.rules])[first].take(cell)
        fixed = self.predictions(batch, policy).take(used * len(batch) + np.arange(len(batch)))
        return Choice(fixed=fixed, rule=first.take(cell), unseen=self.unseen(batch))

    def rule_names(self, policy: Frame) -> list[str]:
        *front, last = self.rules
        names = [f"if {in_words(rule.when)}, use {rule.use}" for rule in front]
        return [*names, f"{'otherwise' if front else 'always'} use {last.use}"]

    def describe(self, policy: Frame) -> list[str]:
        return [f"{number}. {name}" for number, name in enumerate(self.rule_names(policy), 1)]


KIND = DecisionList
