"""`prepend`: choose among candidate models group by group."""

from dataclasses import replace
from functools import partial
from typing import Any

from fairpost.methods.prepend.counting import Grouping, count
from fairpost.methods.prepend.fit import fit_experts, fit_list
from fairpost.methods.prepend.options import PrependOptions
from fairpost.methods.prepend.report import Account, recall_by_class
from fairpost.methods.prepend.seen import with_seen
from fairpost.methods.prepend.task import Task, find_task, require_candidates_right_way
from fairpost.metrics.conditions import parse_condition, tests
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import parse_expression
from fairpost.metrics.plan import TallyPlan, group_columns_in
from fairpost.names import distinct
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import finish_fit, new_policy
from fairpost.pipeline.inputs import allowed_columns
from fairpost.pipeline.run import Finished, start
from fairpost.reports.audit import Audit
from fairpost.tables.roles import Roles

# With more combinations than this, tables by the --using columns are made only on request.
_CELLS_REPORTED = 500


def prepend(data: Any, options: PrependOptions) -> Finished:
    """Fit on a path or a table. The keywords are the options of `fairpost prepend`."""
    expressions = [parse_expression(text) for text in options.metric]
    subgroups = {text: parse_condition(text) for text in options.subgroup}
    with start(data, options) as run:
        source = run.source
        task = find_task(source, options)
        models = [candidate.column for candidate in task.candidates if candidate.column]
        using = allowed_columns(source, task.roles, options.using, models)
        allowed_columns(
            source, task.roles, [t.column for c in subgroups.values() for t in tests(c)], ()
        )
        groups = source.columns(options.group or group_columns_in(expressions))
        roles = _decided_as(task)
        plan = TallyPlan.of(source, roles, expressions, groups, options.min_group_size)

        counted = count(source, task, Grouping(using, subgroups, min(options.depth, len(using))))
        lottery = options.method == "experts"
        fit = fit_experts(counted, task) if lottery else fit_list(counted, task, options.epsilon)
        account = Account(counted, task, fit, options.level)
        require_candidates_right_way(source, task, account.start, account.loss)

        if not options.group and len(counted.contest.by_cell.rows) <= _CELLS_REPORTED:
            groups = distinct([*using, *groups])
            plan = replace(plan, columns=groups)
        settings = {"method": options.method, "loss": task.loss, "depth": options.depth}
        read = replace(roles, scores=None) if models else roles
        rules = with_seen(fit.rules, counted, source)
        policy = new_policy(
            run, read, rules, using=using, lottery=lottery, settings=settings | fit.settings
        )
        before = partial(task.candidates[account.start].predict, model=task.roles)
        outcome = decide_rows(run, policy, plan, before=before, last=True)
        audit = Audit(outcome.tallied, (), Intervals(options.level), before=True)
        lost_classes, recalls = recall_by_class(audit)
        return finish_fit(
            run,
            policy,
            outcome,
            groups=groups,
            expressions=expressions,
            findings=[*account.findings(), *lost_classes],
            sections=[*account.sections(), *recalls],
            facts=account.facts(),
        )


def _decided_as(task: Task) -> Roles:
    """Under the other losses the decision is a number, even where the label is a class."""
    if task.loss == "zero-one":
        return task.roles
    return replace(task.roles, classes=None, indicator=task.roles.classes)
