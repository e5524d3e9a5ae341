"""Options that were given and would change nothing, which are refused rather than passed over."""

from collections.abc import Iterable, Sequence

from fairpost.errors import FairpostError, listing, quote
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.language import Expression
from fairpost.metrics.plan import metrics_in
from fairpost.names import canonical
from fairpost.options.shared import ClassOptions, GroupOptions
from fairpost.tables.classes import Classes


def reads_score(expressions: Iterable[Expression]) -> bool:
    return any(CATALOGUE[m.name].family in ("score", "ranking") for m in metrics_in(expressions))


def reads_decision(expressions: Iterable[Expression]) -> bool:
    return any(
        CATALOGUE[m.name].needs_decision and not m.of_column for m in metrics_in(expressions)
    )


def refuse_idle_grouping(options: GroupOptions, groups: Sequence[str]) -> None:
    """For a command that only measures, by these group columns."""
    refuse_idle_bins(options, groups)
    if not groups:
        for name in ("missing", "min_group_size", "min_group_share"):
            options.refuse_unused(name, "it is about groups, and there are none. Add --group COL")


def refuse_idle_bins(options: GroupOptions, columns: Iterable[str]) -> None:
    """`columns` are those that the run measures or decides by."""
    if idle := sorted(options.bins.keys() - set(map(canonical, columns))):
        why = f"nothing is grouped by {quote(idle[0])}. Add --group {idle[0]}"
        options.refuse_unused("bins", why)


def refuse_other_classes(options: ClassOptions, classes: Classes | None, whose: str) -> None:
    """What the options say of the task must agree with the `classes` found, None for amounts."""
    if classes is None:
        for name in ("favorable", "lower_is_positive"):
            options.refuse_unused(name, "the decisions are amounts. Name another --task")
        return
    held = f"{whose} classes are {listing(classes.names)}"
    for name in options.class_names():
        if classes.spellings().get(canonical(name), len(classes)) == len(classes):
            raise FairpostError(f"--classes names {quote(name)}, and {held}. Correct it.")
    if options.task == "regression" or (options.task == "binary" and len(classes) > 2):
        raise FairpostError(f"--task is {options.task}, and {held}. Correct it.")
