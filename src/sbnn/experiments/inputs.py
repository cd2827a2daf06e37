"""What can be varied: a range, on a plain or a log scale and perhaps in steps, or a few levels."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn import limits
from sbnn.errors import InputError, listed
from sbnn.parsing.frames import as_frame, form_of, label_of, refuse
from sbnn.parsing.spelling import fold
from sbnn.shapes import Vector

Descriptors = Float[np.ndarray, "levels descriptors"]
# A setting is written to this many digits of its range, which no instrument exceeds.
_DIGITS = 5
# On a log scale, a past run at zero is taken as this share of the lowest setting.
_TRACE = 0.01
_FORMS = "[LOW, HIGH], or a table of low, high and perhaps step and log, or of levels"


@dataclass(frozen=True, eq=False)
class Input:
    """A setting that can be varied. A level is coded by its position among `levels`, and those past
    `high` are retired. `described` has any numbers that describe each level."""

    name: str
    low: float
    high: float
    step: float = 0.0
    log: bool = False
    levels: tuple[Any, ...] = ()
    described: Descriptors | None = None

    @property
    def amounts(self) -> Vector | None:
        """The levels, if they are numbers."""
        numbers = self.levels and all(map(is_number, self.levels))
        return np.array(self.levels, float) if numbers else None

    @property
    def descriptors(self) -> Descriptors | None:
        """Numbers that describe each level: the table's (NaN if retired), or a numeric level."""
        if self.described is None:
            return None if self.amounts is None else self.amounts[:, None]
        retired = len(self.levels) - len(self.described)
        return np.pad(self.described, [(0, retired), (0, 0)], constant_values=np.nan)

    def position(self, word: str) -> int | None:
        """The position of the level that `word` names, whatever its case or punctuation."""
        for spelt in (label_of, lambda level: fold(label_of(level)), _unspaced, _as_number):
            found = [at for at, level in enumerate(self.levels) if spelt(level) == spelt(word)]
            if len(found) == 1:
                return found[0]
        return None

    def held_at(self, value: float) -> "Input":
        return replace(self, low=value, high=value)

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


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _unspaced(level: Any) -> str:
    """A spelling under which X-Phos, X Phos and XPhos are equal."""
    return re.sub(r"(?<=[a-z])[\s_-]+(?=\w)", "", fold(label_of(level)))


def _as_number(level: Any) -> float:
    """The level as a number. A word gives NaN, which equals nothing."""
    try:
        return float(str(level).replace(",", "."))
    except ValueError:
        return np.nan


def significant(x: Any, digits: int = 13) -> np.ndarray:
    """Rounded to significant `digits`, by default just enough to remove floating-point error."""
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
    if form_of(levels) != "array":
        return _of_table(name, as_frame(levels))
    levels = levels.tolist() if isinstance(levels, np.ndarray | pd.Series | pd.Index) else levels
    labels = list(map(label_of, levels)) if isinstance(levels, list | tuple) else []
    if not 0 < len(labels) <= limits.CAMPAIGN_LEVELS or not all(labels):
        wanted = f"a list of 1 to {limits.CAMPAIGN_LEVELS} levels, none of them blank"
        raise InputError(f"The input {name!r} needs {wanted}.")
    if len(set(labels)) < len(labels):
        raise InputError(f"The input {name!r} has a level twice: {listed(levels)}.")
    return Input(name, 0.0, len(labels) - 1.0, 1.0, levels=tuple(levels))


def _of_table(name: str, table: pd.DataFrame) -> Input:
    """The first column has the levels, unless the index does."""
    labelled = table.index.name is not None or table.index.dtype.kind not in "iu"
    if table.empty and not labelled:
        raise InputError(f"The table of levels for {name!r} is empty.")
    levels, cells = (table.index, table) if labelled else (table.iloc[:, 0], table.iloc[:, 1:])
    refuse(np.asarray(levels.isna()), pd.Series(levels, name=name), "Each row needs its level")
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    for column in cells:
        faulty = (cells[column].notna() & ~np.isfinite(numbers[column])).to_numpy()
        refuse(faulty, cells[column], f"The descriptors of {name!r} must be numbers")
    described = numbers.dropna(axis=1, how="all").to_numpy()
    return replace(_of_levels(name, levels), described=described if described.size else None)
