"""What can be varied: a range, on a plain or a log scale and perhaps in steps, or a few levels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.errors import InputError, listed
from sbnn.parsing.frames import label_of
from sbnn.shapes import Vector

# A setting is written to this many digits of its range, which no instrument exceeds.
_DIGITS = 5
# On a log scale, a past run at zero is taken as this share of the lowest setting.
_TRACE = 0.01
_FORMS = "[LOW, HIGH], or a table of low, high and perhaps step and log, or of levels"


@dataclass(frozen=True)
class Input:
    """A level is its position among `levels`, and so a number in steps of 1."""

    name: str
    low: float
    high: float
    step: float = 0.0
    log: bool = False
    levels: tuple[Any, ...] = ()

    def to_unit(self, x: Vector) -> Vector:
        if self.log:
            return np.log(np.maximum(x / self.low, _TRACE)) / (np.log(self.high / self.low) or 1)
        return (x - self.low) / (self.high - self.low or abs(self.low) or 1)

    def from_unit(self, share: Vector) -> Vector:
        if self.log:
            return self.low * (self.high / self.low) ** share
        return self.low + share * (self.high - self.low)

    def draw(self, rng: np.random.Generator, count: int) -> Vector:
        if self.step and not self.log:
            steps = round((self.high - self.low) / self.step)
            return self.low + self.step * rng.integers(steps + 1, size=count)
        return self.from_unit(rng.random(count))

    def rounded(self, x: Vector) -> Vector:
        size = np.clip(x, self.low, self.high) if self.log else self.high - self.low or 1
        grain = self.step or 10 ** (np.floor(np.log10(size)) + 1 - _DIGITS)
        start = self.low if self.step else 0
        return np.clip(start + grain * np.rint((x - start) / grain), self.low, self.high)

    def shown(self, x: Vector) -> pd.Series:
        if self.levels:
            return pd.Series([self.levels[int(at)] for at in x])
        whole = self.step >= 1 and self.step % 1 == self.low % 1 == 0 and np.all(abs(x) < 2**53)
        return pd.Series(x.astype(int) if whole else x)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def significant(x: Any, digits: int = 13) -> np.ndarray:
    """Without the last digits, in which sums of decimals differ from what one would write."""
    return np.array([float(f"{each:.{digits}g}") for each in np.ravel(x)]).reshape(np.shape(x))


def read_inputs(given: Any) -> tuple[Input, ...]:
    if not isinstance(given, Mapping) or not given:
        raise InputError(f"inputs must give each input's name with {_FORMS}.")
    if len(given) > limits.CAMPAIGN_INPUTS:
        raise InputError(f"There are {len(given):,} inputs; the limit is {limits.CAMPAIGN_INPUTS}.")
    return tuple(_input(str(name), form) for name, form in given.items())


def _input(name: str, form: Any) -> Input:
    if isinstance(form, list | tuple) and all(isinstance(each, str | bool) for each in form):
        form = {"levels": form}
    elif isinstance(form, list | tuple) and len(form) == 2:
        form = {"low": form[0], "high": form[1]}
    keys = {str(k).lower(): v for k, v in form.items()} if isinstance(form, Mapping) else {}
    if set(keys) == {"levels"}:
        return _of_levels(name, keys["levels"])
    if not {"low", "high"} <= set(keys) <= {"low", "high", "step", "log"}:
        raise InputError(f"The input {name!r} takes {_FORMS}, not {form!r}.")
    low, high, step, log = keys["low"], keys["high"], keys.get("step", 0), keys.get("log", False)
    if not all(map(is_number, (low, high, step))) or log not in (True, False):
        raise InputError(f"The input {name!r} needs numbers, and true or false for log: {form!r}.")
    faults = {
        f"a low of {low:g}, above its high of {high:g}": low > high,
        f"a log scale, so its low must be above zero, not {low:g}": log and low <= 0,
        f"a step of {step:g}, which does not fit its range": step < 0 or step > high - low > 0,
    }
    for fault in (fault for fault, found in faults.items() if found):
        raise InputError(f"The input {name!r} has {fault}.")
    top = low + step * math.floor((high - low) / step + 1e-9) if step else high
    return Input(name, float(low), float(significant(top) if step else top), float(step), bool(log))


def _of_levels(name: str, levels: Any) -> Input:
    labels = list(map(label_of, levels)) if isinstance(levels, list | tuple) else []
    if not 0 < len(labels) <= limits.INPUT_LEVELS or not all(labels):
        wanted = f"a list of 1 to {limits.INPUT_LEVELS} levels, none of them blank"
        raise InputError(f"The input {name!r} needs {wanted}.")
    if len(set(labels)) < len(labels):
        raise InputError(f"The input {name!r} has a level twice: {listed(levels)}.")
    return Input(name, 0.0, len(labels) - 1.0, 1.0, levels=tuple(levels))
