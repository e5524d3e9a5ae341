"""The two files of a fit: the parts that their columns play, and what is reported on each."""

from dataclasses import replace

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.postshift.options import PostshiftOptions
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.contents import amounts_in, group_columns_in, metrics_in, tests_in
from fairpost.metrics.language import Expression, parse_expression
from fairpost.pipeline.inputs import allowed_columns, find_roles, group_columns, require_right_way
from fairpost.tables.roles import ClassifierRoles, Roles, require_score
from fairpost.tables.source import Source

MAX_CLASSES = 100


@frozen
class Side:
    source: Source
    roles: ClassifierRoles
    expressions: list[Expression]  # on the oracle's side, the objective first
    groups: tuple[str, ...]
    command_label: str | None = None  # a column that only a command reads, and may hold classes


def both_sides(
    source: Source, oracle: Source, options: PostshiftOptions
) -> tuple[Side, Side, tuple[str, ...]]:
    """The input's side, the oracle's, and the --using columns.

    A --metric or a --group is reported on each side that has its columns.
    """
    objectives = [] if options.oracle_command else [parse_expression(options.goal)]
    metrics = list(map(parse_expression, options.metric))
    roles, oracle_roles = _roles(source, oracle, options)
    using = allowed_columns(source, roles, options.using, ())
    here = [m for m in metrics if _can_measure(source, roles, m)]
    there = [m for m in metrics if m not in here or _can_measure(oracle, oracle_roles, m)]
    there = objectives + there
    if options.group:
        groups = source.columns(g for g in options.group if source.has(g) or not oracle.has(g))
        oracle_groups = oracle.columns(filter(oracle.has, [*groups, *options.group]))
    else:
        groups = group_columns(source, options, here, using)
        oracle_groups = group_columns(oracle, options, there)
    own = Side(source, roles, here, groups)
    other = Side(oracle, oracle_roles, there, oracle_groups, _true_label(oracle, options))
    return own, other, using


def _true_label(oracle: Source, options: PostshiftOptions) -> str | None:
    label = options.oracle_label or options.label or "label"
    return oracle.column(label) if options.oracle_label or oracle.has(label) else None


def _roles(
    source: Source, oracle: Source, options: PostshiftOptions
) -> tuple[ClassifierRoles, ClassifierRoles]:
    """Either file may lack the label; the oracle may lack the key and the weight too."""
    label, true_label = options.label or "label", _true_label(oracle, options)
    if source.has(label) or not true_label or (options.label and options.oracle_label):
        labelled, found = source, find_roles(source, options)
    else:
        plain = options.changed(label=true_label, key=(), weight=None)
        labelled, found = oracle, find_roles(oracle, plain)
    if found.classes is None:
        raise FairpostError(
            f"{labelled.name}, column {quote(found.label)} holds amounts, and postshift decides "
            "classes. Use regress, or pass --task multiclass."
        )
    if len(found.classes) > MAX_CLASSES:
        raise FairpostError(
            f"there are {len(found.classes):,} classes; postshift takes {MAX_CLASSES}."
        )
    roles = require_score(labelled, found).with_classes(found.classes)
    require_right_way(labelled, roles)
    if labelled is oracle:
        weight = source.column(options.weight) if options.weight else None
        roles = replace(roles, label=None, key=source.columns(options.key), weight=weight)
    return roles, replace(
        roles,
        # A command's labels are its own business, whatever it finds in that column.
        label=true_label if options.oracle_command is None or options.metric else None,
        weight=roles.weight if roles.weight and oracle.has(roles.weight) else None,
        key=roles.key if all(map(oracle.has, roles.key)) else (),
    )


def _can_measure(source: Source, roles: Roles, expression: Expression) -> bool:
    """Whether the rows have every column that the expression reads."""
    metrics = metrics_in([expression])
    columns = [
        *group_columns_in([expression]),
        *(column for amount in amounts_in([expression]) for column in amount.columns),
        *(test.column for test in tests_in([expression])),
        *(column for m in metrics for column in (m.of_column, m.against) if column),
    ]
    needs_label = any(CATALOGUE[metric.name].needs_label for metric in metrics)
    return all(map(source.has, columns)) and bool(roles.label or not needs_label)
