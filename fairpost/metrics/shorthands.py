"""What the gaps with names of their own mean where there is no positive class."""

from dataclasses import replace

from fairpost.metrics.amounts import DECISIONS, Amount
from fairpost.metrics.language import ByGroup, Expression, Metric, Node, Operation, Subset
from fairpost.metrics.syntax import value_text
from fairpost.tables.classes import Classes


def for_task(expression: Expression, classes: Classes | None) -> Expression:
    """Such a gap is the worst class's or action's, or in a regression that of the mean decision."""
    if classes and classes.positive is not None and not classes.actions:
        return expression
    return replace(expression, node=_adapted(expression.node, classes))


def _adapted(node: Node, classes: Classes | None) -> Node:
    match node:
        case ByGroup(inner=Metric(adapts=True) as metric) if classes:
            names = classes.names
            if classes.actions and metric.name == "selection_rate":
                names = classes.actions
            elif classes.positive is not None:
                return node
            gaps = (
                replace(
                    node,
                    inner=replace(metric, of_class=name, adapts=False),
                    text=f"{metric.name}({value_text(name)})",
                )
                for name in names
            )
            return Operation("max", tuple(gaps))
        case ByGroup(inner=Metric("selection_rate", adapts=True, of_column=column)):
            amount = Amount(column, column) if column else DECISIONS
            average = Metric("average", amount=amount)
            return replace(node, inner=average, text=f"average({amount.text})")
        case Operation(_, operands):
            return replace(node, operands=tuple(_adapted(each, classes) for each in operands))
        case Subset(inner) | ByGroup(inner=inner):
            return replace(node, inner=_adapted(inner, classes))
    return node
