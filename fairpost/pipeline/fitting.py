"""What the fits share: the data that they return, and the policy around their rules."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.metrics.contents import group_columns_in
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Expression, parse_requirements
from fairpost.names import canonical
from fairpost.options.shared import FitOptions, RunOptions
from fairpost.pipeline.run import Run
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.rules import Rules
from fairpost.tables.arrays import Ints
from fairpost.tables.roles import Roles

# With more combinations than this, tables by the --using columns are made only on request.
CELLS_REPORTED = 500


@frozen(kw_only=True)
class Fit:
    """What a method found. Each method adds the data that its own report needs."""

    policy: PolicyDefinition | None  # None where no policy can be given
    tallied: LabelledTally  # the rows, with the policy's decisions if there is one
    groups: Sequence[str]  # the columns to report by
    shown: Sequence[Expression] = ()  # reported before and after
    scores: Ints | None = None  # their histogram, for a policy that is fitted to one score


def new_policy(
    run: Run[FitOptions],
    roles: Roles,
    rules: Rules,
    *,
    using: Sequence[str] = (),
    lottery: bool,
    settings: Mapping[str, Any] | None = None,
    requirements: Sequence[str] = (),
) -> PolicyDefinition:
    """The policy asks for the key only if its rules hold a `lottery`."""
    options, groupings = run.options, run.source.reading.groupings
    named = group_columns_in(r.difference for r in parse_requirements(requirements))
    return PolicyDefinition(
        method=options.command,
        settings=dict(settings or {}),
        classes=roles.classes,
        scores=roles.scores,
        using=tuple(using),
        bins={run.source.column(column): edges for column, edges in options.bins.items()},
        missing=tuple(options.missing),
        groupings=tuple(groupings[name] for name in map(canonical, named) if name in groupings),
        key=roles.key if lottery else (),
        seed=options.seed,
        label=roles.label,
        indicator=roles.indicator,
        weight=roles.weight,
        requirements=tuple(requirements),
        min_group_size=options.min_group_size,
        min_group_share=options.min_group_share,
        rules=rules,
    )


def require_rows(run: Run[RunOptions], tallied: LabelledTally, *, labelled: bool = True) -> None:
    tally = tallied.tally
    if not (tally.mass * (tallied.labelled | (not labelled))).any():
        kind = "labelled rows" if labelled and tallied.rows else "rows"
        raise FairpostError(f"{run.source.name} has no {kind} to fit on.")
