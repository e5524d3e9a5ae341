"""What either method of `regress` finds."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from fairpost.frozen import frozen
from fairpost.methods.regress.gather.blind_spots import BlindRequirement
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.methods.regress.solver.problem import MSE
from fairpost.methods.regress.solver.risk import ErrorRisk
from fairpost.metrics.binding import bind
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Requirement
from fairpost.metrics.proxies import Proxy
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import Fit
from fairpost.policies.policy import PolicyDefinition

# Of what the predictions explain, the part that a margin may give up by default; and that a margin
# may which falls short anyway. Predictions count as explaining at least _LEAST of the variance.
WHOLE_WORTH, SHORT_WORTH, _LEAST = 0.5, 0.1, 0.2


@frozen
class Price:
    """A figure on the fitted rows, with the margin and without it."""

    figure: str
    reached: float
    exact: float
    maximize: bool


@frozen
class Training:
    strength: float
    rows: int  # in the sample
    population: int  # the labelled rows that it was drawn from
    chosen: bool  # whether the strength was chosen on held-out rows


@frozen(kw_only=True)
class RegressFit(Fit):
    method: str
    level: float  # of the intervals
    met: bool  # whether the decided rows meet the requirements
    rare_cells: int = 0
    training: Training | None = None  # of a network
    # The held-out rows at each strength, or at each limit on the gap (None for no limit).
    sweep: Mapping[Any, LabelledTally] = field(default_factory=dict)
    proxies: Sequence[Proxy] = ()
    blind: BlindRequirement | None = None
    requirements: Sequence[Requirement] = ()
    aim: float | None = None  # the chance with which they were to hold on new rows
    risk: ErrorRisk | None = None
    price: Price | None = None

    @property
    def confident(self) -> bool:
        """Whether the requirements hold together on new rows with the chance that was aimed at."""
        return bool(self.aim and self.risk and self.risk.failing <= 1 - self.aim)


def with_risk(
    task: RegressTask, found: RegressFit, exact: RegressFit, risk: ErrorRisk
) -> RegressFit:
    """`exact` is the fit with no margin. A stated confidence that is missed leaves no policy."""
    options = task.run.options
    found = replace(found, requirements=task.requirements, aim=options.aim, risk=risk)
    if not options.aim:
        return found
    if not (found.confident or options.may_settle):
        return replace(found, policy=None)
    figure, sign = task.objective or MSE, -1 if options.maximize else 1
    reached, best = (sign * bind(figure, each.tallied).value() for each in (found, exact))
    return replace(found, price=Price(figure.text, reached, best, bool(options.maximize)))


def costs_under(mse: float, exact: float, tallied: LabelledTally, worth: float) -> bool:
    """Whether `mse` is above the `exact` one by at most a part of what the latter explains."""
    sums, mass = tallied.tally.sums, tallied.tally.mass[tallied.labelled].sum()
    variance = sums["label squared"].sum() / mass - (sums["label"].sum() / mass) ** 2
    return bool(mse - exact <= worth * max(variance - exact, _LEAST * variance))


def try_policy(task: RegressTask, policy: PolicyDefinition) -> RegressFit:
    """Decide the real rows, in one pass."""
    scores, options = task.plan.roles.scores, task.run.options
    outcome = decide_rows(task.run, policy, task.plan, before=scores.raw if scores else None)
    return RegressFit(
        policy=policy,
        tallied=outcome.tallied,
        groups=task.groups,
        shown=task.shown,
        scores=outcome.scores,
        method=options.method,
        level=options.level,
        met=task.met(outcome.tallied),
    )
