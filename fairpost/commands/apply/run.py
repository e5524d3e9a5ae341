"""`apply`: a saved policy decides new rows, in one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from fairpost.commands.apply.budgets import budgets_in
from fairpost.commands.apply.drift import feature_changes, score_drift
from fairpost.commands.apply.guards import BrokenBudget, Guard, is_clear_miss
from fairpost.commands.apply.measuring import Applied, CountingNewRows, measured_roles
from fairpost.commands.apply.options import ApplyOptions
from fairpost.commands.apply.report import describe, warnings
from fairpost.commands.gate import Origin, judge_gate, reversed_scores
from fairpost.commands.unused import refuse_idle_bins
from fairpost.errors import FairpostError, Status, warn
from fairpost.metrics.binding import bind
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import Requirement, parse_expression, parse_requirements
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.people import rows_per_person
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.verdicts import Figure, judge
from fairpost.names import canonical
from fairpost.options.kinds import FileName
from fairpost.pipeline.deciding import Outcome, decide_rows
from fairpost.pipeline.delivery import Finished, start
from fairpost.pipeline.inputs import group_columns
from fairpost.pipeline.policy_report import audit_for
from fairpost.pipeline.run import Run
from fairpost.policies.outputs import OF_PROBABILITIES, PolicyScores
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.assembly import Measured, assemble
from fairpost.tables.roles import Roles
from fairpost.tables.source import Source

# Past this many --using columns, their intersection is too fine to be a useful default table.
_DEFAULT_GROUPS = 3
_ORIGIN = Origin(
    scored=True, if_reversed="Check that the score and the label mean what they did in the fit."
)


def apply(
    saved: PolicyDefinition, data: Any, options: ApplyOptions, path: FileName | None = None
) -> Finished:
    """`path` is where the policy was loaded from, if anywhere."""
    refuse_idle(options.require, gate=True)
    demanded = parse_requirements(options.require)
    extra = [parse_expression(text) for text in options.metric]
    _refuse_other_bins(saved, options)
    with start(data, options, policy=saved, policy_path=path, streams=not demanded) as run:
        source = run.source
        policy = _renamed(saved, source, options)
        roles = measured_roles(policy, source, options, [*extra, *(r.difference for r in demanded)])
        stored = parse_requirements(policy.requirements)
        restated = {budget.text: budget for budget in budgets_in(stored, policy.classes)}
        stored = [
            r if _is_computable(r, source, roles) else restated.get(r.text, r) for r in stored
        ]
        known = [r for r in stored if _is_computable(r, source, roles)]
        asked = [*extra, *(r.difference for r in [*known, *demanded])]
        if isinstance(roles.scores, PolicyScores) and roles.label:
            asked += map(parse_expression, OF_PROBABILITIES)
        using = policy.using if len(policy.using) <= _DEFAULT_GROUPS else ()
        groups = group_columns(source, options, asked, using)
        minimum = GroupMinimum(
            (options if "min_group_size" in options.given else policy).min_group_size,
            (options if "min_group_share" in options.given else policy).min_group_share,
        )
        plan = TallyPlan.of(source, roles, asked, groups, minimum)
        refuse_idle_bins(options, [*plan.columns, *policy.columns()])
        # Without its weights, a weighted budget cannot be measured.
        budgets = list(restated.values()) if bool(policy.weight) == bool(roles.weight) else []
        origin = replace(_ORIGIN, reversed_scores=reversed_scores(source, plan) if demanded else {})
        outcome, broken = _decide(run, policy, plan, budgets)
        tallied, intervals = outcome.tallied, Intervals(options.level)
        gates = judge_gate(demanded, tallied, intervals, options, origin)
        recalled = [
            judge(r, tallied, intervals=intervals, max_excluded=options.max_excluded, strict=False)
            for r in known
        ]
        applied = Applied(
            policy=policy,
            outcome=outcome,
            gates=gates,
            recalled=recalled,
            clear_misses=[v for v in recalled if is_clear_miss(v, tallied, intervals)],
            not_computable=[r.text for r in stored if r not in known],
            broken=broken,
            drift=score_drift(policy.profile, outcome.scores, rows_per_person(tallied)),
            changes=list(feature_changes(policy.rules.inputs(), outcome.extra)),
        )
        for warning in warnings(applied):
            warn(warning)
        for expression in extra:
            bind(expression, tallied)  # a slip in it is refused even if no report is made
        audit = audit_for(policy)(tallied, groups, intervals)
        measured = Measured(source.name, audit, extra, [*gates, *recalled])
        status = Status.OK if applied.gates_pass and not broken else Status.FAILED
        return run.finish(
            status, lambda: assemble("apply", describe(applied, measured), measured), saved
        )


def _decide(
    run: Run[ApplyOptions],
    policy: PolicyDefinition,
    plan: TallyPlan,
    budgets: Sequence[Requirement],
) -> tuple[Outcome, Mapping[str, Figure]]:
    """The outcome of the pass, and the figures of the budgets that stopped it, if any did."""
    options = run.options
    most_unseen = 1.0 if options.unseen else options.max_excluded
    guard = Guard(policy, run.source.name, budgets, options.allow_drift, most_unseen)
    empty = frozenset(map(canonical, options.missing or policy.missing))
    try:
        outcome = decide_rows(
            run,
            policy,
            plan,
            counter=CountingNewRows(plan, empty, policy.rules.inputs()),
            unseen=options.unseen,
            screen=guard.screen,
            guard=guard,
            last=True,
        )
    except BrokenBudget as broken:
        return broken.outcome, broken.figures
    return outcome, {}


def _refuse_other_bins(policy: PolicyDefinition, options: ApplyOptions) -> None:
    for column in options.bins.keys() & set(map(canonical, policy.columns())):
        if options.bins[column] != policy.canonical_bins().get(column):
            raise FairpostError(f"the policy reads {column} in its own way. Drop --bins {column}.")


def _renamed(policy: PolicyDefinition, source: Source, options: ApplyOptions) -> PolicyDefinition:
    """The policy, reading its score and key from the columns that the options name."""
    if options.key and policy.key:
        if len(options.key) != len(policy.key):
            raise FairpostError(
                f"--key must name as many columns as the policy's: {len(policy.key)}."
            )
        policy = msgspec.structs.replace(policy, key=source.columns(options.key))
    if options.logits and not policy.reads_logits:
        raise FairpostError(
            "the policy was fitted without --logits. Drop it, or fit again with it."
        )
    if options.score:
        if not (policy.scores and len(policy.scores.columns) == len(options.score) == 1):
            raise FairpostError("--score can only stand in for a policy's single score column.")
        scores = msgspec.structs.replace(policy.scores, columns=(source.column(options.score[0]),))
        policy = msgspec.structs.replace(policy, scores=scores)
    return policy


def _is_computable(requirement: Requirement, source: Source, roles: Roles) -> bool:
    try:
        TallyPlan.of(source, roles, [requirement.difference]).count(source.empty())
    except FairpostError:
        return False
    return True
