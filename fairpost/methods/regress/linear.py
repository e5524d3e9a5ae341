"""`--method linear`: solve on the moments, decide the real rows, and correct for clipping."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError, listing, quote
from fairpost.methods.regress.gathering import Gathered, gather
from fairpost.methods.regress.held_out import FOLDS, held_out, sweep_sections
from fairpost.methods.regress.job import MSE, Fit, Job, defined, mse_across
from fairpost.methods.regress.solver.linear import (
    FLATTEN,
    LOWER,
    RAISE,
    STRETCH,
    Limit,
    Problem,
    Solution,
    solve,
    turned,
    without_harm,
)
from fairpost.metrics.binding import bind, grouping
from fairpost.metrics.labelled_tally import BEFORE, LabelledTally
from fairpost.metrics.language import Expression, Requirement
from fairpost.metrics.plan import metrics_in
from fairpost.metrics.terms import Scope, Term
from fairpost.names import describe
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.audit import column_sets
from fairpost.reports.cells import plural
from fairpost.reports.model import Section
from fairpost.tables.arrays import Mask
from fairpost.tables.features import MIN_ROWS

# A solution that misses its limits by less than NEARLY is tried again, aiming further inside.
TRIES, NEARLY = 8, 1e-3
CLIPPING_ROUNDS, RESTARTED_ROUNDS, SETTLED = 20, 4, 1e-5
SWEPT_SHARES = (0.9, 0.75, 0.6, 0.45, 0.3, 0.15)


def fit_linear(job: Job) -> Fit:
    _check_expressions(job)
    gathered = gather(job)
    if (
        gathered.rare
        and not solve(_problem(gathered, not job.objective)[0], restarts=False).feasible
    ):
        # The line of all rows breaks a limit in the rare cells, and no correction harms no one.
        gathered = replace(gathered, pools=False)
    # The default objective spares every group, unless the requirements leave no way to.
    for harmless in (True, False) if job.objective is None else (False,):
        fit = _verified(gathered, harmless, last_resort=not (harmless and job.requirements))
        if fit:
            break
    assert fit
    findings = []
    if not job.met(fit.outcome.tallied):
        findings.append("These figures are for the nearest correction that the search found.")
    lines = fit.policy.rules.lines
    if not job.features and (falling := [line.cell for line in lines if line.slope < -1e-12]):
        where = listing(describe(job.using, cell) or "all rows" for cell in falling)
        findings.append(f"The correction reverses the order of the scores for {where}.")
    if few := int((~gathered.moments.free).sum()):
        findings.append(f"No line of its own for {plural(few, 'cell')} under {MIN_ROWS} rows.")
    return replace(fit, findings=findings, sections=_sweep(gathered) if job.options.sweep else ())


def _check_expressions(job: Job) -> None:
    stated = [*filter(None, [job.objective]), *(r.difference for r in job.requirements)]
    for expression in stated:
        if any(m.name == "mae" and not m.of_column for m in metrics_in([expression])):
            raise FairpostError(
                f"in {quote(expression.text)}: --method linear steers mse, rmse, bias and r2, "
                "not mae. Report it with --metric."
            )
    for requirement in job.requirements:
        if requirement.sign == "==":
            raise FairpostError(
                f"in {quote(requirement.text)}: rounding would break an equality. "
                "Give it room, as in abs(bias) <= 0.001."
            )


def _verified(gathered: Gathered, harmless: bool, *, last_resort: bool) -> Fit | None:
    """The best correction; None if it breaks a requirement and is not the `last_resort`."""
    job = gathered.job
    problem, protected = _problem(gathered, harmless)
    stated = bool(job.objective or job.requirements)
    solution = solve(problem, restarts=stated)
    if stated and job.clip:
        solution = _despite_clipping(gathered, problem, solution, restarts=last_resort)
    elif stated:
        solution = turned(solution, STRETCH)
    if not (solution.feasible or last_resort):
        return None
    for tries_left in reversed(range(TRIES)):
        coefficients = solution.coefficients
        if not job.requirements:
            # Clipping only lowers a row's error, so what is safe without it is safe with it.
            coefficients = without_harm(problem, coefficients, protected)
        policy = gathered.policy(coefficients)
        fit = Fit(policy, job.decide(policy))
        if job.met(fit.outcome.tallied):
            return fit
        if not (tries_left and solution.excess < NEARLY):
            break
        problem = _tightened(job, problem, fit.outcome.tallied)
        solution = solve(_around(gathered, problem, solution), restarts=False, near=coefficients)
    return fit if last_resort else None


def _around(gathered: Gathered, problem: Problem, solution: Solution) -> Problem:
    """With the moments as the solution's clipping leaves them. One pass, for a 0/1 label."""
    if not gathered.job.clip:
        return problem
    policy = gathered.policy(solution.coefficients)
    return replace(problem, moments=gather(gathered.job, around=policy).moments)


def _despite_clipping(
    gathered: Gathered, problem: Problem, solution: Solution, *, restarts: bool
) -> Solution:
    """The first way to add error that survives clipping and keeps the order of the scores."""
    starts: list[Solution] = []
    found: list[Solution] = []
    for way in (FLATTEN, STRETCH, RAISE, LOWER):
        start = turned(solution, way)
        if any(np.allclose(start.point, other.point, atol=1e-3) for other in starts):
            continue
        starts.append(start)
        found.append(_settled(gathered, problem, start, restarts=restarts))
        if found[-1].feasible and (found[-1].coefficients.affine[:, 1] >= -1).all():
            return found[-1]
    return min(found, key=lambda one: (not one.feasible, one.cost))


def _settled(
    gathered: Gathered, problem: Problem, solution: Solution, *, restarts: bool
) -> Solution:
    """Solve again and again, until the rows that are clipped hardly change the errors."""
    for round_number in range(CLIPPING_ROUNDS):
        earlier, problem = problem.moments, _around(gathered, problem, solution)
        expected, found = (
            m.errors(solution.coefficients)[0][1] for m in (earlier, problem.moments)
        )
        if np.allclose(expected, found, rtol=SETTLED, atol=0):
            break
        stuck = restarts and not solution.feasible and round_number < RESTARTED_ROUNDS
        solution = solve(problem, restarts=stuck, near=solution.coefficients)
    return solution


def _problem(gathered: Gathered, harmless: bool) -> tuple[Problem, list[Scope]]:
    """The problem, and the groups whose error it may not raise."""
    job, tallied = gathered.job, gathered.tallied
    objective = job.objective or (mse_across("max", job.groups) if job.groups else MSE)
    limits = [Limit(*_sides(requirement, tallied)) for requirement in job.requirements]
    protected = []
    for columns in column_sets(job.groups) if harmless else ():
        groups = grouping(tallied, columns)
        rows = tallied.tally.rows * (tallied.labelled & (tallied.tally.mass > 0))
        # A limit on a smaller group would bend everyone's rule to a few people's labels.
        enough = groups.scope.total(rows * 1.0) >= MIN_ROWS
        if (scope := _only(groups.scope, enough & ~groups.small)).names:
            now = bind(MSE, tallied, decision=BEFORE, by=replace(groups, scope=scope))
            limits.append(Limit(now.term, now.values()))
            protected.append(scope)
    return _posed(gathered, objective, limits), protected


def _posed(gathered: Gathered, objective: Expression, limits: Sequence[Limit]) -> Problem:
    tallied = gathered.tallied
    term = defined(objective, tallied, BEFORE).term
    mass, ridge = tallied.tally.mass, gathered.ridge
    return Problem(gathered.moments, mass, gathered.entries, term, limits, ridge, gathered.pooled)


def _only(scope: Scope, kept: Mask) -> Scope:
    places = np.where(kept, np.cumsum(kept) - 1, -1)
    return Scope(places[scope.part], [scope.names[part] for part in np.flatnonzero(kept).tolist()])


def _ordered(requirement: Requirement) -> tuple[Expression, Expression]:
    """The side that must be the smaller, and the other."""
    sides = requirement.left, requirement.right
    return sides if "<" in requirement.sign else sides[::-1]


def _sides(requirement: Requirement, tallied: LabelledTally) -> tuple[Term, Term]:
    smaller, larger = _ordered(requirement)
    return defined(smaller, tallied, BEFORE).term, defined(larger, tallied, BEFORE).term


def _tightened(job: Job, problem: Problem, tallied: LabelledTally) -> Problem:
    """Aiming further inside each requirement that the real rows broke."""
    limits = list(problem.limits)
    for place, requirement in enumerate(job.requirements):
        smaller, larger = (bind(side, tallied).value() for side in _ordered(requirement))
        if smaller >= larger:
            margin = 2 * max(limits[place].margin, smaller - larger)
            limits[place] = replace(limits[place], margin=margin)
    return replace(problem, limits=limits)


def _sweep(gathered: Gathered) -> list[Section]:
    job = gathered.job
    gap = mse_across("gap", job.groups)

    def fitted(rows: Gathered, limit: float | None = None) -> PolicyDefinition:
        term = defined(gap, rows.tallied, BEFORE).term
        limits = [] if limit is None else [Limit(term, np.array([limit]))]
        solution = solve(_posed(rows, MSE, limits), restarts=False)
        return rows.policy(turned(solution, FLATTEN if job.clip else STRETCH).coefficients)

    # With one policy for every fold, this is its gap on the fitted rows.
    widest = defined(gap, held_out(job, [[fitted(gathered)] * FOLDS])[0]).value()
    limits = [None, *(float(f"{share * widest:.2g}") for share in SWEPT_SHARES)]
    folds = [gather(job, without=fold) for fold in range(FOLDS)]
    found = held_out(job, [[fitted(fold, limit) for fold in folds] for limit in limits])
    note = f"For a row's policy, pass --minimize mse --require '{gap.text} <= LIMIT'."
    return sweep_sections(job, "limit", ["none", *limits[1:]], found, note)
