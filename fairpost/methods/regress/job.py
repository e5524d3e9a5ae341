"""What a run of `regress` is asked to do, and what either method hands back."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.regress.options import RegressOptions
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.explain import reason
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.language import (
    ByGroup,
    Expression,
    Metric,
    Number,
    Operation,
    Requirement,
    parse_expression,
    parse_requirements,
)
from fairpost.metrics.plan import TallyPlan, group_columns_in
from fairpost.metrics.verdicts import judge
from fairpost.names import distinct
from fairpost.pipeline.deciding import Outcome, decide_rows
from fairpost.pipeline.fitting import new_policy
from fairpost.pipeline.inputs import allowed_columns, find_roles
from fairpost.pipeline.run import Run
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.rules import Rules
from fairpost.reports.model import Section
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, learn_features
from fairpost.tables.roles import Roles
from fairpost.tables.scan import scan

MSE, R2 = parse_expression("mse"), parse_expression("r2")


@dataclass(frozen=True)
class Fit:
    policy: PolicyDefinition
    outcome: Outcome
    findings: Sequence[str] = ()
    sections: Sequence[Section] = ()
    refusal: str | None = None  # why no policy may be written, if the decided rows do not show it


@dataclass(frozen=True)
class Job:
    run: Run[RegressOptions]
    options: RegressOptions
    roles: Roles
    groups: tuple[str, ...]
    using: tuple[str, ...]
    features: tuple[Feature, ...]
    objective: Expression | None  # the user's, to be minimized
    requirements: Sequence[Requirement]
    shown: Sequence[Expression]  # reported before and after
    plan: TallyPlan
    clip: bool  # whether every label is 0 or 1

    @classmethod
    def of(cls, run: Run[RegressOptions], options: RegressOptions) -> Job:
        source, linear = run.source, options.method == "linear"
        requirements = parse_requirements(options.require)
        refuse_idle(options.require, gate=False)
        stated = [parse_expression(text) for text in (options.minimize, options.maximize) if text]
        steering = [*stated, *(requirement.difference for requirement in requirements)]
        shown = [*stated, *map(parse_expression, options.metric)]
        roles = find_roles(source, options, needs_score=linear, needs_label=True, task="regression")
        using = allowed_columns(source, roles, options.using, ())
        compared = group_columns_in([*steering, *shown])
        groups = source.columns(options.group or distinct([*using, *compared]))
        if not groups and (not linear or options.sweep or not steering):
            raise FairpostError("name the groups whose errors to compare, with --group COL.")
        columns = allowed_columns(source, roles, options.feature, [*groups, *compared])
        if not (columns or roles.scores):
            raise FairpostError("a network needs inputs. Name them with --feature or --score.")
        expressions = [*steering, *shown]
        plan = TallyPlan.of(source, roles, expressions, [*groups, *using], options.min_group_size)
        assert plan.label_grid
        clip = len(plan.label_grid) <= 2 and not scan(source, partial(_other_labels, roles))
        objective = stated[0] if stated else None
        if objective and options.maximize:
            negated = Operation("-", (Number(Fraction(0)), objective.node))
            objective = Expression(objective.text, negated)
        features = learn_features(source, columns)
        return cls(
            run,
            options,
            roles,
            groups,
            using,
            features,
            objective,
            requirements,
            shown,
            plan,
            clip,
        )

    def policy(self, rules: Rules, settings: Mapping[str, Any]) -> PolicyDefinition:
        options = self.options
        stated = {"minimize": options.minimize, "maximize": options.maximize}
        return new_policy(
            self.run,
            self.roles,
            rules,
            using=self.using,
            lottery=False,
            settings={
                "method": options.method,
                **{k: v for k, v in stated.items() if v},
                **settings,
            },
            requirements=options.require,
        )

    def decide(self, policy: PolicyDefinition) -> Outcome:
        scores = self.roles.scores
        return decide_rows(self.run, policy, self.plan, before=scores.raw if scores else None)

    def met(self, tallied: LabelledTally) -> bool:
        return all(judge(r, tallied).outcome == "pass" for r in self.requirements)


def mse_across(operator: str, groups: Sequence[str]) -> Expression:
    """`gap(mse, by=…)` or the like, over the intersection of the columns."""
    names = [name if name.isidentifier() else f"col({quote(name, 1000)})" for name in groups]
    by = f"[{', '.join(names)}]" if names[1:] else names[0]
    node = ByGroup(operator, Metric("mse"), tuple(groups), "mse")
    return Expression(f"{operator}(mse, by={by})", node)


def defined(expression: Expression, tallied: LabelledTally, axis: str = DECISION) -> Formula:
    formula = bind(expression, tallied, decision=axis)
    if math.isnan(formula.value()):
        raise FairpostError(f"{quote(expression.text)} is undefined: {reason(formula)}.")
    return formula


def _other_labels(roles: Roles, batch: Batch) -> int:
    labels = roles.amounts(batch)
    return int(np.count_nonzero((labels != 0) & (labels != 1) & ~np.isnan(labels)))
