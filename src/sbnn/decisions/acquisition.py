"""Picking a batch greedily from a joint posterior whose first rows are already under way."""

import numpy as np
from scipy.special import erfcx, ndtr

from sbnn.numerics.linalg import squared_norms
from sbnn.predictive import Predictive
from sbnn.predictive.gaussian_mixture import GaussianMixture
from sbnn.shapes import Gram, Positions, Values, Vector

_FANTASIES = 256


def most_improving(
    excess: Vector, covariance: Gram, under_way: int, count: int, rng: np.random.Generator
) -> Positions:
    """By each row's mean `excess` over the best. The function's values at the rows picked so far
    are sampled, and what one more row would add to their maximum has a closed form."""
    means = np.tile(excess, (_FANTASIES, 1))
    records, posterior = np.zeros(_FANTASIES), _Shrinking(covariance)
    for step in range(under_way + count):
        row = step
        if step >= under_way:
            gains = log_expected_excess(means - records[:, None], posterior.variance)
            row = posterior.best_open(np.logaddexp.reduce(gains, axis=0))
        half = rng.standard_normal(_FANTASIES // 2)
        means += np.outer(rng.permutation(np.r_[half, -half]), posterior.observe(row, 0.0))
        records = np.maximum(records, means[:, row])
    return np.array(posterior.observed[under_way:])


def most_informative(rows: Predictive, covariance: Gram, under_way: int, count: int) -> Positions:
    """Each row is the one whose noisy result takes the most variance from all the candidates."""
    noise = GaussianMixture(rows.weights, rows.offsets, rows.variances).moments()[1]
    posterior = _Shrinking(covariance)
    for step in range(under_way + count):
        gains = squared_norms(posterior.covariance[:, under_way:]) / (posterior.variance + noise)
        row = step if step < under_way else posterior.best_open(gains)
        posterior.observe(row, noise[row])
    return np.array(posterior.observed[under_way:])


class _Shrinking:
    """A covariance, conditioned on one row after another."""

    def __init__(self, covariance: Gram) -> None:
        self.covariance, self.observed = covariance.copy(), list[int]()
        self.floor = 1e-10 * covariance.diagonal().max() + 1e-300

    @property
    def variance(self) -> Vector:
        return np.maximum(self.covariance.diagonal(), self.floor)

    def best_open(self, gains: Vector) -> int:
        rows = np.setdiff1d(np.arange(len(gains)), self.observed)
        return int(rows[gains[rows].argmax()])

    def observe(self, row: int, noise: float) -> Vector:
        """How far each mean moves for a result one standard deviation above the expected."""
        shift = self.covariance[row] / np.sqrt(self.variance[row] + noise + self.floor)
        # Of a function known to the last digits, rounding could make a correlation exceed 1.
        shift = np.clip(shift, -np.sqrt(self.variance), np.sqrt(self.variance))
        self.covariance -= np.outer(shift, shift)
        self.observed.append(row)
        return shift


def log_expected_excess(mean: Values, variance: Values) -> Values:
    """`log E[max(f, 0)]`, which stays in order far below zero, where the value underflows."""
    z = mean / np.sqrt(variance)
    near, far = np.maximum(z, -5), np.minimum(z, -5)
    direct = np.log(near * ndtr(near) + np.exp(-0.5 * near**2) / np.sqrt(2 * np.pi))
    mills = np.maximum(1 + far * np.sqrt(np.pi / 2) * erfcx(-far / np.sqrt(2)), 1e-16)
    tail = np.log(mills) - 0.5 * (far**2 + np.log(2 * np.pi))
    return 0.5 * np.log(variance) + np.where(z > -5, direct, tail)
