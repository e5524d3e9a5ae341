"""What a run of `regress` is asked to do, with the columns found in its file."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.regress.options import RegressOptions
from fairpost.metrics.amounts import DECISIONS
from fairpost.metrics.contents import decision_tests_in, group_columns_in, metrics_in
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import (
    Expression,
    Number,
    Operation,
    Requirement,
    parse_expression,
    parse_requirements,
)
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.shorthands import for_task
from fairpost.metrics.verdicts import judge
from fairpost.pipeline.fitting import new_policy
from fairpost.pipeline.inputs import allowed_columns, find_roles, group_columns
from fairpost.pipeline.run import Run
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.rules import Rules
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, learn_features
from fairpost.tables.roles import Roles, require_score
from fairpost.tables.scan import scan


@frozen
class RegressTask:
    run: Run[RegressOptions]
    plan: TallyPlan
    groups: tuple[str, ...]
    using: tuple[str, ...]
    features: tuple[Feature, ...]
    objective: Expression | None  # the user's, to be minimized
    requirements: Sequence[Requirement]
    shown: Sequence[Expression]  # reported before and after
    clip: bool  # whether every label is 0 or 1

    def policy(self, rules: Rules, **settings: float | None) -> PolicyDefinition:
        options = self.run.options
        stated = {name: getattr(options, name) for name in ("method", "minimize", "maximize")}
        return new_policy(
            self.run,
            self.plan.roles,
            rules,
            using=self.using,
            lottery=False,
            settings={k: v for k, v in (stated | settings).items() if v is not None},
            requirements=options.require,
        )

    def met(self, tallied: LabelledTally) -> bool:
        return all(judge(r, tallied).outcome == "pass" for r in self.requirements)


def read_task(run: Run[RegressOptions]) -> RegressTask:
    source, options = run.source, run.options
    linear = options.method == "linear"
    requirements = parse_requirements(options.require)
    refuse_idle(options.require, gate=False)
    stated = [parse_expression(text) for text in (options.minimize, options.maximize) if text]
    steering = [*stated, *(requirement.difference for requirement in requirements)]
    for expression in steering:
        adapted = [for_task(expression, None)]
        amounts = (m for m in metrics_in(adapted) if m.amount)
        if decision_tests_in(adapted) or any(
            (m.name, m.amount) != ("average", DECISIONS) for m in amounts
        ):
            raise FairpostError(
                f"in {quote(expression.text)}: regress steers by errors and average(decision), "
                "not by other amounts or tests of the decision. Show this with --metric, or test "
                "it with `fairpost check`."
            )
    shown = [*stated, *map(parse_expression, options.metric)]
    expressions = [*steering, *shown]
    roles = find_roles(source, options, needs_label=True, task="regression")
    if linear:
        roles = require_score(source, roles)
    using = allowed_columns(source, roles, options.using, ())
    groups = group_columns(source, options, expressions, using)
    if not groups and (not linear or options.sweep or not steering):
        raise FairpostError("name the groups whose errors to compare, with --group COL.")
    measured = [*groups, *group_columns_in(expressions)]
    columns = allowed_columns(source, roles, options.feature, measured)
    if not (columns or roles.scores):
        raise FairpostError("a network needs inputs. Name them with --feature or --score.")
    plan = TallyPlan.of(source, roles, expressions, [*groups, *using], GroupMinimum.of(options))
    clip = len(plan.label_grid or ()) <= 2 and not scan(source, partial(_other_labels, roles))
    objective = stated[0] if stated else None
    if objective and options.maximize:
        negated = Operation("-", (Number(Fraction(0)), objective.node))
        objective = Expression(objective.text, negated)
    features = learn_features(source, columns)
    return RegressTask(run, plan, groups, using, features, objective, requirements, shown, clip)


def _other_labels(roles: Roles, batch: Batch) -> int:
    labels = roles.amounts(batch)
    return int(np.count_nonzero((labels != 0) & (labels != 1) & ~np.isnan(labels)))
