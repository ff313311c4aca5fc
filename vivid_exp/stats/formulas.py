"""Arithmetic on named numbers, as a task file writes it. Nothing in it is run as code."""

import ast
import math
import operator
import re
from collections.abc import Mapping
from functools import cache

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_LONGEST = 500


@cache
def _parsed(formula: str) -> ast.expr:
    """Raises ValueError."""
    # Each name gets an underscore, because a grade may be called `pass`, which is a word of Python's.
    marked = re.sub(r"(?<![\w.])(?=[^\W\d])", "_", formula.strip())
    try:
        tree = ast.parse(marked if len(formula) <= _LONGEST else "", mode="eval").body
    except SyntaxError:
        tree = ast.Constant(None)
    for node in ast.walk(tree):
        is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
        if not (is_number or isinstance(node, (ast.BinOp, ast.Name, ast.Load, *_OPERATORS))):
            raise ValueError(f"a formula has only names, numbers, brackets and + - * /, unlike: {formula[:80]}")
    return tree


def names_in(formula: str) -> set[str]:
    return {node.id[1:] for node in ast.walk(_parsed(formula)) if isinstance(node, ast.Name)}


def value_of(formula: str, numbers: Mapping[str, float]) -> float:
    """NaN where the formula divides by 0."""

    def value(node: ast.expr) -> float:
        if isinstance(node, ast.BinOp):
            return float(_OPERATORS[type(node.op)](value(node.left), value(node.right)))
        return numbers[node.id[1:]] if isinstance(node, ast.Name) else float(ast.literal_eval(node))

    try:
        return value(_parsed(formula))
    except ZeroDivisionError:
        return math.nan
