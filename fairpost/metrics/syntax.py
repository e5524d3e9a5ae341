"""Safe access to Python's parser: text in, a bounded syntax tree out. Nothing is evaluated."""

import ast
import keyword
import math
import warnings
from fractions import Fraction
from typing import NoReturn
from unicodedata import is_normalized

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen

MAX_LENGTH = 4_000
MAX_DEPTH = 100
ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}


def value_text(value: str) -> str:
    """A literal that `Syntax.value` reads back as this text."""
    return '"' + "".join('\\"' if letter == '"' else repr(letter)[1:-1] for letter in value) + '"'


def column_text(name: str) -> str:
    """What `Syntax.column` reads back as this name. Python would rewrite some letters of others."""
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain and is_normalized("NFKC", name) else f"col({value_text(name)})"


@frozen
class Syntax:
    text: str

    def fail(self, problem: str) -> NoReturn:
        raise FairpostError(f"in {quote(self.text)}: {problem}")

    def tree(self) -> ast.expr:
        if len(self.text) > MAX_LENGTH:
            self.fail(f"it is longer than the limit of {MAX_LENGTH:,} characters.")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.source, mode="eval").body
        except SyntaxError as error:
            self.fail(
                f"{error.msg} at character {error.offset or 1}. Compare with ==, write 5% as "
                '0.05, put values in quotes, and write odd column names as col("Age Band").'
            )
        except (ValueError, RecursionError, MemoryError):
            self.fail("it cannot be read as an expression.")
        level: list[ast.AST] = [tree]
        for _ in range(MAX_DEPTH):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            self.fail(f"it nests deeper than the limit of {MAX_DEPTH}.")
        return tree

    @property
    def source(self) -> str:
        return self.text.replace("\n", " ").strip()

    def written(self, node: ast.AST) -> str:
        return ast.get_source_segment(self.source, node) or ""

    def number(self, node: ast.expr) -> Fraction | None:
        """A signed literal, as the decimal that was typed."""
        match node:
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                value = self.number(operand)
                return -value if value is not None and isinstance(sign, ast.USub) else value
            case ast.Constant(int() | float() as literal) if not isinstance(literal, bool):
                if abs(literal) > 1e300 or math.isnan(literal):
                    self.fail(f"{quote(self.written(node))} is too large.")
                return Fraction(repr(literal))
        return None

    def column(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name(name) | ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
                return name
        return None

    def named_column(self, node: ast.expr) -> str:
        """Where only a column can stand, its name may also be in plain quotes."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        return self.column(node) or self.fail(
            f"{quote(self.written(node))} is no plain name. Put it in quotes."
        )

    def value(self, node: ast.expr) -> str:
        """A group value or a class, as text."""
        match node:
            case ast.Constant(str() | bool() as literal):
                return str(literal)
        if self.number(node) is None:
            self.fail(f"put the value in quotes: {quote(self.written(node))}.")
        return self.written(node)
