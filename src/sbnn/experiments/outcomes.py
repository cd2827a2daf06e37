"""What is measured: the goals, and the limits that a run should meet."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from sbnn import limits
from sbnn.errors import InputError, listed
from sbnn.experiments.inputs import is_number
from sbnn.experiments.rules import TYPESET, texts_of
from sbnn.parsing.frames import loose
from sbnn.settings import bounds_of
from sbnn.shapes import Mask, Values

PASS = "pass"
_SIGNS = {
    **dict.fromkeys(("max", "maximum", "maximise", "maximize", "highest", PASS), 1),
    **dict.fromkeys(("min", "minimum", "minimise", "minimize", "lowest"), -1),
}
_KEYS, _KINDS = ("aim", "range", "kind", "margin"), ("number", "count", "log")
_COMPARISON = re.compile(r"(<=|>=|==|!=|[<>=])")
_QUOTES = "`'\""


@dataclass(frozen=True)
class Outcome:
    """A goal has a `sign`, 1 for the highest and -1 for the lowest, or a `value` to hit. `low` and
    `high` are limits to meet, and no result can leave the `range`. A gain under the `margin` does
    not matter.

    An outcome of two classes is 1 where it passes. It passes where it equals `word` or, if `wanted`
    is false, where it does not.
    """

    name: str
    sign: int = 0
    value: float | None = None
    low: float = -np.inf
    high: float = np.inf
    range: tuple[float, float] = (-np.inf, np.inf)
    kind: str | None = None
    margin: float | None = None
    word: str | None = None
    wanted: bool = True

    @property
    def is_goal(self) -> bool:
        return bool(self.sign) or self.value is not None

    @property
    def is_limited(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    @property
    def predicted(self) -> list[str]:
        """The names of its columns among the suggestions."""
        suffixes = ("chance",) if self.word else ("mean", "lower", "upper")
        return [f"{self.name}_{suffix}" for suffix in suffixes]

    def merit(self, y: Values) -> Values:
        """Higher is better."""
        return self.sign * y if self.value is None else -abs(y - self.value)

    def meets(self, y: Values) -> Mask:
        """A value that was not measured meets no limit."""
        return (self.low <= y) & (y <= self.high) | (not self.is_limited)


def read_outcomes(goals: Any, bounds: Any) -> tuple[Outcome, ...]:
    """The outcomes that the goals and limits name, with the goals first."""
    given = goals if isinstance(goals, Mapping) else {}
    found = {loose(str(name)): _goal(str(name), goal) for name, goal in given.items()}
    if len(found) < len(given):
        raise InputError("Two goals have the same name.")
    if not (aims := [own for own in found.values() if own.is_goal]):
        raise InputError('goals must give each goal\'s column with "max", "min" or a value to hit.')
    for text in texts_of(bounds, "limits"):
        for new in _limits(text):
            if loose(new.name) not in found and re.search(r"\*| [-+/] ", new.name):
                raise InputError(f"The limit {text!r} is on a formula. Give that its own column.")
            own = found.get(loose(new.name), new)
            own = replace(own, low=max(own.low, new.low), high=min(own.high, new.high))
            if own.low >= own.high or own.low > own.range[1] or own.high < own.range[0]:
                raise InputError(f"The limits on {own.name!r} leave it no room, with {text!r}.")
            if own.word and (own.word, own.wanted) != (new.word, new.wanted):
                raise InputError(f"{own.name!r} has two classes, and takes one limit on them.")
            found[loose(own.name)] = replace(own, word=new.word, wanted=new.wanted)
    if idle := [own.name for own in found.values() if not (own.is_goal or own.is_limited)]:
        raise InputError(f"The goal {listed(idle)} needs an aim, or a limit.")
    for kind, count, most in (("goals", aims, limits.GOALS), ("outcomes", found, limits.TARGETS)):
        if len(count) > most:
            raise InputError(f"There are {len(count)} {kind}; the limit is {most}.")
    return tuple(sorted(found.values(), key=lambda own: not own.is_goal))


def _goal(name: str, goal: Any) -> Outcome:
    given: Any = goal if isinstance(goal, Mapping) else {"aim": str(goal) if goal is None else goal}
    keys, what = {str(key).lower(): own for key, own in given.items()}, f"The goal {name!r}"
    if unknown := [key for key in keys if key not in _KEYS]:
        raise InputError(f"{what} has the unknown key {listed(unknown)}. It takes {listed(_KEYS)}.")
    aim, kind, margin = map(keys.get, ("aim", "kind", "margin"))
    if kind not in (None, *_KINDS):
        raise InputError(f"{what} takes as its kind one of {listed(_KINDS)}, not {kind!r}.")
    if margin is not None and not (is_number(margin) and margin >= 0):
        raise InputError(f"{what} takes as its margin a number of at least 0, not {margin!r}.")
    own = Outcome(name, range=_range(what, keys.get("range")), kind=kind, margin=margin)
    if is_number(aim) and not own.range[0] <= aim <= own.range[1]:
        raise InputError(f"{what} aims at {aim:g}, which is outside its range.")
    if aim is None or is_number(aim):
        return replace(own, value=aim and float(aim))
    if (word := str(aim).strip().lower()) not in _SIGNS:
        raise InputError(f'{what} takes "max", "min", "pass" or a number, not {aim!r}.')
    return replace(own, sign=_SIGNS[word], word=PASS if word == PASS else None)


def _range(what: str, given: Any) -> tuple[float, float]:
    try:
        return bounds_of(given)
    except InputError as error:
        raise InputError(f"{what} takes as its range [LOW, HIGH], not {given!r}.") from error


def _limits(text: str) -> Iterator[Outcome]:
    """An outcome with one limit for each comparison in a chain such as `1 <= a < 2`."""
    what, parts = f"The limit {text[:200]!r}", _COMPARISON.split(text.translate(TYPESET))
    sides = [side.strip() for side in parts[::2]]
    if any(re.search(r"\s(and|or)\s", side) for side in sides[1:-1]):
        raise InputError(f"{what} joins two limits. List each alone, and all must be met.")
    if len(sides) < 2 or not all(sides):
        raise InputError(f"{what} needs <=, >= or == between two sides.")
    for pair, sign in zip(pairwise(sides), parts[1::2], strict=True):
        left, right = pair[::-1] if ">" in sign else pair
        low, high, strict = _number(left), _number(right), "=" not in sign
        left, right = left.strip(_QUOTES), right.strip(_QUOTES)
        if sign in ("=", "==", "!="):
            if low is not None or high is not None:
                advice = "Give a range, or make it a goal."
                raise InputError(f"{what} asks for one exact value. {advice}")
            yield Outcome(left, low=0.5, word=right, wanted=sign != "!=")
        elif low is not None and high is None:
            yield Outcome(right, low=np.nextafter(low, np.inf) if strict else low)
        elif high is not None and low is None:
            yield Outcome(left, high=np.nextafter(high, -np.inf) if strict else high)
        else:
            raise InputError(f"{what} must compare a column with a number, as in slump >= 8.5.")


def _number(text: str) -> float | None:
    try:
        return value if np.isfinite(value := float(text)) else None
    except ValueError:
        return None
