"""Options that were given and would change nothing, which are refused rather than passed over."""

from collections.abc import Iterable, Sequence

from fairpost.errors import quote
from fairpost.metrics.plan import TallyPlan
from fairpost.names import canonical
from fairpost.options.shared import GroupOptions


def refuse_idle_grouping(
    options: GroupOptions, plan: TallyPlan, searched: Sequence[str] = ()
) -> None:
    """For a command that only measures. It may look for groups in the `searched` columns."""
    refuse_idle_bins(options, [*plan.columns, *searched])
    if not (plan.columns or searched):
        missing = () if plan.tests or plan.amounts.amounts else ("missing",)
        for name in (*missing, "min_group_size", "min_group_share"):
            options.refuse_unused(name, "it is about groups, and there are none. Add --group COL")


def refuse_idle_bins(options: GroupOptions, columns: Iterable[str]) -> None:
    """`columns` are those that the run measures or decides by."""
    if idle := sorted(options.bins.keys() - set(map(canonical, columns))):
        why = f"nothing is grouped by {quote(idle[0])}. Add --group {idle[0]}"
        options.refuse_unused("bins", why)
