"""The scales on which a series is read, and what kind of values it has."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from sbnn.shapes import Vector

# A series has a point mass at zero if it has at least this many zeros, and this share of them.
_PILE, _PILE_SHARE = 3, 0.05
# Whole numbers that are nearly all above this are treated as continuous.
_LARGE_COUNT = 100
# Counts are regular if their variance is under `_REGULAR` times a Poisson's. Each pair's ratio is
# capped at `_MOST_RATIO`, and the mean ratio is shrunk towards 1 by `_PRIOR_PAIRS` pseudo-pairs.
_REGULAR, _MOST_RATIO, _PRIOR_PAIRS = 0.7, 4.0, 10
# The target's range, or None if the user gave none.
Bounds = tuple[float, float] | None


class Scale(IntEnum):
    """A series over its mean absolute value, the logarithm of that, or an indicator of y > 0."""

    PLAIN, LOG, NONZERO = range(3)

    def suits(self, y: Vector) -> bool:
        return {Scale.LOG: y.min() > 0, Scale.NONZERO: piled(y)}.get(self, True)

    def of(self, y: Vector, unit: float | None = None) -> Vector:
        if self is Scale.NONZERO:
            return (y > 0).astype(float)
        relative = y / (unit or level(y))
        return np.log(np.where(y > 0, relative, 1)) if self is Scale.LOG else relative


def level(y: Vector) -> float:
    return float(np.mean(abs(y))) or 1.0


def piled(y: Vector) -> bool:
    return bool(
        y.min() == 0 and np.sum(y == 0) >= min(max(_PILE, _PILE_SHARE * len(y)), len(y) / 2)
    )


def kind_of(y: Vector, bounds: Bounds, lags: Iterable[int]) -> str:
    """The series' key in `KINDS`. The `lags` are the seasons' lengths in rows."""
    if y.min() < 0 or bounds not in (None, (0, np.inf)):
        return "mixture"
    if np.all(y % 1 == 0) and (not y.any() or np.quantile(y[y > 0], 0.1) < _LARGE_COUNT):
        return "regular count" if any(_repeats(y, lag) for lag in (1, *lags)) else "count"
    return "hurdle" if piled(y) else "mixture"


def _repeats(y: Vector, lag: int) -> bool:
    """Whether counts a and b that lie `lag` apart agree more closely than Poisson ones, for which
    (a - b)² / (a + b) has mean 1. A few large changes, as in a storm, do not decide it."""
    changes, sums = y[lag:] - y[:-lag], y[lag:] + y[:-lag]
    ratios = np.minimum(changes[sums > 0] ** 2 / sums[sums > 0], _MOST_RATIO)
    return bool(ratios.sum() + _PRIOR_PAIRS < _REGULAR * (len(ratios) + _PRIOR_PAIRS))
