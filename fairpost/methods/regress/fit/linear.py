"""`--method linear`: solve on the moments, decide the real rows, and aim again if they miss."""

from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.regress.fit.margins import risk_of, with_margins
from fairpost.methods.regress.fit.result import RegressFit, try_policy, with_risk
from fairpost.methods.regress.gather.held_out import FOLDS, held_out
from fairpost.methods.regress.gather.moments import CellMoments, gather_moments
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.methods.regress.solver.clipping import despite_clipping
from fairpost.methods.regress.solver.levelling import is_out_of_reach
from fairpost.methods.regress.solver.linear import (
    FLATTEN,
    STRETCH,
    LinearSolution,
    solve,
    without_harm,
)
from fairpost.methods.regress.solver.problem import (
    MSE,
    ErrorLimit,
    LinearProblem,
    defined,
    mse_across,
)
from fairpost.metrics.contents import amounts_in, metrics_in
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Expression
from fairpost.metrics.shorthands import for_task
from fairpost.policies.policy import PolicyDefinition

# A solution that misses its limits by less than NEARLY is tried again, aiming further inside.
RETRIES, NEARLY = 7, 1e-3
UNCLIPPED_PART = 0.75  # of a line's least error is taken to remain, however it is clipped
SWEPT_SHARES = (0.9, 0.75, 0.6, 0.45, 0.3, 0.15)


def fit_linear(task: RegressTask) -> RegressFit:
    _check_expressions(task)
    gathered = gather_moments(task)
    _check_labels(task, gathered.problem.tallied)
    objective = task.objective or (mse_across("max", task.groups) if task.groups else MSE)
    required = gathered.problem.posed(objective, task.requirements)
    # The default objective spares every group, unless the requirements leave no way to.
    problem = required if task.objective else required.sparing(task.groups)
    if gathered.rare and not solve(problem, restarts=False).feasible:
        # The line of all rows breaks a limit in the rare cells, and no correction harms no one.
        problem = replace(problem, pooled=np.zeros(2))
    found = None
    if task.requirements and not task.objective:
        # A search takes far longer to fail than to succeed.
        if not is_out_of_reach(problem, UNCLIPPED_PART if task.clip else 1.0):
            solution = _solve(gathered, problem, restarts=False)
            if solution.feasible:
                found, solution = _verified(gathered, problem, solution)
        problem = replace(problem, limits=required.limits)
    if not (found and found.met):
        found, solution = _verified(gathered, problem, _solve(gathered, problem, restarts=True))
    if task.requirements and found.met:
        found = _for_new_rows(gathered, found, solution)
    sweep = _sweep(gathered) if task.run.options.sweep else {}
    return replace(found, rare_cells=int((~problem.moments.free).sum()), sweep=sweep)


def _for_new_rows(gathered: CellMoments, exact: RegressFit, start: LinearSolution) -> RegressFit:
    task = gathered.task
    if (aim := task.run.options.aim) is not None:
        solution, risk = with_margins(gathered, start, aim)
        if solution is start:
            return with_risk(task, exact, exact, risk)
        if (found := try_policy(task, gathered.policy(solution.coefficients))).met:
            return with_risk(task, found, exact, risk)
        exact = try_policy(task, gathered.policy(start.coefficients))  # to write its rows again
    return with_risk(task, exact, exact, risk_of(gathered, start))


def _steering(task: RegressTask) -> list[Expression]:
    return [*filter(None, [task.objective]), *(r.difference for r in task.requirements)]


def _check_labels(task: RegressTask, tallied: LabelledTally) -> None:
    """The moments are those of the labelled rows, and a mean prediction is over all."""
    for expression in () if tallied.labelled.all() else _steering(task):
        if amounts_in([for_task(expression, None)]):
            raise FairpostError(
                f"in {quote(expression.text)}: --method linear steers average(decision) only where "
                "every row has a label. Fit on the labelled rows, and `fairpost check` them all."
            )


def _check_expressions(task: RegressTask) -> None:
    for expression in _steering(task):
        if any(m.name == "mae" and not m.of_column for m in metrics_in([expression])):
            raise FairpostError(
                f"in {quote(expression.text)}: --method linear steers mse, rmse, bias and r2, "
                "not mae. Report it with --metric."
            )
    for requirement in task.requirements:
        if requirement.sign == "==":
            raise FairpostError(
                f"in {quote(requirement.text)}: rounding would break an equality. "
                "Give it room, as in abs(bias) <= 0.001."
            )


def _solve(gathered: CellMoments, problem: LinearProblem, *, restarts: bool) -> LinearSolution:
    """`restarts` says whether to start afresh where clipping leaves a limit broken."""
    task = gathered.task
    if not (task.objective or task.requirements):
        return solve(problem, restarts=False)
    solution = solve(problem, restarts=True)
    if task.clip:
        return despite_clipping(solution, gathered.around, restarts=restarts)
    return solution.turned(STRETCH)


def _verified(
    gathered: CellMoments, problem: LinearProblem, solution: LinearSolution
) -> tuple[RegressFit, LinearSolution]:
    """Decide the real rows, and aim further inside a requirement that they only just break."""
    task = gathered.task
    if not task.requirements:
        # Clipping only lowers a row's error, so what is safe without it is safe with it.
        safe = without_harm(problem, solution.coefficients)
        return try_policy(task, gathered.policy(safe)), solution
    found = try_policy(task, gathered.policy(solution.coefficients))
    for _ in range(RETRIES):
        if found.met or not solution.excess < NEARLY:
            break
        problem = problem.tightened(task.requirements, found.tallied)
        if task.clip:
            problem = replace(problem, moments=gathered.around(solution.coefficients))
        solution = solve(problem, restarts=False, near=solution.coefficients)
        found = try_policy(task, gathered.policy(solution.coefficients))
    return found, solution


def _sweep(gathered: CellMoments) -> dict[float | None, LabelledTally]:
    task = gathered.task
    gap = mse_across("gap", task.groups)

    def fitted(rows: CellMoments, limit: float | None) -> PolicyDefinition:
        term = rows.problem.term(gap)
        limits = [] if limit is None else [ErrorLimit(term, np.array([limit]))]
        solution = solve(replace(rows.problem, limits=limits), restarts=False)
        return rows.policy(solution.turned(FLATTEN if task.clip else STRETCH).coefficients)

    # With one policy for every fold, this is its gap on the fitted rows.
    unlimited = held_out(task, {None: [fitted(gathered, None)] * FOLDS})[None]
    widest = defined(gap, unlimited).value()
    limits = [None, *(float(f"{share * widest:.2g}") for share in SWEPT_SHARES)]
    folds = [gather_moments(task, without=fold) for fold in range(FOLDS)]
    return held_out(task, {limit: [fitted(fold, limit) for fold in folds] for limit in limits})
