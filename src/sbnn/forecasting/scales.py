"""The scales on which a series is read, and what kind of values it has."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from sbnn.shapes import Vector

# Zeros pile up from this many, and this share of the rows. Fewer are the end of a range.
_PILE, _PILE_SHARE = 3, 0.05
# Whole numbers that are nearly all above this are as good as continuous.
_LARGE_COUNT = 100
# Counts are regular under this share of a Poisson's scatter. So many Poisson pairs are counted in.
_REGULAR, _MOST_RATIO, _PRIOR_PAIRS = 0.7, 4.0, 10
# As the user stated them, if they did.
Bounds = tuple[float, float] | None


class Scale(IntEnum):
    """Beside its level, in logarithms, or as whether it is other than zero."""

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
    """One of `KINDS`. The `lags` are the seasons, in rows."""
    if y.min() < 0 or bounds not in (None, (0, np.inf)):
        return "mixture"
    if np.all(y % 1 == 0) and (not y.any() or np.quantile(y[y > 0], 0.1) < _LARGE_COUNT):
        return "regular count" if any(_repeats(y, lag) for lag in (1, *lags)) else "count"
    return "hurdle" if piled(y) else "mixture"


def _repeats(y: Vector, lag: int) -> bool:
    """Whether counts come back more closely than Poisson ones, for which (a - b)² / (a + b) has the
    mean 1. A few large changes, as in a storm, do not decide it."""
    changes, sums = y[lag:] - y[:-lag], y[lag:] + y[:-lag]
    ratios = np.minimum(changes[sums > 0] ** 2 / sums[sums > 0], _MOST_RATIO)
    return bool(ratios.sum() + _PRIOR_PAIRS < _REGULAR * (len(ratios) + _PRIOR_PAIRS))
