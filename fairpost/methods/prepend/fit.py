"""`prepend`: choose among candidate models group by group."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.methods.prepend.gather.lines import with_fitted
from fairpost.methods.prepend.gather.losses import GatheredLosses, GroupFamilies, gather_losses
from fairpost.methods.prepend.gather.seen import with_seen
from fairpost.methods.prepend.gather.task import (
    PredictionTask,
    find_task,
    require_candidates_right_way,
)
from fairpost.methods.prepend.options import PrependOptions
from fairpost.methods.prepend.solver.decision_list import RuleList, adaptive_lists, prepend
from fairpost.methods.prepend.solver.experts import hedge
from fairpost.methods.prepend.solver.losses import GroupLosses
from fairpost.methods.prepend.solver.tolerance import theoretical
from fairpost.methods.prepend.solver.validation import (
    CONSTANTS,
    HeldOutLosses,
    Predictor,
    choose,
    hold_out,
)
from fairpost.metrics.conditions import parse_condition, tests
from fairpost.metrics.language import parse_expression
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import CELLS_REPORTED, Fit, new_policy
from fairpost.pipeline.inputs import allowed_columns, group_columns
from fairpost.pipeline.run import Run
from fairpost.policies.candidates import Candidate
from fairpost.policies.kinds.decision_list import DecisionList, Rule
from fairpost.policies.kinds.experts import MAX_EXPERTS, Experts, Voter
from fairpost.policies.multigroup import Multigroup
from fairpost.policies.outputs import OF_PROBABILITIES, judged_as_chances, measuring_outputs
from fairpost.tables.arrays import Floats


@frozen
class Learned:
    predictor: Predictor
    settings: Mapping[str, str | float]
    hold_out: Callable[[], HeldOutLosses | None]  # refits, unless the settings needed that already


@frozen(kw_only=True)
class PrependFit(Fit):
    task: PredictionTask
    gathered: GatheredLosses
    learned: Learned
    baseline: int  # the candidate that the fit is compared with
    cell_loss: Floats  # [cells]: the predictor's weighted loss
    loss: float  # its mean over all the rows
    level: float

    @cached_property
    def held_out(self) -> HeldOutLosses | None:
        """The user's one model was not chosen on any rows, so its own losses stand as before."""
        held, own = self.learned.hold_out(), self.task.own
        if held and own is not None:
            return replace(held, before=self.gathered.losses.sample.loss[own])
        return held


def fit(run: Run[PrependOptions]) -> PrependFit:
    source, options = run.source, run.options
    expressions = [parse_expression(text) for text in options.metric]
    subgroups = {text: parse_condition(text) for text in options.subgroup}
    task = find_task(source, options)
    models = [candidate.column for candidate in task.candidates if candidate.column]
    using = allowed_columns(source, task.roles, options.using, models)
    tested = [test.column for condition in subgroups.values() for test in tests(condition)]
    allowed_columns(source, task.roles, tested, ())
    # Under the other losses the decision is a number, even where the label is a class.
    roles = task.roles
    if task.loss != "zero-one":
        roles = replace(roles, classes=None, indicator=roles.classes)
    groups = group_columns(source, options, expressions)
    minimum, as_chances = GroupMinimum.of(options), judged_as_chances(task.candidates, expressions)
    plan = TallyPlan.of(source, roles, [] if as_chances else expressions, groups, minimum)

    families = GroupFamilies(using, subgroups, min(options.depth, len(using)))
    task = with_fitted(source, task, families)
    gathered = gather_losses(source, task, families)
    losses, lottery = gathered.losses, options.method == "experts"
    learned = _learn_experts(gathered) if lottery else _learn_list(gathered, options.epsilon)
    baseline = losses.start if task.own is None else task.own
    cell_loss = learned.predictor.cell_loss(losses)
    loss = float(cell_loss.sum() / losses.by_cell.weight.sum())
    require_candidates_right_way(source, task, baseline, loss)

    if len(cell_loss) <= CELLS_REPORTED:
        groups = group_columns(source, options, expressions, using)
        plan = replace(plan, columns=groups)
    settings = {"method": options.method, "loss": task.loss, "depth": options.depth}
    policy = new_policy(
        run,
        replace(roles, scores=None) if models else roles,
        with_seen(_rules(learned.predictor, gathered, task), gathered, source),
        using=using,
        lottery=lottery,
        settings={**settings, **learned.settings},
    )
    before = partial(task.candidates[baseline].predict, policy=task.frame)
    if as_chances:
        asked = [*map(parse_expression, OF_PROBABILITIES), *expressions]
        plan = TallyPlan.of(source, measuring_outputs(roles, policy, asked), asked, groups, minimum)
    outcome = decide_rows(run, policy, plan, before=None if as_chances else before, last=True)
    return PrependFit(
        policy=policy,
        tallied=outcome.tallied,
        groups=groups,
        shown=expressions,
        scores=outcome.scores,
        task=task,
        gathered=gathered,
        learned=learned,
        baseline=baseline,
        cell_loss=cell_loss,
        loss=loss,
        level=options.level,
    )


def _learn_list(gathered: GatheredLosses, epsilon: str | float) -> Learned:
    losses, fold = gathered.losses, gathered.fold
    if epsilon == "auto":
        held = hold_out(losses, fold, partial(adaptive_lists, constants=CONSTANTS))
        chosen = choose(held.loss, losses.sample.weight, losses.sample.design_effect) if held else 0
        held = held and replace(held, loss=held.loss[[chosen]])
        (found,) = adaptive_lists(losses, [CONSTANTS[chosen]])
        return Learned(found, {"epsilon": epsilon, "constant": CONSTANTS[chosen]}, lambda: held)

    def learn(rows: GroupLosses) -> list[RuleList]:
        theory = epsilon == "theory"
        return [
            prepend(rows, theoretical(rows, gathered.largest_loss) if theory else float(epsilon))
        ]

    settings = {"epsilon": epsilon if epsilon == "theory" else float(epsilon)}
    return Learned(learn(losses)[0], settings, partial(hold_out, losses, fold, learn))


def _learn_experts(gathered: GatheredLosses) -> Learned:
    losses = gathered.losses
    if losses.mean_loss.size > MAX_EXPERTS:
        raise FairpostError(
            f"the groups and candidates make {losses.mean_loss.size:,} experts; the limit is "
            f"{MAX_EXPERTS:,}. Lower --depth, or pass --method list."
        )
    refit = partial(hold_out, losses, gathered.fold, lambda rest: [hedge(rest)])
    return Learned(hedge(losses), {}, refit)


def _rules(predictor: Predictor, gathered: GatheredLosses, task: PredictionTask) -> Multigroup:
    """The predictor with its groups and candidates named, as yet without the values seen."""
    names = task.names

    def listed(used: Iterable[int]) -> dict[str, Candidate]:
        return {names[h]: task.candidates[h] for h in sorted(set(used))}

    if isinstance(predictor, RuleList):
        pairs = zip(predictor.groups, predictor.candidates, strict=True)
        rules = tuple(Rule(gathered.when(group), names[h]) for group, h in pairs)
        return DecisionList(rules=rules, candidates=listed(predictor.candidates), seen={})
    voting, voters = predictor.votes.sum(axis=0) > 0, []
    for group in np.flatnonzero(voting.any(axis=1)).tolist():
        votes = predictor.votes[:, group].T.tolist()
        by_name = {names[h]: tuple(votes[h]) for h in np.flatnonzero(voting[group])}
        voters.append(Voter(gathered.when(group), by_name))
    return Experts(voters=tuple(voters), candidates=listed(np.nonzero(voting)[1]), seen={})
