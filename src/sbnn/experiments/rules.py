"""Rules on the inputs, read from text. The text is parsed, and nothing in it is ever run."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sbnn.errors import InputError, listed
from sbnn.experiments.inputs import Input
from sbnn.experiments.logic import AtLeast, Linear, Test, level_starts
from sbnn.parsing.frames import label_of, loose
from sbnn.shapes import Vector

_LONGEST = 4000
TYPESET = str.maketrans(
    {"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "–": "-", "×": "*", "·": "*"}
    | dict(zip("“”‘’", "\"\"''", strict=True))
)
_RETIRED = "If it is retired, take it out of the rule too."
_QUOTED = r"""(?P<quote>["'`])(?P<text>.*?)(?P=quote)"""
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?![^\W\d])"
_SIGNS = r"[<>=!]=|\*\*|[-+*/()<>=^,\[\]]|(?:and|or|not|in)\b"


class Rule(NamedTuple):
    """The rule `weights @ x <relation> bound`, where `relation` is "==", "<=" or "<"."""

    text: str
    weights: Vector
    bound: float
    relation: str


class Condition(NamedTuple):
    """A rule that has levels or alternatives in it."""

    text: str
    test: Test


def texts_of(given: object, what: str) -> list[str]:
    texts = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(texts, list | tuple) or not all(isinstance(each, str) for each in texts):
        raise InputError(f"{what} must be a list of texts, not {given!r}.")
    return list(texts)


def read_rules(given: object, inputs: Sequence[Input]) -> tuple[list[Rule], list[Condition]]:
    rules, conditions, count = [], [], len(inputs)
    for text in texts_of(given, "rules"):
        for test in _demands(_Parser(text, inputs).parse()):
            if isinstance(test, Linear) and not test.weights[count:].any():
                rules.append(Rule(text, test.weights[:count], test.bound, test.relation))
            else:
                conditions.append(Condition(text, test))
    return rules, conditions


def _demands(test: Test) -> Iterator[Test]:
    """The parts that must all hold."""
    if isinstance(test, AtLeast) and test.needed == len(test.parts):
        for part in test.parts:
            yield from _demands(part)
    else:
        yield test


class _Parser:
    """Names and levels may hold spaces and signs, so Python's parser gets `w0`, `w1` and so on in
    place of these `words`."""

    def __init__(self, text: str, inputs: Sequence[Input]) -> None:
        self.text, self.inputs, self.words = text, inputs, list[str]()
        self.what = f"The rule {text[:200]!r}"
        self.places = {loose(own.name): at for at, own in enumerate(inputs)}
        self.starts = level_starts(inputs)

    def parse(self) -> Test:
        if len(self.text) > _LONGEST:
            size = f"{len(self.text):,} characters"
            raise InputError(f"{self.what} has {size}; the limit is {_LONGEST:,}.")
        names = sorted(self.places, key=len, reverse=True)
        spelt = "|".join(r"[\s_]+".join(map(re.escape, name.split())) for name in names)
        pattern = (
            rf"{_QUOTED}|(?P<name>{spelt})(?!\w)|(?P<number>{_NUMBER})|(?P<sign>{_SIGNS})"
            r"|(?P<word>\w+)|\S"
        )
        tokens = list(map(self._token, re.finditer(pattern, self.text.translate(TYPESET), re.I)))
        if "," in tokens and "in" not in tokens:
            advice = "Write decimals with a point, and put `in` or `not in` before a list."
            raise InputError(f"{self.what} cannot be read: it has ','. {advice}")
        try:
            with np.errstate(all="ignore"):
                return self._test(ast.parse(" ".join(tokens), mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError) as error:
            examples = '2 * a + b <= 10.5, or as in not (base == "KOH" and heat > 90)'
            raise InputError(f"{self.what} cannot be read. Write it as in {examples}.") from error

    def _token(self, match: re.Match[str]) -> str:
        if match["number"]:
            return f"{float(match['number']):.17e}".replace("inf", "1e999")
        if match["sign"]:
            return "==" if match["sign"] == "=" else match["sign"].lower()
        if not (word := match["text"] or match["name"] or match["word"]):
            raise InputError(f"{self.what} cannot be read: it has {match[0]!r}.")
        self.words.append(word)
        return f"w{len(self.words) - 1}"

    def _test(self, node: ast.expr) -> Test:
        match node:
            case ast.BoolOp(operation, values):
                parts = tuple(map(self._test, values))
                return AtLeast(len(parts) if isinstance(operation, ast.And) else 1, parts)
            case ast.UnaryOp(ast.Not(), operand):
                return self._test(operand).negated()
            case ast.Compare(first, relations, others):
                links = zip(pairwise([first, *others]), relations, strict=True)
                parts = tuple(self._compared(left, own, right) for (left, right), own in links)
                return AtLeast(len(parts), parts)
            case ast.BinOp() | ast.Name() | ast.Constant():
                raise InputError(f"{self.what} needs <=, >= or == between two sides.")
        raise SyntaxError

    def _compared(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> Test:
        match relation:
            case ast.NotEq():
                return self._compared(left, ast.Eq(), right).negated()
            case ast.NotIn():
                return self._compared(left, ast.In(), right).negated()
            case ast.In():
                values = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
                return AtLeast(1, tuple(self._compared(left, ast.Eq(), own) for own in values))
            case ast.Gt() | ast.GtE():
                left, right = right, left
            case ast.Eq() if level := self._is_level(left, right) or self._is_level(right, left):
                return level
        terms = self._terms(left) - self._terms(right)
        if not np.isfinite(terms).all():
            raise InputError(f"{self.what} divides by zero, or has a number that is too large.")
        if not terms[:-1].any():
            raise InputError(f"{self.what} depends on no input.")
        sign = {ast.Eq: "==", ast.Lt: "<", ast.Gt: "<"}.get(type(relation), "<=")
        return Linear(terms[:-1], -terms[-1], sign)

    def _is_level(self, name: ast.expr, value: ast.expr) -> Test | None:
        """If `name` is an input with levels, the test that it has this one."""
        at = self.places.get(loose(self._word(name) or ""))
        if at is None or not (own := self.inputs[at]).levels or not (word := self._word(value)):
            return None
        if (position := own.position(word)) is not None:
            return Linear(-self._unit(self.starts[at] + position)[:-1], -1.0, "<=")
        if (other := self.places.get(loose(word))) is None:
            known = f"The levels of {own.name!r} are {listed(own.levels)}"
            raise InputError(f"{self.what} has the unknown level {word!r}. {known}. {_RETIRED}")
        return None if own.amounts is not None else self._same_level(at, other)

    def _same_level(self, first: int, second: int) -> Test:
        both = []
        for at, level in enumerate(self.inputs[first].levels):
            if (twin := self.inputs[second].position(label_of(level))) is not None:
                pair = self._unit(self.starts[first] + at) + self._unit(self.starts[second] + twin)
                both.append(Linear(-pair[:-1], -2.0, "<="))
        return AtLeast(1, tuple(both))

    def _word(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name(name):
                return self.words[int(name[1:])]
            case ast.Constant(float(value)):
                return label_of(value)
        return None

    def _unit(self, at: int) -> Vector:
        return 1.0 * (np.arange(self.starts[-1] + 1) == at)

    def _amount(self, name: str) -> Vector:
        if (at := self.places.get(loose(name))) is None:
            known = listed(own.name for own in self.inputs)
            raise InputError(f"{self.what} has the unknown name {name!r}. The inputs are {known}.")
        if not (own := self.inputs[at]).levels:
            return self._unit(at)
        if own.amounts is None:
            raise InputError(
                f"{self.what} uses {own.name!r}, which has levels and no amounts. Compare it "
                f'with a level in quotes, as in {own.name} != "{own.levels[0]}".'
            )
        return np.pad(own.amounts, (self.starts[at], self.starts[-1] + 1 - self.starts[at + 1]))

    def _terms(self, node: ast.expr) -> Vector:
        """The weight of each input and of each level, and then a constant."""
        match node:
            case ast.Constant(float(value)):
                return value * self._unit(self.starts[-1])
            case ast.Name(name):
                return self._amount(self.words[int(name[1:])])
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                return self._terms(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, operation, right):
                a, b = self._terms(left), self._terms(right)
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
                raise InputError(
                    f"{self.what} is not linear: it may only add multiples of inputs. For a ratio "
                    "such as a / b <= 2, write a <= 2 * b."
                )
        raise SyntaxError
