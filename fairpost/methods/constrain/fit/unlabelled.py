"""The problem for rows with blind spots: every figure at its worst."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.blind_spots import reads_labels, selects_by_label
from fairpost.methods.constrain.fit.goal import Goal
from fairpost.methods.constrain.fit.posing import excess_of
from fairpost.methods.constrain.gather.score_tally import ScoreTally, rounded
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.family import Family, Optimum
from fairpost.methods.constrain.solver.problem import Limit, Problem, Solution
from fairpost.methods.constrain.solver.strata import Statistic
from fairpost.methods.constrain.solver.sublevel import NotConvexError
from fairpost.methods.constrain.solver.terms import Affine, Largest, ShareTerm
from fairpost.methods.constrain.solver.translate import Translator
from fairpost.methods.constrain.solver.worst_case import Bounds, Versions, WorstCase, with_one_scope
from fairpost.metrics.binding import bind
from fairpost.metrics.conditions import OneOf
from fairpost.metrics.contents import amounts_in, tests_in
from fairpost.metrics.labelled_tally import LABEL
from fairpost.metrics.language import ByGroup, Expression, Requirement, has_strata, walk
from fairpost.names import canonical
from fairpost.tables.arrays import Floats
from fairpost.tables.categories import Categories

_MOST_SHARES = 6  # of the blind rows that are each held near the plain threshold, in a tie
_SLIGHT = 0.01


def guard(
    goal: Goal, counted: ScoreTally, family: Family, problem: Problem
) -> tuple[Problem, Solution]:
    """The problem for any labels that the blind rows have, and the best mixture without them."""
    for expression in goal.expressions():
        if selects_by_label(expression, counted.plan) and not _totals_by_label(expression, counted):
            raise FairpostError(
                f"in {quote(expression.text)}: some rows have no label, so the label cannot "
                "pick out rows, except by == in a count or a sum. Use a metric that reads it, such "
                "as tpr or fpr."
            )
        estimated = bind(expression, counted.chances.even).weighted or has_strata(expression.node)
        if estimated and reads_labels([expression], counted.plan):
            raise FairpostError(
                f"in {quote(expression.text)}: some rows have no label and none like them has, "
                "and --group-probs and within= have no worst case over such labels. Fit on the "
                "labelled rows alone."
            )
    unguarded = Optimum.of(family, problem, lottery=True).mixed
    stated = zip(goal.requirements, problem.requirements, strict=True)
    limits = tuple(_limit(*pair, goal, counted, problem, unguarded.share) for pair in stated)
    guarded = replace(
        problem,
        objective=_objective(goal, counted, problem, unguarded.share),
        requirements=limits,
        tiebreak=terms.add(problem.tiebreak or Affine(), _departure(counted)),
    )
    return guarded, unguarded


def at_worst(
    expression: Expression, high: bool, counted: ScoreTally, share: Floats
) -> float | None:
    """The highest or lowest value that the blind rows' labels could give a policy's figure."""
    try:
        ends = _bounds(expression, counted)
    except NotConvexError:
        return None
    return rounded(terms.value(ends.high if high else ends.low, counted.strata, share))


def _totals_by_label(expression: Expression, counted: ScoreTally) -> bool:
    """Whether the label only says which rows a count or a sum takes in."""
    label = canonical(counted.roles.label or "")
    read = [test.column for test in tests_in([expression]) if not isinstance(test, OneOf)]
    read += [column for amount in amounts_in([expression]) for column in amount.columns]
    read += [c for node in walk(expression.node) if isinstance(node, ByGroup) for c in node.columns]
    if label in map(canonical, read):
        return False
    try:
        _versions(expression, counted)
    except NotConvexError:
        return False
    return True


def _versions(expression: Expression, counted: ScoreTally) -> Versions:
    """The expression as it stands, and then with the blind rows' labels of each class in turn."""
    crossed, blind = counted.chances.even, np.repeat(counted.blind, counted.strata.decisions)
    versions, axes, classes = [crossed], crossed.tally.axes, counted.roles.classes
    for code, name in enumerate(classes.names):
        changed = {LABEL: Categories(np.where(blind, code, axes[LABEL].codes), axes[LABEL].levels)}
        # A subset reads the label's column as it is spelled.
        if (spelled := axes.get(column := canonical(counted.roles.label or ""))) is not None:
            levels = [*spelled.levels, name]
            own = next(at for at, level in enumerate(levels) if classes.find(level) == code)
            changed[column] = Categories(np.where(blind, np.intp(own), spelled.codes), levels)
        versions.append(replace(crossed, tally=replace(crossed.tally, axes={**axes, **changed})))
    return with_one_scope([bind(expression, version).term for version in versions])


def _bounds(expression: Expression, counted: ScoreTally, reference: Floats | None = None) -> Bounds:
    """Its bounds over all the labels that the blind rows could have."""
    blind = np.repeat(counted.blind, counted.strata.decisions)
    worst = WorstCase(Translator(counted.strata, counted.tallied.tally.mass), blind, reference)
    return worst.parts(_versions(expression, counted))[0]


def _limit(
    requirement: Requirement,
    limit: Limit,
    goal: Goal,
    counted: ScoreTally,
    problem: Problem,
    near: Floats,
) -> Limit:
    if not reads_labels([requirement.difference], counted.plan):
        return limit
    for reference in (None, near):
        with suppress(NotConvexError):
            ends = _bounds(requirement.difference, counted, reference)
            excess = excess_of(requirement, ends.low, ends.high)
            if requirement not in goal.stated:
                # A floor of --no-harm compares the policy's worst case with the plain threshold's.
                began = terms.value(excess, counted.strata, counted.plain_share)
                excess = Largest((limit.excess, terms.add(excess, Affine(-max(0, began)))))
            if problem.anchors(excess) <= problem.anchors(limit.excess):
                return replace(limit, excess=excess)
    raise FairpostError(
        f"in {quote(requirement.text)}: some rows have no label, and no linear program expresses "
        "this for every label that they could have. Require its rates one by one, or fit on the "
        "labelled rows alone."
    )


def _objective(goal: Goal, counted: ScoreTally, problem: Problem, near: Floats) -> ShareTerm:
    """The objective's worst case, where that can be solved for."""
    for reference in (None, near):
        with suppress(NotConvexError):
            ends = _bounds(goal.objective, counted, reference)
            worst = ends.scaled(-1.0 if goal.maximize else 1.0).high
            if not problem.anchors(worst, level=None):
                return worst
    return problem.objective


def _departure(counted: ScoreTally) -> ShareTerm:
    """How far the blind rows are decided from the plain threshold, which settles a tie."""
    blind, plain = np.flatnonzero(counted.blind), counted.plain_share
    distances = []
    for own in np.array_split(blind, min(len(blind), _MOST_SHARES)):
        ones, moves = np.ones(len(own)), []
        for decision in np.eye(counted.strata.decisions):
            share = Statistic(own, np.outer(decision, ones), ones)
            moves.append(Affine(-share.value(counted.strata, plain), {share: 1.0}) * _SLIGHT)
        distances.append(Largest(tuple(moves)))
    return terms.add(*distances)
