"""Split-conformal intervals that keep the model's varying width."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sbnn.errors import InputError
from sbnn.predictive.distribution import Predictive, check_coverage
from sbnn.shapes import Vector


@dataclass(frozen=True, eq=False)
class Conformal:
    """Sorted misses of the calibration rows: latent distances from the median, in half-widths."""

    misses: Vector

    @classmethod
    def fit(cls, predictive: Predictive, y: Vector) -> "Conformal":
        link, (middle, below, above) = predictive.link, _yardsticks(predictive)
        miss = link.to_latent(y) - middle
        # A value on a bound is covered by any interval that reaches that bound.
        too_low = np.where(y >= link.upper, 0, -miss / below)
        too_high = np.where(y <= link.lower, 0, miss / above)
        return cls(np.sort(np.maximum(np.maximum(too_low, too_high), 0)))

    def interval(self, predictive: Predictive, coverage: float) -> Float[np.ndarray, "rows 2"]:
        rank = math.ceil(round((len(self.misses) + 1) * check_coverage(coverage), 9))
        if rank > len(self.misses):
            fewest = math.ceil(round(coverage / (1 - coverage), 6))
            raise InputError(
                f"A conformal interval of {100 * coverage:g}% needs at least {fewest} calibration "
                f"rows, and calibrate got {len(self.misses)}. Give it more, or ask for less."
            )
        reach, (middle, below, above) = self.misses[rank - 1], _yardsticks(predictive)
        return predictive.link.to_target(np.c_[middle - reach * below, middle + reach * above])


def _yardsticks(predictive: Predictive) -> tuple[Vector, Vector, Vector]:
    """The latent median, and how far the 90% interval reaches below and above it."""
    levels = np.array([[0.05], [0.5], [0.95]]) + np.zeros(len(predictive))
    low, middle, high = predictive._latent().ppf(levels)
    return middle, middle - low, high - middle
