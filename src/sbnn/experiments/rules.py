"""Linear rules on the inputs, read from text. The text is parsed, and nothing in it is ever run."""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sbnn.errors import InputError, listed
from sbnn.experiments.inputs import Input
from sbnn.parsing.frames import loose
from sbnn.shapes import Vector

_LONGEST = 4000
_COMPARISON = re.compile(r"(<=|>=|==|[<>=])")
_TYPESET = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "–": "-", "×": "*", "·": "*"})
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


class Rule(NamedTuple):
    """`weights @ x` stands to the `bound` in this `relation`: "==", "<=" or "<"."""

    text: str
    weights: Vector
    bound: float
    relation: str


class Comparison(NamedTuple):
    left: str
    relation: str
    right: str


def texts_of(given: object, what: str) -> list[str]:
    texts = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(texts, list | tuple) or not all(isinstance(each, str) for each in texts):
        raise InputError(f"{what} must be a list of texts, not {given!r}.")
    return list(texts)


def comparisons(text: str, what: str) -> list[Comparison]:
    """One for each link of a chain such as `1 <= a < 2`, with the lower side on the left."""
    parts = _COMPARISON.split(text.translate(_TYPESET))
    sides, found = [side.strip() for side in parts[::2]], []
    if len(sides) < 2 or not all(sides):
        raise InputError(f"{what} needs <=, >= or == between two sides.")
    for (left, right), sign in zip(pairwise(sides), parts[1::2], strict=True):
        relation = "==" if sign == "=" else sign.replace(">", "<")
        found.append(Comparison(*(left, relation, right)[:: -1 if ">" in sign else 1]))
    return found


def read_rules(given: object, inputs: Sequence[Input]) -> list[Rule]:
    return [rule for text in texts_of(given, "rules") for rule in _rules(text, inputs)]


def _rules(text: str, inputs: Sequence[Input]) -> list[Rule]:
    what, rules = f"The rule {text[:200]!r}", []
    if len(text) > _LONGEST:
        raise InputError(f"{what} has {len(text):,} characters; the limit is {_LONGEST:,}.")
    for left, relation, right in comparisons(_numbered(text, inputs, what), what):
        try:
            with np.errstate(all="ignore"):
                sides = (ast.parse(side, mode="eval").body for side in (left, right))
                terms = np.subtract(*(_terms(side, inputs, what) for side in sides))
        except (SyntaxError, RecursionError, MemoryError) as error:
            example = "2 * a + b <= 10.5"
            raise InputError(f"{what} cannot be read. Write it as in {example}.") from error
        if not np.isfinite(terms).all():
            raise InputError(f"{what} divides by zero, or has a number that is too large.")
        if not terms[:-1].any():
            raise InputError(f"{what} depends on no input.")
        rules.append(Rule(text, terms[:-1], -terms[-1], relation))
    return rules


def _numbered(text: str, inputs: Sequence[Input], what: str) -> str:
    """With `x0`, `x1` and so on for the inputs, whose names may hold spaces and signs."""
    places = {loose(own.name): at for at, own in enumerate(inputs)}
    spelt = (r"[\s_]+".join(map(re.escape, n.split())) for n in sorted(places, key=len)[::-1])
    name = rf"[`'\"]?(?P<name>{'|'.join(spelt)})[`'\"]?(?!\w)"

    def numbered(match: re.Match[str]) -> str:
        if match["number"]:
            return f" {float(match['number']):.17e} ".replace("inf", "1e999")
        if match["name"] and loose(match["name"]) in places:
            return f" x{places[loose(match['name'])]} "
        known = listed(own.name for own in inputs)
        raise InputError(f"{what} has the unknown name {match[0]!r}. The inputs are {known}.")

    if stray := re.search(
        r"[^\w\s.+\-*/()<>=^]", re.sub(name, "", text.translate(_TYPESET), flags=re.I)
    ):
        raise InputError(f"{what} cannot be read: it has {stray[0]!r}.")
    words = rf"{name}|(?P<number>{_NUMBER})|\w+"
    return " ".join(re.sub(words, numbered, text.translate(_TYPESET), flags=re.I).split())


def _terms(node: ast.expr, inputs: Sequence[Input], what: str) -> Vector:
    """Each input's weight, and then a constant."""
    one_hot = np.eye(len(inputs) + 1)
    match node:
        case ast.Constant(float(value)):
            return value * one_hot[-1]
        case ast.Name(name):
            if (own := inputs[int(name[1:])]).levels:
                raise InputError(f"{what} uses {own.name!r}, which has levels and no amounts.")
            return one_hot[int(name[1:])]
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _terms(operand, inputs, what) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, operation, right):
            a, b = _terms(left, inputs, what), _terms(right, inputs, what)
            match operation, bool(a[:-1].any()), bool(b[:-1].any()):
                case ast.Add(), _, _:
                    return a + b
                case ast.Sub(), _, _:
                    return a - b
                case ast.Mult(), False, _:
                    return a[-1] * b
                case ast.Mult(), _, False:
                    return a * b[-1]
                case ast.Div(), _, False:
                    return a / b[-1]
            ratio = "For a ratio such as a / b <= 2, write a <= 2 * b."
            raise InputError(f"{what} is not linear: it may only add multiples of inputs. {ratio}")
    raise SyntaxError
