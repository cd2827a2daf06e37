"""Split-conformal intervals that keep the model's varying width."""

import math
from dataclasses import dataclass

import numpy as np

from sbnn.errors import InputError, check_coverage
from sbnn.predictive.distribution import Predictive
from sbnn.shapes import Intervals, Vector

_LEVELS = (0.05, 0.5, 0.95)


@dataclass(frozen=True, eq=False)
class Conformal:
    """Sorted misses of the calibration rows: latent distances from the median, in half-widths."""

    misses: Vector
    levels: tuple[float, ...] = _LEVELS

    @classmethod
    def fit(cls, predictive: Predictive, y: Vector) -> "Conformal":
        link, (middle, below, above) = predictive.link, _yardsticks(predictive, _LEVELS)
        miss = link.to_latent(y) - middle
        # A value on a bound is covered by any interval that reaches that bound.
        too_low = np.where(y >= link.upper, 0, -miss / below)
        too_high = np.where(y <= link.lower, 0, miss / above)
        return cls(np.sort(np.maximum(np.maximum(too_low, too_high), 0)))

    def interval(self, predictive: Predictive, coverage: float) -> Intervals:
        rank = math.ceil(round((len(self.misses) + 1) * check_coverage(coverage), 9))
        if rank > len(self.misses):
            fewest = math.ceil(round(coverage / (1 - coverage), 6))
            raise InputError(
                f"A conformal interval of {100 * coverage:g}% needs at least {fewest} calibration "
                f"rows, and calibrate got {len(self.misses)}. Give it more, or ask for less."
            )
        reach = self.misses[rank - 1]
        middle, below, above = _yardsticks(predictive, self.levels)
        return predictive.link.to_target(np.c_[middle - reach * below, middle + reach * above])


def _yardsticks(predictive: Predictive, levels: tuple[float, ...]) -> tuple[Vector, Vector, Vector]:
    """The latent median, and how far the outer `levels` lie below and above it."""
    low, middle, high = predictive._latent().ppf(np.c_[list(levels)] + np.zeros(len(predictive)))
    return middle, middle - low, high - middle
