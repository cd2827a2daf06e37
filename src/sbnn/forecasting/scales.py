"""The scales on which a series is read, and what kind of values it has."""

from enum import IntEnum

import numpy as np

from sbnn.shapes import Vector

# Zeros pile up from this many, and this share of the rows. Fewer are the end of a range.
_PILE, _PILE_SHARE = 3, 0.05
# Whole numbers that are nearly all above this are as good as continuous.
_LARGE_COUNT = 100
# As the user stated them, if they did.
Bounds = tuple[float, float] | None


class Scale(IntEnum):
    """Beside its level, in logarithms, or as whether it is other than zero."""

    PLAIN, LOG, NONZERO = range(3)

    def suits(self, y: Vector) -> bool:
        return {Scale.LOG: y.min() > 0, Scale.NONZERO: piled(y)}.get(self, True)

    def of(self, y: Vector) -> Vector:
        if self is Scale.NONZERO:
            return (y > 0).astype(float)
        return np.log(np.where(y > 0, y / level(y), 1)) if self is Scale.LOG else y / level(y)


def level(y: Vector) -> float:
    return float(np.mean(abs(y))) or 1.0


def piled(y: Vector) -> bool:
    return bool(
        y.min() == 0 and np.sum(y == 0) >= min(max(_PILE, _PILE_SHARE * len(y)), len(y) / 2)
    )


def kind_of(y: Vector, bounds: Bounds) -> str:
    """The name of its likelihood: "count", "hurdle", or "mixture" for a real number."""
    if y.min() < 0 or bounds not in (None, (0, np.inf)):
        return "mixture"
    if np.all(y % 1 == 0) and (not y.any() or np.quantile(y[y > 0], 0.1) < _LARGE_COUNT):
        return "count"
    return "hurdle" if piled(y) else "mixture"
