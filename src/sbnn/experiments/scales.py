"""The likelihood and the scale on which each outcome is modelled."""

from typing import NamedTuple

import numpy as np

from sbnn.experiments.outcomes import Outcome
from sbnn.shapes import Values, Vector

# Whole numbers are counts if zero is within two standard deviations, and most are under this.
_SMALL_COUNT = 20
# Results are spread over decades if the ninth decile is this many times the first.
_DECADES = 100
# A log compresses the top, so a maximised goal needs a maximum this many times its median too.
_TOP_OVER_MEDIAN = 30


class Scale(NamedTuple):
    """`bounds` are in the user's units."""

    likelihood: str
    bounds: tuple[float, float]
    log: bool = False

    def to_model(self, y: Values) -> Values:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0)) if self.log else y

    def to_user(self, z: Values) -> Values:
        return np.clip(np.exp(np.minimum(z, 700)), *self.bounds) if self.log else z


def scale_of(outcome: Outcome, y: Vector, sides: Vector) -> Scale:
    """The scale that the outcome states, or else the one that its results `y` suggest."""
    exact, y = y[(sides == 0) & ~np.isnan(y)], y[~np.isnan(y)]
    lower, upper = outcome.range
    free = outcome.kind is None and upper == np.inf and lower <= 0 <= y.min()
    if outcome.word or (free and set(y) == {0, 1}):
        return Scale("binary", (0, 1))
    small = np.median(y) < _SMALL_COUNT and y.mean() < 2 * y.std()
    if upper == np.inf and (outcome.kind == "count" or (free and small and not np.any(exact % 1))):
        return Scale("count", (0, np.inf))
    bottom, median, top = np.quantile(y, [0.1, 0.5, 0.9])
    spread = free and y.min() > 0 and top > _DECADES * bottom
    if outcome.kind == "log" or (
        spread and (outcome.sign <= 0 or y.max() > _TOP_OVER_MEDIAN * median)
    ):
        return Scale("gaussian", (max(lower, 0), upper), log=True)
    return Scale("gaussian", (0 if spread else lower, upper))
