"""Why there is no policy, and what would give one."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fairpost.methods.constrain.costs import nudge
from fairpost.methods.constrain.family import Fit
from fairpost.methods.constrain.goal import Goal, direction, fixed_limit
from fairpost.methods.constrain.new_rows import thinnest, value_at
from fairpost.methods.constrain.solver.conflicts import keeping, least_slack, smallest_conflict
from fairpost.methods.constrain.solver.problem import NODES, Problem
from fairpost.methods.constrain.survey import Survey
from fairpost.metrics.language import Requirement
from fairpost.reports.cells import number
from fairpost.reports.model import Cell, Section, Table

_MOST_LISTED = 8


def no_solution(goal: Goal, survey: Survey, fit: Fit) -> tuple[list[str], list[Section]]:
    def feasible(problem: Problem) -> bool:
        return fit.solve(problem, NODES // 10).feasible

    problem = fit.problem.any_policy()
    conflict = smallest_conflict(problem, feasible)
    texts = [goal.requirements[index].text for index in conflict]
    kind = "policy" if fit.lottery or not fit.mixed.feasible else "policy without a lottery"
    proven = fit.chosen.exact and fit.family.exact and not survey.blind.any()
    sure = f" with confidence {problem.confidence:g}" if problem.confidence else ""
    what = f"{'; '.join(texts)}{' together' if texts[1:] else ''}{sure}"
    findings = [
        f"No {kind} exists that meets {what}."
        if proven
        else f"No {kind} was found that meets {what}. The search is bounded, so one may exist."
    ]
    if fit.mixed.feasible:
        reached = number(value_at(goal.objective, survey, fit.mixed.share) or 0)
        findings.append(f"A lottery would reach {goal.objective.text} {reached}: pass --key COL.")
    groups = [
        pair for index in conflict for pair in thinnest(problem.requirements[index], survey.strata)
    ]
    if problem.confidence and (named := [pair for pair in groups if pair[0]]):
        name, rows = min(named, key=lambda pair: pair[1])
        findings.append(
            f"The widest margin is for {name}, judged on {rows:,} rows. "
            "--min-group-size leaves small groups out of comparisons."
        )
    rows_shown: list[list[Cell]] = []
    for place, index in enumerate(conflict[:_MOST_LISTED]):
        requirement = goal.requirements[index]
        slack, alone = least_slack(problem, index, feasible, nudge(requirement)), True
        if slack is None and len(conflict) < len(problem.requirements):
            slack, alone = (
                least_slack(keeping(problem, conflict), place, feasible, nudge(requirement)),
                False,
            )
        nearest = "none" if slack is None else _nearest(requirement, slack)
        rows_shown.append(
            [requirement.text, nearest + ("" if alone else " (another conflict remains)")]
        )
    title = "The smallest conflict, and the nearest limit for each if the others stay"
    return findings, [Table("conflict", title, ["requirement", "nearest"], rows_shown)]


def _nearest(requirement: Requirement, slack: float) -> str:
    """A little past the very edge, which whole rows can seldom reach."""
    slack += nudge(requirement) / 20
    left, right, limit = requirement.left.text, requirement.right.text, fixed_limit(requirement)
    digits = 2 - math.floor(math.log10(nudge(requirement)))
    if requirement.sign == "==":
        return f"abs({left} - ({right})) <= {round(slack, digits)!r}"
    way = direction(requirement)
    if limit is None:
        return (
            f"{left} {requirement.sign} {right} {'+' if way > 0 else '-'} {round(slack, digits)!r}"
        )
    return f"{left} {requirement.sign} {round(limit + way * slack, digits)!r}"


def only_in_expectation(goal: Goal, survey: Survey, fit: Fit, broken: Sequence[int]) -> list[str]:
    """The lottery's chances meet the requirements, and no whole decisions near them do."""
    reached = number(value_at(goal.objective, survey, fit.chosen.share) or 0)
    texts = "; ".join(goal.requirements[index].text for index in broken)
    findings = [
        f"No policy was written. {texts} can be met in expectation, at {goal.objective.text} "
        f"{reached}, but no actual decisions near that optimum were found that meet it."
    ]
    coarse: dict[str, int] = {}
    for index in broken:
        width = abs(fixed_limit(goal.requirements[index]) or 0)
        groups = thinnest(fit.problem.requirements[index], survey.strata)
        coarse |= {
            name: rows
            for name, rows in groups
            if name and 0 < rows * min(width, abs(1 - width)) < 1
        }
    if not coarse:
        return [*findings, "Loosen the limit a little, or try another --seed."]
    fewest = sorted(coarse.items(), key=lambda pair: pair[1])
    listed = "; ".join(f"{name} ({rows:,})" for name, rows in fewest[:_MOST_LISTED])
    more = f"; and {len(fewest) - _MOST_LISTED:,} more" if fewest[_MOST_LISTED:] else ""
    return [
        *findings,
        f"These groups have so few rows under a rate that one decision moves it by more than the "
        f"limit allows: {listed}{more}. Leave small groups out with --min-group-size, or loosen "
        "the limit.",
    ]
