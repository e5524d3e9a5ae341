"""From the counted rows to rules, by either method."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.errors import FairpostError
from fairpost.methods.prepend.counting import Counted
from fairpost.methods.prepend.solver import decision_list, experts, tolerance, validation
from fairpost.methods.prepend.solver.contest import Contest
from fairpost.methods.prepend.solver.spread import Spread
from fairpost.methods.prepend.solver.validation import CONSTANTS, HeldOut, hold_out
from fairpost.methods.prepend.task import Task
from fairpost.policies.candidates import Candidate
from fairpost.policies.kinds.decision_list import DecisionList, Rule
from fairpost.policies.kinds.experts import MAX_EXPERTS, Experts, Voter
from fairpost.policies.multigroup import Multigroup


@dataclass(frozen=True)
class Fit:
    rules: Multigroup  # as yet without the values seen
    predictor: decision_list.Ranking | experts.Mixture
    held_out: HeldOut | None  # of this predictor alone
    settings: dict[str, Any]


def fit_list(counted: Counted, task: Task, epsilon: str | float) -> Fit:
    contest = counted.contest
    if epsilon == "auto":
        held = hold_out(contest, counted.fold, partial(_adaptive, CONSTANTS))
        chosen = validation.choose(held.loss, contest.sample.weight) if held else 0
        held = held and replace(held, loss=held.loss[[chosen]])
        (found,) = _adaptive([CONSTANTS[chosen]], contest)
        settings: dict[str, Any] = {"epsilon": epsilon, "constant": CONSTANTS[chosen]}
    else:
        fit = partial(_fixed, epsilon, counted.largest_loss)
        held, (found,) = hold_out(contest, counted.fold, fit), fit(contest)
        settings = {"epsilon": epsilon if epsilon == "theory" else float(epsilon)}
    names = task.names
    pairs = zip(found.groups, found.candidates, strict=True)
    rules = tuple(Rule(counted.when(group), names[candidate]) for group, candidate in pairs)
    used = _candidates(task, found.candidates)
    return Fit(DecisionList(rules=rules, candidates=used, seen={}), found, held, settings)


def _adaptive(constants: Iterable[float], contest: Contest) -> list[decision_list.Ranking]:
    spread = Spread.of(contest, contest.sample.loss[contest.start])
    return [decision_list.prepend(contest, tolerance.Adaptive(c, spread)) for c in constants]


def _fixed(epsilon: str | float, largest: float, contest: Contest) -> list[decision_list.Ranking]:
    if epsilon == "theory":
        return [decision_list.prepend(contest, tolerance.theoretical(contest, largest))]
    same = np.full(contest.groups.count, float(epsilon))
    return [decision_list.prepend(contest, tolerance.Fixed(same))]


def fit_experts(counted: Counted, task: Task) -> Fit:
    contest, names = counted.contest, task.names
    if contest.mean_loss.size > MAX_EXPERTS:
        raise FairpostError(
            f"the groups and candidates make {contest.mean_loss.size:,} experts; the limit is "
            f"{MAX_EXPERTS:,}. Lower --depth, or pass --method list."
        )
    held = hold_out(contest, counted.fold, lambda rest: [experts.hedge(rest)])
    mixture = experts.hedge(contest)
    voting = mixture.votes.sum(axis=0) > 0
    voters = tuple(
        Voter(
            counted.when(group),
            {
                names[h]: tuple(mixture.votes[:, group, h].tolist())
                for h in np.flatnonzero(voting[group])
            },
        )
        for group in np.flatnonzero(voting.any(axis=1)).tolist()
    )
    used = _candidates(task, np.flatnonzero(voting.any(axis=0)))
    return Fit(Experts(voters=voters, candidates=used, seen={}), mixture, held, {})


def _candidates(task: Task, used: Iterable[int]) -> dict[str, Candidate]:
    names = task.names
    return {names[h]: task.candidates[h] for h in sorted(set(used))}
