"""Count, solve, decide the real rows, and report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fairpost.errors import FairpostError
from fairpost.methods.blind_spots import reads_labels
from fairpost.methods.constrain import costs, failures, findings, unlabelled_report
from fairpost.methods.constrain.corrected import Corrected
from fairpost.methods.constrain.family import Family, Fit, Realized
from fairpost.methods.constrain.goal import Goal
from fairpost.methods.constrain.new_rows import held_out_report, sweep_report
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.pinning import with_pooled_rule
from fairpost.methods.constrain.pooling import Pooling
from fairpost.methods.constrain.solver.program import TooLargeError
from fairpost.methods.constrain.survey import Survey, take_survey
from fairpost.methods.constrain.thresholds import Thresholds
from fairpost.methods.constrain.unlabelled import Guarded
from fairpost.metrics.language import Expression, parse_expression
from fairpost.metrics.plan import TallyPlan, group_columns_in
from fairpost.names import distinct
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import fail_fit, finish_fit, new_policy
from fairpost.pipeline.inputs import allowed_columns, find_roles, require_right_way
from fairpost.pipeline.proxies import proxy_report
from fairpost.pipeline.run import Finished, Run, start
from fairpost.reports.model import Section
from fairpost.tables.features import Feature, learn_features
from fairpost.tables.roles import Roles

MAX_STRATA = 10_000


def constrain(data: Any, options: ConstrainOptions) -> Finished:
    """Fit the best decisions that meet `require`. The keywords are the command's options."""
    goal = Goal.of(options)
    with start(data, options) as run:
        try:
            return _fit(_Study.of(run, options, goal))
        except TooLargeError:
            raise FairpostError(
                "the groups and cells are too many for one program: the limit is about 1,900 for "
                "equalized odds. Use fewer or coarser columns."
            ) from None


@dataclass(frozen=True)
class _Study:
    """Everything that is known before the solving starts."""

    run: Run[ConstrainOptions]
    options: ConstrainOptions
    goal: Goal
    using: Sequence[str]
    groups: Sequence[str]
    features: Sequence[Feature]
    shown: Sequence[Expression]
    plan: TallyPlan  # for the report; the survey counts only what the goal needs
    survey: Survey

    @classmethod
    def of(cls, run: Run[ConstrainOptions], options: ConstrainOptions, goal: Goal) -> _Study:
        source, roles, asked = run.source, _binary_roles(run, options), goal.expressions()
        using = allowed_columns(source, roles, options.using, ())
        groups = source.columns(options.group or distinct([*using, *group_columns_in(asked)]))
        features = learn_features(source, allowed_columns(source, roles, options.feature, groups))
        shown = [
            goal.objective,
            *(r.left for r in goal.stated),
            *map(parse_expression, options.metric),
        ]
        planned = partial(TallyPlan.of, source, roles, min_group_size=options.min_group_size)
        plan = planned([*asked, *shown], [*groups, *using])
        needed = planned(asked, [*using, *(groups if goal.no_harm or options.skip_invalid else ())])
        labels = reads_labels(asked, needed)
        survey = take_survey(
            run, needed, features, options.threshold, using=using, reads_labels=labels
        )
        if len(survey.strata) > MAX_STRATA:
            raise TooLargeError
        goal = goal.with_floors(survey, groups)
        return cls(run, options, goal, using, groups, features, shown, plan, survey)

    def family(self) -> Family:
        if self.features:
            return Corrected(self.run, self.survey, self.using, self.features)
        return Thresholds(self.run.source, self.survey, self.using, self.options.seed)


def _fit(study: _Study) -> Finished:
    goal, survey = study.goal, study.survey
    problem = goal.problem(survey, study.options.confidence)
    family = study.family()
    guarded = Guarded.of(goal, survey, family, problem) if survey.blind.any() else None
    fit = Fit.of(
        family, guarded.problem if guarded else problem, lottery=bool(study.plan.roles.key)
    )
    fit, too_costly = with_pooled_rule(fit)
    sweep = sweep_report(goal, survey, fit, study.options.limits())
    sections: list[Section] = []
    if too_costly:
        why = [too_costly]
    elif fit.chosen.feasible:
        realized, broken = fit.realize()
        if not broken:
            return _decide(study, fit, realized, sweep, guarded)
        why = failures.only_in_expectation(goal, survey, fit, broken)
    else:
        why, sections = failures.no_solution(goal, survey, fit)
        why += unlabelled_report.why_not(survey, guarded)
    why = [*why, *Pooling.of(survey.tallied.tally, study.using).findings()]
    groups = survey.plan.columns
    return fail_fit(
        study.run, survey.tallied, groups=groups, findings=why, sections=sections + sweep
    )


def _decide(
    study: _Study, fit: Fit, realized: Realized, sweep: Sequence[Section], guarded: Guarded | None
) -> Finished:
    run, goal, survey, roles = study.run, study.goal, study.survey, study.plan.roles
    aim = "maximize" if goal.maximize else "minimize"
    policy = new_policy(
        run,
        roles,
        realized.rules,
        using=study.using,
        lottery=realized.rules.lottery,
        settings={aim: goal.objective.text, "confidence": study.options.confidence},
        requirements=[requirement.text for requirement in goal.requirements],
    )
    warnings, held_out = held_out_report(goal, survey, fit, realized.share)
    blind, at_worst, blind_facts = unlabelled_report.cost_report(
        goal, survey, guarded, fit, realized.share
    )
    revealing, proxies = proxy_report(run.source, study.features, study.groups, roles.key)
    outcome = decide_rows(run, policy, study.plan, before=survey.plain, last=True)
    return finish_fit(
        run,
        policy,
        outcome,
        groups=study.groups,
        expressions=study.shown,
        findings=[
            *findings.alike(survey, realized.share),
            *blind,
            *warnings,
            *revealing,
            findings.summary(goal, survey, realized.share),
            *costs.levelling_down(goal, outcome.tallied),
            *Pooling.of(survey.tallied.tally, study.using).findings(),
        ],
        sections=[
            *at_worst,
            held_out,
            *sweep,
            *costs.prices(goal, fit),
            costs.who_pays(outcome.tallied, study.groups, findings.plain_words(survey)),
            *proxies,
            *costs.roc_chart(survey, realized.share, study.using or survey.plan.columns[:1]),
        ],
        facts=[*findings.optima(goal, survey, fit, features=bool(study.features)), *blind_facts],
    )


def _binary_roles(run: Run[ConstrainOptions], options: ConstrainOptions) -> Roles:
    instead = "For more than two classes use `fairpost postshift`; for amounts, `fairpost regress`."
    roles = find_roles(run.source, options, needs_score=False)
    if len(roles.classes or ()) != 2:
        held = f"{len(roles.classes):,} classes" if roles.classes else "amounts"
        raise FairpostError(
            f"constrain decides between two classes, and these rows hold {held}. {instead}"
        )
    if roles.scores is None:
        roles = find_roles(run.source, options)
    if roles.label is None and not (options.maximize or options.minimize):
        raise FairpostError(
            f'{run.source.name} has no column "label", which the objective accuracy needs. Name it '
            "with --label, or give another objective, such as --maximize selection_rate."
        )
    require_right_way(run.source, roles)
    return roles
