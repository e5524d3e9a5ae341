"""Figures and requirements in plain words, for a reader who does not know the metric language."""

import re
from collections.abc import Sequence

from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.explain import Extreme
from fairpost.metrics.language import (
    ByGroup,
    Expression,
    Metric,
    Node,
    Number,
    Operation,
    Requirement,
    Subset,
)
from fairpost.metrics.shorthands import for_task
from fairpost.names import column_words, means_unknown
from fairpost.reports.cells import alike, number
from fairpost.tables.classes import Classes

# Those that are not their own name with spaces.
NAMES = {
    "tp": "number of true positives",
    "fp": "number of false positives",
    "tn": "number of true negatives",
    "fn": "number of false negatives",
    "count": "number of rows",
    "error": "error rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "tnr": "true negative rate",
    "fnr": "false negative rate",
    "npv": "negative predictive value",
    "fdr": "false discovery rate",
    "f1": "F1 score",
    "macro_f1": "mean F1 score",
    "gmean": "geometric mean of the recalls",
    "mcc": "Matthews correlation",
    "churn": "share of changed decisions",
    "auc": "area under the ROC curve",
    "brier": "Brier score",
    "mse": "mean squared error",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "bias": "mean error",
    "r2": "share of variance explained",
    "sum": "total",
    "std": "standard deviation",
}
_ACROSS = {
    "gap": "gap in",
    "ratio": "ratio in",
    "min": "lowest",
    "max": "highest",
    "mean": "mean",
    "geomean": "geometric mean of the",
}
_SIGNS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least", "==": "exactly"}
_WORD = re.compile(r"(?!(yes|no|true|false)$)[^\W\d_]{2}[^=]*", re.IGNORECASE)
_NOISE = 1e-10


def plain_name(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " "))


def named(expression: Expression, classes: Classes | None) -> str:
    """As "the gap in true positive rate by sex", or as typed where words would be no clearer."""
    name = _name(for_task(expression, classes).node, classes) or _name(expression.node, classes)
    return f"the {name}" if name else expression.text


def in_words(
    expression: Expression,
    value: float,
    classes: Classes | None,
    ends: Sequence[Extreme] = (),
    beside: float | None = None,
) -> str:
    """A figure as a clause, with the groups at its `ends` and the digits to tell it from `beside`.

    "by sex, Male (18.0%) and Female (14.0%) are selected at rates 4.0 points apart"
    """
    whole = for_task(expression, classes).node
    size, node = quantity(whole, value, beside), _deciding(whole, ends)
    if node is None or not (name := _name(node.inner, classes)):
        return f"{named(expression, classes)} is {size}"
    groups = [_group(end.group, node.columns) for end in ends[:2]]
    if node.operator in ("min", "max"):
        return f"the {_name(node, classes)} is {size}, for {groups[0]}"
    high, low = (
        f"{group} ({quantity(node.inner, end.value)})"
        for group, end in zip(groups, ends, strict=False)
    )
    by = "" if " = " in high else f"by {column_words(node.columns)}, "
    by += f"within {column_words(node.within)}, " if node.within else ""
    if node.operator == "ratio":
        return f"{by}the {name} of {low} is {size} times that of {high}"
    if name == "selection rate":
        return f"{by}{high} and {low} are selected at rates {size} apart"
    return f"{by}{high} and {low} are {size} apart in {name}"


def demanded(requirement: Requirement, limit: float, classes: Classes | None) -> str:
    """What a requirement asks of its figure, such as "at most 5 points"."""
    left, right = for_task(requirement.left, classes).node, requirement.right
    sign = _SIGNS[requirement.sign]
    if not isinstance(right.node, Number):
        return f"{sign} {named(right, classes)}, {quantity(left, limit)}"
    unit = _unit(left)
    words = f"{sign} {limit * (100 if unit else 1):,.12g}{unit}"
    return words.replace(" 1 points", " 1 point")


def rule_in_words(requirement: Requirement, classes: Classes | None) -> str:
    """As "the gap in selection rate by sex is at most 5 points"."""
    left, right = named(requirement.left, classes), requirement.right
    if isinstance(right.node, Number):
        return f"{left} is {demanded(requirement, float(right.node.value), classes)}"
    return f"{left} is {_SIGNS[requirement.sign]} {named(right, classes)}"


def quantity(node: Node, value: float, beside: float | None = None) -> str:
    """A share in percent, a difference of shares in points, and anything else as it is."""
    if not (unit := _unit(node)):
        return number(value) if beside is None else alike(value, beside)[0]
    marks = [mark for mark in (0, 1, beside) if mark is not None and abs(value - mark) > _NOISE]
    for digits in range(1, 10):
        shown = round(value, digits + 2)
        if all((shown - mark) * (value - mark) > 0 for mark in marks):
            break
    return f"{100 * shown:z.{digits}f}{unit}"


def unknown_hint(*groups: str) -> str:
    """A sentence, after a space, if one of these groups has a value that means "not known"."""
    values = (v for group in groups for v in re.split(r"(?:^|, )[^,=]+ = ", group)[1:])
    if (value := next(filter(means_unknown, values), None)) is None:
        return ""
    return f' If "{value}" only means that the value is not known, leave it out with --missing.'


def sentence(clause: str) -> str:
    """The clause as a sentence. If it opens with a column's name, that keeps its case."""
    return f"{clause[0].upper() + clause[1:] if clause.startswith(('the ', 'by ')) else clause}."


def _deciding(node: Node, ends: Sequence[Extreme]) -> ByGroup | None:
    """The comparison of groups whose value is the node's, if the ends are its own."""
    worst = isinstance(node, Operation) and node.operator in ("min", "max")
    parts = node.operands if isinstance(node, Operation) and worst else (node,)
    compared = [part for part in parts if isinstance(part, ByGroup) and not part.denoised]
    kinds = {(part.operator, part.columns, part.within) for part in compared}
    if not ends or len(compared) < len(parts) or len(kinds) > 1:
        return None
    first = compared[0]
    if first.operator in ("mean", "geomean"):
        return None
    return next((part for part in compared if part.text == ends[0].metric), None)


def _group(name: str, columns: Sequence[str]) -> str:
    """Its value alone, where that is a word."""
    value = name.partition(" = ")[2]
    return value if len(columns) == 1 and _WORD.fullmatch(value) else name


def _name(node: Node, classes: Classes | None) -> str | None:
    match node:
        case Metric():
            return _metric_name(node, classes)
        case Subset(inner, _, text) if name := _name(inner, classes):
            return f"{name} where {text}"
        case ByGroup(operator, inner, columns, _, within) if name := _name(inner, classes):
            strata = f" within {column_words(within)}" if within else ""
            return f"{_ACROSS[operator]} {name} by {column_words(columns)}{strata}"
        case Operation("before", (inner,)) if name := _name(inner, classes):
            return f"earlier {name}"
        case Operation("+" | "-" as sign, (Operation("before") as first, Number(step))) if (
            name := _name(first, classes)
        ):
            size = f"{float(100 * step):g} points" if _unit(first) else f"{float(step):g}"
            words = f"{name} {'plus' if sign == '+' else 'less'} {size}"
            return words.replace(" 1 points", " 1 point")
        case Operation("/" | "-" | "max" | "min" as operator, operands):
            names = [_name(operand, classes) for operand in operands]
            simple = not any(isinstance(operand, Operation) for operand in operands)
            if all(names) and simple and len(names) == 2:
                return {
                    "/": "ratio of the {} to the {}",
                    "-": "{} less the {}",
                    "max": "larger of the {} and the {}",
                    "min": "smaller of the {} and the {}",
                }[operator].format(*names)
    return None


def _metric_name(metric: Metric, classes: Classes | None) -> str:
    name, of_class = plain_name(metric.name), metric.of_class
    if metric.amount:
        return f"{name}{' of' if metric.name == 'std' else ''} {metric.amount.text}"
    if metric.name == "selection_rate":
        # To be selected sounds good, so a decision that is not favorable goes by its name.
        if (
            classes
            and classes.favorable
            and classes.positive_decision not in classes.favorable_names
        ):
            of_class = of_class or classes.positive_decision
        name = f'share decided "{of_class}"' if of_class else name
    elif of_class:
        name += f' for the class "{of_class}"'
    column = metric.of_column or metric.of_score
    return f"{name} of {column}" if column else name


def _unit(node: Node) -> str:
    match node:
        case Metric(name) if CATALOGUE[name].family == "classes":
            rate = CATALOGUE[name].span == (0, 1) and not CATALOGUE[name].counts
            return "%" if rate and not name.endswith("f1") else ""
        case ByGroup("gap", inner):
            return " points" if _unit(inner) else ""
        case Subset(inner) | ByGroup("min" | "max" | "mean" | "geomean", inner):
            return _unit(inner)
        case Operation("-", (first, second)) if _unit(first) and _unit(first) == _unit(second):
            return " points"
        case Operation("min" | "max" | "abs" | "before", operands) if (
            len(set(map(_unit, operands))) == 1
        ):
            return _unit(operands[0])
    return ""
