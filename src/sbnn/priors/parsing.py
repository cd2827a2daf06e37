"""Kernels and formulas from text. The text is parsed, and never run."""

import ast
from collections.abc import Callable
from datetime import timedelta
from operator import add, mul, truediv
from typing import Any

from sbnn import kernels
from sbnn.errors import InputError, listed
from sbnn.kernels.base import Expression
from sbnn.priors.formula import Formula

_KERNELS = [name for name in kernels.__all__ if name != "Kernel"]
_CALLS: dict[str, Callable[..., Any]] = {name.lower(): getattr(kernels, name) for name in _KERNELS}
_CALLS |= {"timedelta": timedelta, "matérn": kernels.Matern, "formula": Formula}
_LONGEST = 20_000
_UNREADABLE = SyntaxError, TypeError, ValueError, ArithmeticError, RecursionError, MemoryError


def parse_prior(text: str) -> Expression | Formula:
    """The prior that the same text would give in Python."""
    if len(text) > _LONGEST:
        raise InputError(f"The prior has {len(text):,} characters; the limit is {_LONGEST:,}.")
    try:
        prior = _value(ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body)
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"Cannot read the prior {text[:200]!r}: {error}") from error
    if not isinstance(prior, Expression | Formula):
        raise InputError(
            f"The prior must be a kernel, such as RBF(), or a Formula, not {text[:200]!r}."
        )
    return prior


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, ast.Add() | ast.Mult() | ast.Div() as operator, right):
            a, b = _value(left), _value(right)
            if isinstance(a, str | bytes | list) or isinstance(b, str | bytes | list):
                raise TypeError("only kernels, numbers and durations can be combined")
            return {ast.Add: add, ast.Mult: mul, ast.Div: truediv}[type(operator)](a, b)
        case ast.Call(
            ast.Name(name) | ast.Attribute(ast.Name("kernels" | "priors" | "datetime"), name)
        ):
            if name.lower() not in _CALLS:
                raise InputError(f"Unknown kernel {name!r}. The kernels are {listed(_KERNELS)}.")
            settings = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
            return _CALLS[name.lower()](*map(_value, node.args), **settings)
        case ast.Name(name):
            raise InputError(
                f"Unknown name {name!r} in the prior. A kernel takes brackets, as in RBF(), and a "
                "column takes quotes, as in columns='age'."
            )
    raise InputError(f"A prior holds kernels joined by + and *, not {ast.unparse(node)[:80]!r}.")
