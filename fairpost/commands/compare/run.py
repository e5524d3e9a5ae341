"""`compare`: candidate models against the incumbent, at the same share of favorable decisions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairpost.commands.compare.gather import CutSearch
from fairpost.commands.compare.options import MAX_CUTS, CompareOptions
from fairpost.commands.compare.report import describe
from fairpost.commands.compare.weighing import weigh
from fairpost.commands.unused import refuse_idle_grouping
from fairpost.errors import FairpostError, Status, quote
from fairpost.metrics.contents import group_columns_in
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import Expression, parse_expression, parse_requirements
from fairpost.metrics.merit import Aim, aim_of
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.syntax import column_text
from fairpost.names import canonical
from fairpost.pipeline.delivery import start
from fairpost.pipeline.inputs import find_roles, group_columns, people_key
from fairpost.pipeline.threshold import require_on_scale
from fairpost.reports.assembly import Measured, assemble
from fairpost.reports.audit import Audit
from fairpost.reports.report import Report
from fairpost.tables.classes import Classes
from fairpost.tables.roles import ScoredRoles, require_score
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source


def compare(data: Any, options: CompareOptions) -> Report:
    requirements = parse_requirements(options.require)
    refuse_idle(options.require, gate=True, classes=2)
    with start(data, options) as run:
        source = run.source
        roles, classes = _roles(source, options)
        groups = group_columns(source, options, [])
        aims = _aims(options, roles, classes, groups)
        if not (aims or requirements):
            raise FairpostError(
                f"{source.name} has no labels, so there is no figure to compare the models by. "
                "Give --group COL, --metric EXPR or --label COL."
            )
        expressions = [*aims, *(requirement.difference for requirement in requirements)]
        models = _models(source, options, roles, [*groups, *group_columns_in(expressions)])
        minimum = GroupMinimum.of(options)
        search = CutSearch.of(
            source, roles, models, expressions, groups, minimum, classes.favored[0]
        )
        plans = search.plans[0]
        refuse_idle_grouping(
            options, replace(plans[0], columns=plans[0].columns + plans[1].columns)
        )
        if not options.rates():
            require_on_scale(source, [roles.scores], options.threshold, gate=True)
        cuts = search.cuts(source, options.rates(), options.threshold)
        weighed = weigh(cuts, aims, requirements, options)
        audit = Audit(cuts[0].decided, groups, Intervals(options.level))
        account = describe(weighed, aims, audit, roles.scores, options)
        found = replace(
            assemble("compare", account, Measured(source.name, audit)),
            metrics=weighed[0].figures,
            formulas=audit.formulas(expressions),
        )
        return run.finish(Status.OK, lambda: found).report()


def _roles(source: Source, options: CompareOptions) -> tuple[ScoredRoles, Classes]:
    roles = require_score(source, find_roles(source, options, task="binary"))
    if roles.classes is None or len(roles.classes) != 2 or roles.scores.width != 1:
        raise FairpostError(
            "compare cuts one score into two decisions, so it needs two classes and one --score. "
            "For other tasks, give report a --metric with of=COLUMN."
        )
    if len(roles.classes.favored) != 1:
        raise FairpostError("say which one class is good for the person with --favorable VALUE.")
    return replace(roles, key=people_key(source, options.key, options)), roles.classes


def _models(
    source: Source, options: CompareOptions, roles: ScoredRoles, groups: Sequence[str]
) -> list[Scores]:
    """The incumbent, then the candidates, which are read on its scale and in its direction."""
    own = roles.scores
    taken = [*own.columns, roles.label or "", roles.weight or "", *roles.key, *groups]
    taken += [c for grouping in source.reading.groupings.values() for c in grouping.columns]
    columns = source.columns(options.candidate, without=taken)
    columns = tuple(c for c in columns if canonical(c) != canonical(own.name))
    if not columns:
        raise FairpostError(f"{quote(own.name)} is the incumbent. Name another --candidate.")
    if roles.label in columns:
        raise FairpostError(f"{quote(roles.label)} is the label. Name a score as --candidate.")
    if (size := (1 + len(columns)) * (len(options.rates()) or 1)) > MAX_CUTS:
        raise FairpostError(
            f"the models and rates make {size:,} combinations, and the limit is {MAX_CUTS:,}. "
            "Name fewer."
        )
    return [own, *(Scores((c,), None, own.lower_is_positive, own.logits) for c in columns)]


def _aims(
    options: CompareOptions, roles: ScoredRoles, classes: Classes, groups: Sequence[str]
) -> dict[Expression, Aim | None]:
    """The figures to compare by, each with the way in which it is better."""
    stated = dict.fromkeys(options.maximize, 1) | dict.fromkeys(options.minimize, -1)
    texts = list(options.metric)
    if not texts:
        texts = ["auc", "accuracy"] if roles.label else []
        texts += [f"impact_ratio({column_text(column)})" for column in groups]
    aims = {}
    for expression in map(parse_expression, dict.fromkeys([*texts, *stated])):
        aim = aim_of(expression.node, classes)
        if sign := stated.get(expression.text):
            aim = replace(aim or Aim(), sign=sign)
        aims[expression] = aim
    return aims
