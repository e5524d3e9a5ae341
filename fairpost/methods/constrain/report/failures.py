"""Why there is no policy, and what would give one."""

import math
from collections.abc import Iterable

import numpy as np

from fairpost.methods.constrain.fit.goal import direction, fixed_limit, limit_step
from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.report import new_rows
from fairpost.methods.constrain.report.unlabelled import why_not
from fairpost.methods.constrain.solver import conflicts
from fairpost.metrics.language import Requirement
from fairpost.reports.cells import first_few, number
from fairpost.reports.model import Account, Cell, Table
from fairpost.tables.features import MIN_ROWS

_MOST_LISTED = 8
_MUCH = 0.01  # of the objective


def explain(fit: ConstrainFit) -> Account:
    if fit.bent:
        words = (
            "No policy was written. The requirements can be met only by bending everyone's "
            f"decisions to those of under {MIN_ROWS} rows."
        )
        return Account([words])
    return Account(_only_in_expectation(fit)) if fit.broken else _no_solution(fit)


def _no_solution(fit: ConstrainFit) -> Account:
    goal, optimum, confidence = fit.goal, fit.optimum, fit.aim
    conflict = conflicts.smallest_conflict(optimum)
    texts = [goal.requirements[index].text for index in conflict]
    kind = "policy" if optimum.lottery or not optimum.mixed.feasible else "policy without a lottery"
    proven = optimum.chosen.exact and optimum.family.exact and not fit.unguarded
    sure = f" with confidence {confidence:g}" if optimum.chosen.unpadded else ""
    what = f"{'; '.join(texts)}{' together' if texts[1:] else ''}{sure}"
    findings = [
        f"No {kind} exists that meets {what}."
        if proven
        else f"No {kind} was found that meets {what}. The search is bounded, so one may exist."
    ]
    if fit.bounded:
        findings.append("A larger --max-shift, or none, leaves more room.")
    elif optimum.mixed.feasible:
        reached = number(fit.objective(optimum.mixed.share) or 0)
        findings.append(f"A lottery would reach {goal.objective.text} {reached}: pass --key COL.")
    risk = fit.risk if optimum.chosen.unpadded else None
    if risk and (own := np.any([risk.owned_by(index) for index in conflict], axis=0)).any():
        weakest = risk.weakest(own)
        small = " --min-group-size leaves small groups out of comparisons." if weakest.group else ""
        findings.append(
            f"The widest margin is for {new_rows.words(weakest)}.{small} Without --confidence, "
            "the fit comes as near to it as the rows allow."
        )
    table: list[list[Cell]] = []
    for index in conflict[:_MOST_LISTED]:
        requirement = goal.requirements[index]
        slack, another = conflicts.nearest_limit(optimum, conflict, index, limit_step(requirement))
        nearest = "none" if slack is None else _nearest(requirement, slack)
        table.append(
            [requirement.text, nearest + (" (another conflict remains)" if another else "")]
        )
    title = "The smallest conflict, and the nearest limit for each if the others stay"
    findings += why_not(fit)
    return Account(findings, [Table("conflict", title, ["requirement", "nearest"], table)])


def _nearest(requirement: Requirement, slack: float) -> str:
    """The requirement a little past the very edge, which whole rows can seldom reach."""
    slack += limit_step(requirement) / 20
    left, right, limit = requirement.left.text, requirement.right.text, fixed_limit(requirement)
    digits = 2 - math.floor(math.log10(limit_step(requirement)))
    if requirement.sign == "==":
        return f"abs({left} - ({right})) <= {round(slack, digits)!r}"
    way = direction(requirement)
    if limit is None:
        return (
            f"{left} {requirement.sign} {right} {'+' if way > 0 else '-'} {round(slack, digits)!r}"
        )
    return f"{left} {requirement.sign} {round(limit + way * slack, digits)!r}"


def _only_in_expectation(fit: ConstrainFit) -> list[str]:
    """The lottery's chances meet the requirements, and no whole decisions near them do."""
    goal, reached = fit.goal, number(fit.objective(fit.share) or 0)
    texts = "; ".join(goal.requirements[index].text for index in fit.broken)
    findings = [
        f"No policy was written. {texts} can be met in expectation, at {goal.objective.text} "
        f"{reached}, but no actual decisions near that optimum were found that meet it."
    ]
    return [
        *findings,
        _coarse_groups(fit, fit.broken) or "Loosen the limit a little, or try another --seed.",
    ]


def lottery_given_up(fit: ConstrainFit) -> list[str]:
    """What it cost that the draws could not match the lottery's chances, if that is much."""
    optimum, goal = fit.optimum, fit.goal
    hoped, reached = (fit.objective(share) or 0 for share in (optimum.chosen.share, fit.share))
    lost = (hoped - reached) * (1 if goal.maximize else -1)
    if not fit.policy or fit.policy.key or lost <= _MUCH * max(1, abs(hoped)):
        return []
    words = (
        f"The policy holds no lottery. One would reach {goal.objective.text} {number(hoped)} in "
        "expectation, but no actual draws were found that meet the requirements and do better."
    )
    return [f"{words} {_coarse_groups(fit, range(len(goal.requirements)))}".strip()]


def _coarse_groups(fit: ConstrainFit, indices: Iterable[int]) -> str:
    goal, coarse = fit.goal, dict[str, int]()
    for index in indices:
        width = abs(fixed_limit(goal.requirements[index]) or 0)
        room = min(width, abs(1 - width))
        coarse |= {name: rows for name, rows in fit.thinnest(index) if name and 0 < rows * room < 1}
    if not coarse:
        return ""
    fewest = sorted(coarse.items(), key=lambda pair: pair[1])
    listed = first_few([f"{name} ({rows:,})" for name, rows in fewest], _MOST_LISTED)
    return (
        f"These groups have so few rows under a rate that one decision moves it by more than the "
        f"limit allows: {listed}. Leave small groups out with --min-group-size, or loosen "
        "the limit."
    )
