"""What either method of `regress` finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairpost.methods.regress.gather.blind_spots import BlindRequirement
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.proxies import Proxy
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import Fit
from fairpost.policies.policy import PolicyDefinition


@dataclass(frozen=True)
class Training:
    strength: float
    rows: int  # in the sample
    population: int  # the labelled rows that it was drawn from
    chosen: bool  # whether the strength was chosen on held-out rows


@dataclass(frozen=True, kw_only=True)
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
