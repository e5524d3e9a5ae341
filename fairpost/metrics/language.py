"""The metric language: text to a tree of plain data (docs/metrics.md)."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import field, replace
from fractions import Fraction

from fairpost.errors import quote, suggestion
from fairpost.frozen import frozen
from fairpost.metrics.amounts import Amount
from fairpost.metrics.catalogue import ALIASES, CATALOGUE, MULTICALIBRATION, SHORTHANDS, WORST_CLASS
from fairpost.metrics.conditions import MIRRORED, Condition, condition_of, with_decision
from fairpost.metrics.syntax import ARITHMETIC, COMPARISONS, Syntax
from fairpost.names import distinct

ACROSS = ("gap", "ratio", "min", "max", "mean", "geomean")
EARLIER = "before"  # the operation that takes its figure on the rows of --against
_MAX_POWER = 100


@frozen
class Number:
    value: Fraction


@frozen
class Metric:
    name: str  # a key of the catalogue
    of_class: str | None = None
    of_column: str | None = None  # judge this column in place of the decision
    against: str | None = None  # churn's other column
    of_score: str | None = None  # judge this score in place of the model's
    amount: Amount | None = None  # what sum, average and std take
    adapts: bool = field(default=False, compare=False)  # to the task: see shorthands.py


@frozen
class Operation:
    operator: str  # + - * / ** abs min max, or EARLIER
    operands: tuple[Node, ...]


@frozen
class Subset:
    inner: Node
    condition: Condition
    text: str  # of the condition


@frozen
class ByGroup:
    operator: str  # one of ACROSS
    inner: Node
    columns: tuple[str, ...]
    text: str  # of the inner expression
    within: tuple[str, ...] = ()  # the columns of the strata that the groups are compared within
    denoised: bool = False  # the inner figure is a calibration error, to be cleared of its bias


Node = Number | Metric | Operation | Subset | ByGroup


@frozen
class Expression:
    text: str
    node: Node


@frozen
class Requirement:
    """`left sign right`, with a bare number always on the right."""

    text: str
    left: Expression
    sign: str  # < <= > >= ==
    right: Expression

    @property
    def difference(self) -> Expression:
        return Expression(self.text, Operation("-", (self.left.node, self.right.node)))


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Operation):
        for operand in node.operands:
            yield from walk(operand)
    elif isinstance(node, Subset | ByGroup):
        yield from walk(node.inner)


def reads_earlier(node: Node) -> bool:
    return any(isinstance(n, Operation) and n.operator == EARLIER for n in walk(node))


def has_strata(node: Node) -> bool:
    """Whether any comparison in it has `within=`."""
    return any(isinstance(n, ByGroup) and n.within for n in walk(node))


def parse_expression(text: str, *, earlier: bool = False) -> Expression:
    """`earlier` says that the run has the rows that `before(…)` reads."""
    syntax = Syntax(text)
    return _allowed(Expression(text, _node(syntax, syntax.tree())), earlier)


def parse_requirements(texts: Iterable[str], *, earlier: bool = False) -> list[Requirement]:
    """A chain such as `0.1 <= selection_rate <= 0.2` gives one requirement per sign."""
    found = [requirement for text in texts for requirement in _requirements(Syntax(text))]
    for requirement in found:
        _allowed(requirement.difference, earlier)
    return found


def _allowed(expression: Expression, earlier: bool) -> Expression:
    syntax = Syntax(expression.text)
    if not earlier and reads_earlier(expression.node):
        syntax.fail("before() needs the earlier rows. Give report or check --against FILE.")
    for node in walk(expression.node):
        if isinstance(node, ByGroup) and node.within and reads_earlier(node):
            syntax.fail("before() cannot stand inside a comparison with within=. Put it outside.")
    return expression


def _requirements(syntax: Syntax) -> Iterator[Requirement]:
    tree = syntax.tree()
    if not isinstance(tree, ast.Compare) or any(type(op) not in COMPARISONS for op in tree.ops):
        syntax.fail("a requirement is one comparison, such as gap(fpr, by=sex) <= 0.02.")
    sides = [
        Expression(syntax.written(side), _node(syntax, side))
        for side in (tree.left, *tree.comparators)
    ]
    for left, op, right in zip(sides, tree.ops, sides[1:], strict=False):
        sign = COMPARISONS[type(op)]
        text = syntax.text if len(sides) == 2 else f"{left.text} {sign} {right.text}"
        if not _has_metric(left):
            left, sign, right = right, MIRRORED.get(sign, sign), left
        if not _has_metric(left):
            syntax.fail("it names no metric, so it checks nothing.")
        yield Requirement(text, left, sign, right)


def _has_metric(expression: Expression) -> bool:
    return any(isinstance(node, Metric) for node in walk(expression.node))


def _node(syntax: Syntax, node: ast.expr) -> Node:
    if (number := syntax.number(node)) is not None:
        return Number(number)
    match node:
        case ast.Name(name):
            return _call(syntax, name, [], {})
        case ast.Call(ast.Name(name), arguments, keywords):
            return _call(syntax, name, arguments, {str(k.arg): k.value for k in keywords})
        case ast.UnaryOp(ast.USub(), operand):
            return Operation("-", (Number(Fraction(0)), _node(syntax, operand)))
        case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
            operands = (_node(syntax, left), _node(syntax, right))
            if isinstance(op, ast.Pow):
                return Operation("**", (operands[0], _exponent(syntax, operands[1])))
            return Operation(ARITHMETIC[type(op)], operands)
        case ast.Subscript(inner, condition):
            tested = with_decision(condition_of(syntax, condition))
            return Subset(_node(syntax, inner), tested, syntax.written(condition))
        case ast.Compare():
            syntax.fail("a comparison belongs in --require; here give only a figure.")
    syntax.fail(f"{quote(syntax.written(node))} is not part of the metric language.")


def _exponent(syntax: Syntax, node: Node) -> Number:
    match node:
        case Operation("/", (Number(top), Number(bottom))) if bottom:
            node = Number(top / bottom)
    if not isinstance(node, Number) or not 0 < abs(node.value) <= _MAX_POWER:
        syntax.fail(f"an exponent must be a number from -{_MAX_POWER} to {_MAX_POWER}, not 0.")
    return node


def _call(syntax: Syntax, typed: str, plain: list[ast.expr], named: dict[str, ast.expr]) -> Node:
    name = ALIASES.get(typed.lower(), typed.lower())
    if name in CATALOGUE:
        return _metric(syntax, name, plain, named)
    if name == MULTICALIBRATION:
        return _multicalibration(syntax, plain, named)
    if name == EARLIER:
        return _earlier(syntax, plain, named)
    if name in SHORTHANDS:
        return _shorthand(syntax, name, plain, named)
    if name in ACROSS and len(plain) == 1 and set(named) - {"within"} == {"by"}:
        inner, columns = _node(syntax, plain[0]), _columns(syntax, named["by"])
        return ByGroup(name, inner, columns, syntax.written(plain[0]), _strata(syntax, named))
    if not named and (len(plain) == 1 if name == "abs" else name in ("min", "max") and plain[1:]):
        return Operation(name, tuple(_node(syntax, operand) for operand in plain))
    if name in (*ACROSS, "abs"):
        syntax.fail(f"write it as {name}(tpr{' - 0.5' if name == 'abs' else ', by=sex'}).")
    known = [*CATALOGUE, *ALIASES, *SHORTHANDS, MULTICALIBRATION, *ACROSS, "abs", EARLIER]
    syntax.fail(f"no metric {quote(typed)}. {suggestion(typed, known)}")


def _metric(syntax: Syntax, name: str, plain: list[ast.expr], named: dict[str, ast.expr]) -> Metric:
    definition = CATALOGUE[name]
    of_column = syntax.named_column(named["of"]) if "of" in named else None
    if name == "churn":
        if len(plain) != 1 or set(named) - {"of"}:
            syntax.fail("churn needs the other column, as in churn(old_decision).")
        return Metric(name, None, of_column, syntax.named_column(plain[0]))
    if "by" in named or "within" in named:
        inner = f"{name}(COLUMN)" if definition.family == "amount" else name
        syntax.fail(f"to compare groups write gap({inner}, by=…), or ratio, min or max.")
    if definition.family == "amount":
        if len(plain) != 1 or named:
            syntax.fail(f"{name} takes one column, or arithmetic on columns: {name}(loan - fee).")
        return Metric(name, amount=Amount.parse(syntax, plain[0]))
    if len(plain) > definition.per_class or set(named) - {"of"}:
        takes = "a class in quotes and " if definition.per_class else ""
        syntax.fail(f"{name} takes only {takes}of=COLUMN.")
    of_class = syntax.value(plain[0]) if plain else None
    if definition.reads_score:
        return Metric(name, of_class, of_score=of_column)
    if of_column and not (definition.needs_decision or definition.counts):
        syntax.fail(f"{name} judges no decision and no score, so it takes no of=.")
    return Metric(name, of_class, of_column)


def _shorthand(
    syntax: Syntax, name: str, plain: list[ast.expr], named: dict[str, ast.expr]
) -> Node:
    groups = [*plain, *([named["by"]] if "by" in named else [])]
    if len(groups) != 1 or set(named) - {"by", "of", "within"}:
        syntax.fail(f"{name} needs one column or list, as in {name}(sex) or {name}([sex, race]).")
    operator, metrics = SHORTHANDS[name]
    of = {"of": named["of"]} if "of" in named else {}
    columns, strata = _columns(syntax, groups[0]), _strata(syntax, named)
    inner = (replace(_metric(syntax, m, [], of), adapts=name in WORST_CLASS) for m in metrics)
    parts = tuple(ByGroup(operator, metric, columns, metric.name, strata) for metric in inner)
    return parts[0] if len(parts) == 1 else Operation("max", parts)


def _earlier(syntax: Syntax, plain: list[ast.expr], named: dict[str, ast.expr]) -> Node:
    inner = _node(syntax, plain[0]) if len(plain) == 1 and not named else None
    if inner is None or reads_earlier(inner) or not _has_metric(Expression("", inner)):
        syntax.fail("before takes one figure, as in before(accuracy).")
    return Operation(EARLIER, (inner,))


def _multicalibration(syntax: Syntax, plain: list[ast.expr], named: dict[str, ast.expr]) -> Node:
    groups = [*plain, *named.values()]
    if len(groups) != 1 or set(named) - {"by"}:
        syntax.fail(f"{MULTICALIBRATION} takes only one column or list, as in by=[sex, race].")
    inner = Metric("calibration_error")
    return ByGroup("max", inner, _columns(syntax, groups[0]), inner.name, denoised=True)


def _strata(syntax: Syntax, named: dict[str, ast.expr]) -> tuple[str, ...]:
    return _columns(syntax, named["within"]) if "within" in named else ()


def _columns(syntax: Syntax, node: ast.expr) -> tuple[str, ...]:
    items = node.elts if isinstance(node, ast.List | ast.Tuple) and node.elts else [node]
    return distinct(map(syntax.named_column, items))
