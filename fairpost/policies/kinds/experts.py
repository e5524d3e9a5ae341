"""Groups vote for candidates, and the lottery picks a candidate by the votes of a row's groups."""

import msgspec
import numpy as np

from fairpost.policies.frame import Frame
from fairpost.policies.lowered.form import About, Lowered, Reason, Words
from fairpost.policies.lowered.functions import (
    Kernel,
    items,
    largest,
    maximum,
    shares,
    total,
)
from fairpost.policies.multigroup import Multigroup
from fairpost.policies.rules import Chance, ensure
from fairpost.policies.when import When, groups_of_row, in_words, place_rows
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch

STAGES = 8
MAX_EXPERTS = 500_000  # groups times candidates
_CELLS_AT_ONCE = 2048


class Voter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    when: When
    votes: dict[str, tuple[Chance, ...]]  # by candidate: [stages]


class Experts(Multigroup, frozen=True, tag="experts"):
    voters: tuple[Voter, ...]

    def groups(self) -> list[When]:
        return [voter.when for voter in self.voters]

    def check(self, policy: Frame) -> None:
        self.check_using((name for voter in self.voters for name in voter.votes), policy)
        ensure(policy.key, "experts need a key")
        ensure(len(self.voters) * len(self.candidates) <= MAX_EXPERTS, "it has too many experts")
        stages = {len(votes) for voter in self.voters for votes in voter.votes.values()}
        ensure(stages == {STAGES}, f"each expert needs {STAGES} votes")
        everyone = self._votes()[:, self.groups().index({})]
        ensure(everyone.any(axis=1).all(), "the group of all rows must vote at every stage")

    def _votes(self) -> Floats:
        place = {name: place for place, name in enumerate(self.candidates)}
        votes = np.zeros((STAGES, len(self.voters) + 1, len(place)))
        for group, voter in enumerate(self.voters):
            for name, by_stage in voter.votes.items():
                votes[:, group, place[name]] = by_stage
        return votes

    def lower(self, policy: Frame) -> Lowered:
        votes, names = self._votes(), list(self.candidates)

        def of_batch(batch: Batch) -> Floats:
            cell, group_of = place_rows(self.groups(), batch)
            return mixed_chances(votes, group_of).T.take(cell, axis=1)

        mix = Kernel(lambda group_of: mixed_chances(votes, group_of).T, "sleeping experts")
        voted = items(mix(groups_of_row(self.groups())).read_by(of_batch), len(names))
        predicted = [candidate.lower(policy) for candidate in self.candidates.values()]
        leader = largest(voted)
        words = [f"its groups vote most for {name}, with the share " for name in names]
        reasons = [
            Reason([Words(leader, words), About(maximum(*voted))]),
            *self.candidate_reasons(policy, leader, names),
        ]
        if policy.classes is None:
            return Lowered(chances=voted, values=predicted, unseen=self.unseen(), reasons=reasons)
        chances = [
            total(share * own.equals(code) for share, own in zip(voted, predicted, strict=True))
            for code in range(len(policy.classes))
        ]
        # Dividing makes the chance exactly 1 where the candidates agree.
        return Lowered(chances=shares(chances), unseen=self.unseen(), reasons=reasons)

    def rule_names(self, policy: Frame) -> list[str]:
        return ["the votes of the row's groups"]

    def describe(self, policy: Frame) -> list[str]:
        votes, names = self._votes()[:, :-1], list(self.candidates)
        shares = (votes / votes.sum(axis=(1, 2), keepdims=True)).mean(axis=0)
        lines = [
            f"At each of {STAGES} stages, a row's groups vote for candidates; the lottery "
            "picks one by its mean share. The groups, with their mean shares of all votes:"
        ]
        for group in np.argsort(-shares.sum(axis=1), kind="stable"):
            ranked = np.argsort(-shares[group], kind="stable")[: np.count_nonzero(shares[group])]
            listed = ", ".join(f"{names[h]} {shares[group, h]:.2%}" for h in ranked[:3])
            more = f" and {len(ranked) - 3} more" if len(ranked) > 3 else ""
            lines.append(f"{in_words(self.voters[group].when)}: {listed}{more}")
        return lines


def mixed_chances(votes: Floats, group_of: Ints) -> Floats:
    """Each candidate's share of a cell's votes, averaged over the stages: [cells, candidates].

    votes is [stages, groups + 1, candidates], and group_of [families, cells]. Its -1 finds zeros.
    """
    chances = np.zeros((group_of.shape[1], votes.shape[2]))
    for start in range(0, len(chances), _CELLS_AT_ONCE):
        block = slice(start, start + _CELLS_AT_ONCE)
        for stage in votes:
            total = sum(stage.take(group, axis=0) for group in group_of[:, block])
            chances[block] += total / np.sum(total, axis=1, keepdims=True)
    return chances / len(votes)


KIND = Experts
