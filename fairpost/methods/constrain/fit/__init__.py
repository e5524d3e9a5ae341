"""Count the rows, solve, and decide them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fairpost.errors import FairpostError
from fairpost.methods.blind_spots import reads_labels
from fairpost.methods.constrain.fit.flags import split_flags
from fairpost.methods.constrain.fit.goal import Goal
from fairpost.methods.constrain.fit.no_harm import with_floors
from fairpost.methods.constrain.fit.posing import pose
from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.fit.roles import (
    decision_roles,
    has_many_decisions,
    refuse_correction,
)
from fairpost.methods.constrain.fit.sweep import sweep
from fairpost.methods.constrain.fit.unlabelled import guard
from fairpost.methods.constrain.gather.counting import tally_scores
from fairpost.methods.constrain.gather.draws import count_draws
from fairpost.methods.constrain.gather.features import sample_features
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.methods.constrain.gather.scored_rows import sample_rows
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.solver.family import Family, Optimum, Realized
from fairpost.methods.constrain.solver.new_rows import with_drift
from fairpost.methods.constrain.solver.problem import Problem
from fairpost.methods.constrain.solver.program import MAX_STRATA, TOO_LARGE
from fairpost.methods.constrain.solver.realize import realize
from fairpost.methods.constrain.solver.thresholds import ThresholdFamily, pin_rare_cells
from fairpost.metrics.contents import group_columns_in
from fairpost.metrics.exclusions import require_amounts
from fairpost.metrics.language import parse_expression
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.options.shared import MAX_EXCLUDED
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import new_policy
from fairpost.pipeline.inputs import allowed_columns, group_columns
from fairpost.pipeline.proxies import find_proxies
from fairpost.pipeline.run import Run
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, learn_features
from fairpost.tables.keys import fingerprints


def fit(run: Run[ConstrainOptions]) -> ConstrainFit:
    source, options = run.source, run.options
    goal, roles = Goal.of(options), decision_roles(run)
    asked = goal.expressions()
    using = allowed_columns(source, roles, options.using, (), flags=True)
    groups = group_columns(source, options, asked, using)
    read = allowed_columns(source, roles, options.feature, groups)
    using, flags = split_flags(source, using)
    if read or flags:
        refuse_correction(roles)
    features = (*learn_features(source, read, allow_empty=True), *flags)
    shown = [goal.objective, *(r.left for r in goal.stated), *map(parse_expression, options.metric)]
    planned = partial(TallyPlan.of, source, roles, minimum=GroupMinimum.of(options))
    plan = planned([*asked, *shown], [*groups, *using])
    # The solver's tally holds only what the goal needs, since each further column splits strata.
    needed = planned(asked, [*using, *(groups if goal.no_harm or options.skip_invalid else ())])
    labelled = reads_labels(asked, needed)
    counted = tally_scores(run, needed, roles, features, using, reads_labels=labelled)
    if len(counted.strata) > MAX_STRATA:
        raise FairpostError(TOO_LARGE)
    goal = with_floors(goal, counted, groups)

    problem, unguarded = pose(goal, counted), None
    problem = replace(problem, confidence=options.aim, may_settle=options.may_settle)
    family = _family(run, goal, counted, features)
    if counted.blind.any():
        problem, unguarded = guard(goal, counted, family, problem)
    # A lottery among cuts would move rows past any bound on their shifts.
    lottery = bool(roles.key) and options.max_shift is None
    optimum, bent, realized, broken = _solve(family, problem, lottery=lottery)
    found = ConstrainFit(
        policy=None,
        tallied=counted.tallied,
        groups=counted.plan.columns,
        shown=shown,
        goal=goal,
        counted=counted,
        optimum=optimum,
        share=optimum.chosen.share,
        sweep=[sweep(goal, optimum, limit) for limit in options.limits()],
        unguarded=unguarded,
        features=features,
        aim=options.aim,
        bent=bent,
        broken=broken,
    )
    if realized is None or broken:
        return found

    aim = "maximize" if goal.maximize else "minimize"
    policy = new_policy(
        run,
        roles,
        realized.rules,
        using=using,
        lottery=realized.rules.lottery,
        settings={aim: goal.objective.text, "confidence": options.confidence},
        requirements=[r.text for r in goal.requirements if r.text not in goal.private],
    )
    found = replace(found, policy=policy, share=realized.share, solution=realized.solution)
    if problem.takes_margins and not (options.may_settle or found.confident):
        limits = enumerate(problem.requirements)
        return replace(found, policy=None, broken=[at for at, limit in limits if limit.on_new_rows])
    proxies = find_proxies(source, features, groups, roles.key)
    # The counts left out rows with a faulty key, even if the policy has no use for one.
    screen = partial(_read_keys, roles.key) if options.skip_invalid and roles.key else None
    outcome = decide_rows(run, policy, plan, before=counted.plain, screen=screen, last=True)
    for expression in asked:
        require_amounts(expression, outcome.tallied, MAX_EXCLUDED)
    return replace(
        found,
        tallied=outcome.tallied,
        groups=groups,
        scores=outcome.scores,
        optimum=optimum.remixed(),
        proxies=proxies,
    )


def _read_keys(key: Sequence[str], batch: Batch) -> None:
    fingerprints(batch, key)


def _solve(
    family: Family, problem: Problem, *, lottery: bool
) -> tuple[Optimum, bool, Realized | None, Sequence[int]]:
    """The optimum, whether a few rows bend it, its rules, and the requirements that they break."""
    drifting = with_drift(family, problem, lottery=lottery)
    optimum, bent = pin_rare_cells(Optimum.of(family, drifting, lottery=lottery))
    realized, broken = (None, ()) if bent or not optimum.chosen.feasible else realize(optimum)
    if (realized is None or broken) and problem.may_settle and problem.takes_margins:
        # A margin that nobody asked for is never the reason that there is no policy.
        return _solve(family, replace(problem, confidence=None), lottery=lottery)
    return optimum, bent, realized, broken


def _family(
    run: Run[ConstrainOptions], goal: Goal, counted: ScoreTally, features: Sequence[Feature]
) -> Family:
    if has_many_decisions(counted.roles):
        return sample_rows(run, counted)
    if features:
        return sample_features(run, counted, features)
    sign = -1 if counted.roles.scores.lower_is_positive else 1
    draws = partial(count_draws, run.source, counted, run.options.seed)
    binned, strata, pooling = counted.binned, counted.strata, counted.pooling
    # Blind spots begin and end at some score, which no smooth curve does.
    compared = group_columns_in(goal.expressions())
    profiles = None if counted.blind.any() else counted.profiles(compared)
    return ThresholdFamily(binned, strata, pooling, sign, counted.folds, draws, profiles)
