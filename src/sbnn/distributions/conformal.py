"""Split-conformal intervals and sets that keep the model's varying width."""

import math
from dataclasses import dataclass

import numpy as np

from sbnn.distributions.classes import ClassProbabilities, Sets
from sbnn.distributions.non_negative import NonNegative
from sbnn.distributions.predictive import Predictive
from sbnn.errors import InputError, check_coverage
from sbnn.shapes import Intervals, Vector

_LEVELS = (0.05, 0.5, 0.95)
# Keeps rounding from moving a quantile to the wrong side of an atom, or out to infinity.
_SLACK = 1e-12


@dataclass(frozen=True, eq=False)
class Conformal:
    """The sorted nonconformity scores (`misses`) of the calibration rows.

    A real number scores its latent distance from the median, in half-widths of the 90% interval. A
    count or an amount scores max(P(Y < y), P(Y > y)), and a class 1 minus its probability.
    """

    misses: Vector
    levels: tuple[float, ...] = _LEVELS

    @classmethod
    def fit(cls, predictive: Predictive | ClassProbabilities, y: Vector) -> "Conformal":
        if isinstance(predictive, ClassProbabilities):
            return cls(np.sort(1 - np.exp(predictive.logpdf(y))))
        if isinstance(predictive, NonNegative):
            below, at_most = predictive.cdf(np.nextafter(y, -np.inf)), predictive.cdf(y)
            return cls(np.sort(np.maximum(below, 1 - at_most)))
        link, (middle, below, above) = predictive.link, _yardsticks(predictive, _LEVELS)
        miss = link.to_latent(y) - middle
        # A value on a bound is covered by any interval that reaches that bound.
        too_low = np.where(y >= link.upper, 0, -miss / below)
        too_high = np.where(y <= link.lower, 0, miss / above)
        return cls(np.sort(np.maximum(np.maximum(too_low, too_high), 0)))

    def interval(self, predictive: Predictive, coverage: float) -> Intervals:
        reach = self._reach(coverage)
        if isinstance(predictive, NonNegative):
            level = np.clip(reach + _SLACK, 0.5, 1 - _SLACK)
            return predictive.ppf([[1 - level], [level]]).T
        middle, below, above = _yardsticks(predictive, self.levels)
        ends = np.column_stack([middle - reach * below, middle + reach * above])
        return predictive.link.to_target(ends)

    def sets(self, chances: ClassProbabilities, coverage: float) -> Sets:
        """The conformal sets, each of which holds at least the row's likeliest class."""
        misses = 1 - chances.mean()
        return misses <= np.maximum(self._reach(coverage), misses.min(axis=1, keepdims=True))

    def _reach(self, coverage: float) -> float:
        rank = math.ceil(round((len(self.misses) + 1) * check_coverage(coverage), 9))
        if rank > len(self.misses):
            fewest = math.ceil(round(coverage / (1 - coverage), 6))
            raise InputError(
                f"A conformal interval of {100 * coverage:g}% needs at least {fewest} calibration "
                f"rows, and calibrate got {len(self.misses)}. Give it more, or lower the coverage."
            )
        return float(self.misses[rank - 1])


def _yardsticks(predictive: Predictive, levels: tuple[float, ...]) -> tuple[Vector, Vector, Vector]:
    """The latent median, and its distances to the quantiles at the first and last of `levels`."""
    low, middle, high = predictive._latent().ppf(np.c_[list(levels)] + np.zeros(len(predictive)))
    return middle, middle - low, high - middle
