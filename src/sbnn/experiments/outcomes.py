"""What is measured: the goals, and the limits that a run should meet."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sbnn import limits
from sbnn.errors import InputError
from sbnn.experiments.inputs import is_number
from sbnn.experiments.rules import comparisons, texts_of
from sbnn.parsing.frames import loose
from sbnn.shapes import Mask, Values

_SIGNS = {
    **dict.fromkeys(("max", "maximum", "maximise", "maximize", "highest"), 1),
    **dict.fromkeys(("min", "minimum", "minimise", "minimize", "lowest"), -1),
}


@dataclass(frozen=True)
class Outcome:
    """A goal has a `sign`, 1 for the highest and -1 for the lowest, or a `value` to hit."""

    name: str
    sign: int = 0
    value: float | None = None
    low: float = -np.inf
    high: float = np.inf

    @property
    def is_goal(self) -> bool:
        return bool(self.sign) or self.value is not None

    @property
    def is_limited(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    def merit(self, y: Values) -> Values:
        """Higher is better."""
        return self.sign * y if self.value is None else -abs(y - self.value)

    def meets(self, y: Values) -> Mask:
        """A value that was not measured meets no limit."""
        return (self.low <= y) & (y <= self.high) | (not self.is_limited)


def read_outcomes(goals: Any, bounds: Any) -> tuple[Outcome, ...]:
    """The goals come first."""
    if not isinstance(goals, Mapping) or not goals:
        raise InputError('goals must give each goal\'s column with "max", "min" or a value to hit.')
    found = {loose(str(name)): _goal(str(name), goal) for name, goal in goals.items()}
    if len(found) < len(goals):
        raise InputError("Two goals have the same name.")
    for text in texts_of(bounds, "limits"):
        for name, low, high in _limits(text):
            if loose(name) not in found and any(
                sign in name for sign in ("*", " + ", " - ", " / ")
            ):
                raise InputError(f"The limit {text!r} is on a formula. Give that its own column.")
            own = found.get(loose(name), Outcome(name))
            own = found[loose(name)] = replace(own, low=max(own.low, low), high=min(own.high, high))
            if own.low >= own.high:
                raise InputError(f"The limits on {name!r} leave it no room, with {text!r}.")
    for kind, count, most in (("goals", goals, limits.GOALS), ("outcomes", found, limits.TARGETS)):
        if len(count) > most:
            raise InputError(f"There are {len(count)} {kind}; the limit is {most}.")
    return tuple(found.values())


def _goal(name: str, goal: Any) -> Outcome:
    if is_number(goal):
        return Outcome(name, value=float(goal))
    if str(goal).strip().lower() not in _SIGNS:
        raise InputError(f'The goal {name!r} takes "max", "min" or a number, not {goal!r}.')
    return Outcome(name, _SIGNS[goal.strip().lower()])


def _limits(text: str) -> list[tuple[str, float, float]]:
    what, found = f"The limit {text[:200]!r}", []
    for left, relation, right in comparisons(text, what):
        low, high = _number(left), _number(right)
        if relation == "==":
            raise InputError(f"{what} asks for one exact value. Give a range, or make it a goal.")
        if low is not None and high is None:
            found.append((right, np.nextafter(low, np.inf) if relation == "<" else low, np.inf))
        elif high is not None and low is None:
            found.append((left, -np.inf, np.nextafter(high, -np.inf) if relation == "<" else high))
        else:
            raise InputError(f"{what} must compare a column with a number, as in slump >= 8.5.")
    return [(name.strip("`'\""), low, high) for name, low, high in found]


def _number(text: str) -> float | None:
    try:
        return value if np.isfinite(value := float(text)) else None
    except ValueError:
        return None
