"""Opening the rows and casting their columns, as the options say."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from fairpost.errors import FairpostError, listing, quote
from fairpost.metrics.binding import bind
from fairpost.metrics.contents import group_columns_in
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import Expression, parse_expression
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.verdicts import figure
from fairpost.names import canonical
from fairpost.options.groupings import GroupingOptions
from fairpost.options.shared import (
    ClassOptions,
    ColumnOptions,
    GroupOptions,
    LotteryOptions,
    RunOptions,
)
from fairpost.tables.batch import Batch, Reading
from fairpost.tables.classes import Classes
from fairpost.tables.find_classes import Naming, find_classes, find_indicator
from fairpost.tables.find_scores import arrange_scores, find_scores
from fairpost.tables.groupings import find_grouping
from fairpost.tables.read.locate import find_parts
from fairpost.tables.roles import Roles, ScoredRoles, role_column
from fairpost.tables.scan import attempt, scan
from fairpost.tables.source import Running, Source

if TYPE_CHECKING:
    from fairpost.policies.policy import PolicyDefinition


def open_source(data: Any, options: RunOptions, policy: PolicyDefinition | None = None) -> Source:
    """With a `policy` that is to decide the rows, their cells are read as its fit read them."""
    name, parts = find_parts(data, options.encoding)
    mark = {"point": ".", "comma": ",", None: None}[options.decimal]
    reading = Reading(
        {**policy.canonical_bins(), **options.bins} if policy else options.bins,
        options.skip_invalid,
        mark,
        options.part(ClassOptions).alias,
        frozenset(map(canonical, (policy or options).missing)),
    )
    source = Source(name, parts, reading, Running(options.jobs, options.scheduler))
    named = options.part(GroupingOptions)
    groupings = [
        *(g for g in (policy.groupings if policy else ()) if all(map(source.has, g.columns))),
        *(find_grouping(source, n, "probabilities", glob) for n, glob in named.group_probs.items()),
        *(find_grouping(source, n, "flags", glob) for n, glob in named.group_flags.items()),
    ]
    by_name = {canonical(grouping.name): grouping for grouping in groupings}
    if cut := sorted(by_name.keys() & options.bins.keys()):
        raise FairpostError(f"--bins cuts a column, and {quote(cut[0])} is a grouping. Drop it.")
    return replace(source, reading=replace(reading, groupings=by_name))


def find_roles(
    source: Source,
    options: RunOptions,
    *,
    needs_label: bool = False,
    outcomes: Sequence[str] = (),
    task: str | None = None,
    actions: Sequence[str] = (),
) -> Roles:
    """`outcomes` are further columns that hold classes. `task` stands in for a missing --task."""
    for column in options.bins:
        source.column(column)
    label = None
    # A spec's label is for the files that have one.
    asked = needs_label or (options.label and not options.from_spec("label"))
    if asked or source.has(options.label or "label"):
        label = role_column(source, options.label or "label", "--label")
    named = options.part(ClassOptions)
    naming = Naming(named.task or task, named.positive, named.class_names(), actions)
    specs = options.score or ([source.column("score")] if source.has("score") else [])
    found = find_scores(source, specs, naming.classes) if specs else {}
    columns = [*([label] if label else []), *(() if actions else outcomes)]
    classes = find_classes(source, columns, [name for name in found if name], naming)
    refuse_other_classes(named, classes, f"{source.name}'s")
    if classes:
        if label and not actions:
            _refuse_favorable_decision(source, outcomes, classes, named.favorable)
        classes = classes.acting(actions).favoring(named.favorable)
    elif actions:
        raise FairpostError("--actions needs a label of classes, and this one holds amounts.")
    scores = None
    if found:
        column = source.column(specs[0]) if source.has(specs[0]) else ""
        scores = arrange_scores(found, column, classes, named.lower_is_positive, options.logits)
    elif options.logits and not options.from_spec("logits"):
        raise FairpostError(
            f'--logits describes the score, and {source.name} has no column "score". '
            "Name it with --score."
        )
    key = source.columns(options.part(LotteryOptions).key)
    weight = source.column(options.weight) if options.weight else None
    indicator = find_indicator(source, label, naming) if label and not classes else None
    return Roles(scores, label, weight, key, classes, indicator)


def people_key(source: Source, key: Sequence[str], options: RunOptions) -> tuple[str, ...]:
    """The columns of a --key that only tells people apart. A spec's is for files that have it."""
    if options.from_spec("key") and not all(map(source.has, key)):
        return ()
    return source.columns(key)


def refuse_other_classes(options: ClassOptions, classes: Classes | None, whose: str) -> None:
    """What the options say of the task must agree with the `classes` found, None for amounts."""
    if classes is None:
        for name in ("favorable", "lower_is_positive"):
            options.refuse_unused(name, "the decisions are amounts. Name another --task")
        return
    held = f"{whose} classes are {listing(classes.names)}"
    for name in options.class_names():
        if classes.find(name) is None:
            raise FairpostError(f"--classes names {quote(name)}, and {held}. Correct it.")
    if options.task == "regression" or (options.task == "binary" and len(classes) > 2):
        raise FairpostError(f"--task is {options.task}, and {held}. Correct it.")


def group_columns(
    source: Source,
    options: GroupOptions,
    expressions: Iterable[Expression],
    using: Sequence[str] = (),
) -> tuple[str, ...]:
    """The columns to measure by: those of --group, or else `using` and the expressions' own.

    The groupings that the options make are always among them.
    """
    named = options.part(GroupingOptions)
    own = group_columns_in(expressions, strata=False)
    # In count[decision == 1 and label == 0] the label names an outcome, not a group of people.
    label = canonical(options.part(ColumnOptions).label or "label")
    columns = options.group or [*using, *(c for c in own if canonical(c) != label)]
    return source.columns([*columns, *named.group_probs, *named.group_flags])


def allowed_columns(
    source: Source,
    roles: Roles,
    patterns: Sequence[str],
    groups: Sequence[str],
    *,
    flags: bool = False,
) -> tuple[str, ...]:
    """Columns for a policy to read. A glob passes over the label, key, weight, score and groups.

    With `flags`, a grouping of flags may be among them.
    """
    scores = roles.scores.columns if roles.scores else ()
    spared = [roles.label or "", roles.weight or "", *roles.key, *scores, *groups]
    groupings = source.reading.groupings
    spared += [column for grouping in groupings.values() for column in grouping.columns]
    columns = source.columns(patterns, without=spared)
    for column in columns:
        if isinstance(period := source.reading.bins.get(canonical(column)), str):
            raise FairpostError(
                f"a policy cannot read the {period} of {quote(column)}: new rows lie in new ones. "
                "Measure by it with --group."
            )
    for grouping in (groupings[name] for name in map(canonical, columns) if name in groupings):
        if grouping.kind == "probabilities":
            raise FairpostError(
                f"a policy cannot read {quote(grouping.name)}: no row's group is known, only its "
                "probabilities. Leave it out; the requirements are met without reading it."
            )
        if not flags:
            raise FairpostError(f"{quote(grouping.name)} is a grouping. Name it with --using.")
    if roles.label and canonical(roles.label) in map(canonical, columns):
        raise FairpostError(
            f"a policy cannot read the label {quote(roles.label)}: new rows have none."
        )
    return columns


def wrong_way(source: Source, roles: Roles) -> str | None:
    """A sentence, if a binary task's score clearly falls as the positive class gets likelier."""
    if not (roles.label and roles.scores and roles.classes and len(roles.classes) == 2):
        return None
    head = source.head(roles.label, *roles.scores.columns)
    if attempt(partial(_plainly_rises, roles.with_scores(roles.scores)), head)[1]:
        return None
    auc = parse_expression("auc")
    plan = TallyPlan.of(source, roles, [auc])
    found = figure(bind(auc, plan.finish(scan(source, plan.count))), Intervals(0.95))
    if found.high is None or found.high >= 0.5:
        return None
    way_out = "Drop" if roles.scores.lower_is_positive else "If low means positive, pass"
    return (
        f"{quote(roles.scores.columns[-1])} runs the wrong way for the positive class "
        f"{quote(roles.classes.positive)}: its auc is {found.value:.3f}. "
        f"{way_out} --lower-is-positive, or check --positive."
    )


def require_right_way(source: Source, roles: Roles) -> None:
    if problem := wrong_way(source, roles):
        raise FairpostError(f"{source.name}: {problem}")


def _plainly_rises(roles: ScoredRoles, batch: Batch) -> bool:
    step = len(batch) // 10_000 + 1
    scores, labels = roles.scores.ranking(batch)[::step], roles.labels(batch)[::step]
    negative, positive = np.sort(scores[labels == 0]), scores[labels == 1]
    beaten = sum(np.searchsorted(negative, positive, side).sum() for side in ("left", "right"))
    pairs = len(negative) * len(positive)
    # Three standard deviations of the Mann-Whitney statistic, of which `beaten` is twice.
    return bool(beaten - pairs > 6 * (pairs * (len(scores) + 1) / 12) ** 0.5)


def _refuse_favorable_decision(
    source: Source, columns: Sequence[str], classes: Classes, favorable: Sequence[str]
) -> None:
    """Says what to do where --favorable names a decision that is in other words than the labels."""
    for value, column in product(favorable, columns):
        if classes.find(value) is None:
            words = sorted(filter(None, source.head(column).outcomes(column).present()))
            if canonical(value) in map(canonical, words):
                raise FairpostError(
                    f"--favorable {quote(value)} is a decision, and the label's classes are "
                    f"{listing(classes.names)}. Add --actions {shlex.quote(','.join(words))}, "
                    "or give each decision's class with --decision-means and favor that."
                )
