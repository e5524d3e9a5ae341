"""`calibrate`: probabilities that are right on every group that the columns describe."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.calibrate.gather import CalibrationSample, gather
from fairpost.methods.calibrate.options import CalibrateOptions
from fairpost.methods.calibrate.solver.choose import Calibrated, calibrate
from fairpost.methods.calibrate.solver.groups import StrongGroup, strongest
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.language import parse_expression
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.names import distinct, shown
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import CELLS_REPORTED, Fit, new_policy
from fairpost.pipeline.inputs import allowed_columns, find_roles, group_columns, require_right_way
from fairpost.pipeline.run import Run
from fairpost.policies.kinds.calibration import Axis, Calibration, Correction, LogOdds, ShiftTable
from fairpost.policies.outputs import OF_PROBABILITIES, measuring_outputs, remember_outputs
from fairpost.policies.policy import Decided, PolicyDefinition
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, learn_features
from fairpost.tables.numbers import number_text
from fairpost.tables.roles import ClassifierRoles, require_score

_CORRECTIONS, _NOTABLE = 12, 0.02  # how many are listed, and the least shift of one
_DECIMALS = 4  # of a shift in log odds


@frozen(kw_only=True)
class CalibrateFit(Fit):
    roles: ClassifierRoles
    gathered: CalibrationSample
    plain: Calibrated  # the model as it is or, for points, under a logistic curve
    chosen: Calibrated
    before: LabelledTally  # all the rows, with the plain probabilities
    level: float


def fit(run: Run[CalibrateOptions]) -> CalibrateFit:
    source, options = run.source, run.options
    roles = _roles(run)
    using = allowed_columns(source, roles, options.using, options.group)
    named = allowed_columns(source, roles, options.feature, [*options.group, *using])
    features = learn_features(source, distinct([*using, *named])[len(using) :], allow_empty=True)
    numbers = [feature for feature in features if feature.values is None]
    categories = [*using, *(feature.column for feature in features if feature not in numbers)]
    expressions = [parse_expression(text) for text in options.metric]
    groups = group_columns(source, options, expressions)
    require_right_way(source, roles)

    gathered = gather(source, roles, categories, numbers)
    with threadpool_limits(1):
        columns = gathered.columns if gathered.axes else ()
        plain, chosen = calibrate(gathered.rows, columns, options.jobs or pa.cpu_count())
    if prod(axis.size for axis in gathered.axes[: len(using)]) <= CELLS_REPORTED:
        groups = group_columns(source, options, expressions, using)

    def policy_and_plan(found: Calibrated) -> tuple[PolicyDefinition, TallyPlan]:
        policy = new_policy(
            run,
            roles,
            _rules(found, gathered, roles, numbers),
            using=using if found.tables else (),
            lottery=False,
            settings={"score": found.shape, "trees": found.rounds},
        )
        asked = [*map(parse_expression, OF_PROBABILITIES), *expressions]
        measured = measuring_outputs(roles, policy)
        return policy, TallyPlan.of(source, measured, asked, groups, GroupMinimum.of(options))

    (policy, plan), earlier = policy_and_plan(chosen), policy_and_plan(plain)
    outcome = decide_rows(run, policy, plan, counter=partial(_count, plan, *earlier), last=True)
    return CalibrateFit(
        policy=policy,
        tallied=outcome.tallied,
        groups=groups,
        shown=expressions,
        scores=outcome.scores,
        roles=roles,
        gathered=gathered,
        plain=plain,
        chosen=chosen,
        before=earlier[1].finish(outcome.extra),
        level=options.level,
    )


def _roles(run: Run[CalibrateOptions]) -> ClassifierRoles:
    roles = require_score(run.source, find_roles(run.source, run.options, needs_label=True))
    if roles.classes is None:
        raise FairpostError(
            f"calibrate needs classes, and {quote(roles.label)} holds amounts. Name another "
            "--label or --task, or correct amounts with `fairpost regress`."
        )
    return roles.with_classes(roles.classes)


def _count(
    plan: TallyPlan, plain: PolicyDefinition, plain_plan: TallyPlan, batch: Batch, decided: Decided
) -> tuple[Counted, Counted]:
    earlier = plain.decide(batch)
    remember_outputs(batch, plain, earlier)
    return (
        plan.count(batch, {DECISION: decided.decisions}),
        plain_plan.count(batch, {DECISION: earlier.decisions}),
    )


def _rules(
    found: Calibrated,
    gathered: CalibrationSample,
    roles: ClassifierRoles,
    numbers: Sequence[Feature],
) -> Calibration:
    log_odds = []
    for outcome, curve in enumerate(found.curves):
        is_curved, tables = (
            found.shape != "unchanged",
            found.tables[outcome] if found.tables else {},
        )
        log_odds.append(
            LogOdds(
                knots=tuple(curve.knots.tolist()) if is_curved else (),
                heights=tuple(curve.heights.round(9).tolist()) if is_curved else (),
                cuts=tuple(gathered.score_cuts[outcome].tolist()) if tables else (),
                tables=tuple(ShiftTable(axes, _listed(shifts)) for axes, shifts in tables.items()),
            )
        )
    if not found.tables:
        return Calibration(gathered.scale, tuple(log_odds))
    # A column with no cut has too few different numbers for its mean to be saved.
    cut = {axis.column for axis in gathered.axes if axis.cuts}
    numbers = [feature for feature in numbers if feature.column in cut]
    largest = _largest(found, gathered, roles)
    return Calibration(
        gathered.scale, tuple(log_odds), tuple(gathered.axes), tuple(numbers), largest
    )


def _listed(shifts: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, (np.atleast_2d(shifts).round(_DECIMALS) + 0.0).tolist()))


def _largest(
    found: Calibrated, gathered: CalibrationSample, roles: ClassifierRoles
) -> tuple[Correction, ...]:
    """The groups whose rows the tables shift most, for their number."""
    weight, names = gathered.rows.weight, roles.classes.names
    ranked: list[tuple[float, int, Correction]] = []
    for outcome, (tables, columns) in enumerate(zip(found.tables, gathered.columns, strict=True)):
        shift = np.zeros(len(weight))
        for axes, table in tables.items():
            codes = [columns[axis].codes for axis in axes]
            shift += table.take(np.ravel_multi_index(codes, table.shape, mode="clip"))
        for group in strongest(columns, tables, weight * shift, weight, _CORRECTIONS):
            mean = float(np.average(shift[group.rows], weights=weight[group.rows]))
            where = group_words(group, outcome, gathered, roles)
            of_class = names[outcome] if names[2:] else None
            correction = Correction(where, int(group.rows.sum()), round(mean, 3), of_class)
            ranked.append((-group.strength, len(ranked), correction))
    notable = [each for *_, each in sorted(ranked) if abs(each.shift) >= _NOTABLE]
    largest = notable[:_CORRECTIONS]
    return tuple(sorted(largest, key=lambda correction: -abs(correction.shift)))


def group_words(
    group: StrongGroup, outcome: int, gathered: CalibrationSample, roles: ClassifierRoles
) -> str:
    scores, names = roles.scores, roles.classes.names
    score = f"the probability of {names[outcome]}" if names[2:] else scores.name
    axes = [Axis(score, cuts=tuple(gathered.score_cuts[outcome].tolist())), *gathered.axes]
    return " and ".join(_span_words(axes[place], *codes) for place, *codes in group.spans)


def _span_words(axis: Axis, first: int, last: int) -> str:
    if axis.values is not None:
        listed = first < len(axis.values)
        return (
            f"{axis.column} = {shown(axis.values[first])}" if listed else f"{axis.column} is rare"
        )
    if first > len(axis.cuts):
        return f"{axis.column} is empty"
    low = f"{number_text(axis.cuts[first - 1])} <= " if first else ""
    if last < len(axis.cuts):
        return f"{low}{axis.column} < {number_text(axis.cuts[last])}"
    return f"{axis.column} >= {number_text(axis.cuts[first - 1])}" if low else f"any {axis.column}"
