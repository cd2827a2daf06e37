"""Picking a batch greedily from a joint posterior whose first rows are already under way."""

import numpy as np
from scipy.special import erfcx, ndtr

from sbnn.numerics.linalg import squared_norms
from sbnn.predictive import Predictive
from sbnn.predictive.gaussian_mixture import GaussianMixture
from sbnn.shapes import Gram, Positions, Values, Vector

_FANTASIES = 256


def log_improvement(marginals: Predictive, sign: int, best: float) -> Vector:
    """The logarithm of each row's expected improvement of the latent function over `best`."""
    return _log_expected_excess(sign * marginals.location - best, marginals.model_variance)


def most_improving(
    marginals: Predictive,
    covariance: Gram,
    under_way: int,
    count: int,
    sign: int,
    best: float,
    rng: np.random.Generator,
) -> Positions:
    """Batch expected improvement. The function's values at the rows picked so far are sampled,
    and what one more row would add to their maximum has a closed form."""
    means = np.tile(sign * marginals.location, (_FANTASIES, 1))
    records, belief = np.full(_FANTASIES, best), _Shrinking(covariance)
    for step in range(under_way + count):
        row = step
        if step >= under_way:
            gains = _log_expected_excess(means - records[:, None], belief.variance)
            row = belief.best_open(np.logaddexp.reduce(gains, axis=0))
        half = rng.standard_normal(_FANTASIES // 2)
        means += np.outer(rng.permutation(np.r_[half, -half]), belief.observe(row, 0.0))
        records = np.maximum(records, means[:, row])
    return np.array(belief.observed[under_way:])


def most_informative(
    marginals: Predictive, covariance: Gram, under_way: int, count: int
) -> Positions:
    """Each row is the one whose noisy result takes the most variance from all the candidates."""
    noise = GaussianMixture(marginals.weights, marginals.offsets, marginals.variances).moments()[1]
    belief = _Shrinking(covariance)
    for step in range(under_way + count):
        gains = squared_norms(belief.covariance[:, under_way:]) / (belief.variance + noise)
        row = step if step < under_way else belief.best_open(gains)
        belief.observe(row, noise[row])
    return np.array(belief.observed[under_way:])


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
        self.covariance -= np.outer(shift, shift)
        self.observed.append(row)
        return shift


def _log_expected_excess(mean: Values, variance: Values) -> Values:
    """`log E[max(f, 0)]`, which stays in order far below zero, where the value underflows."""
    z = mean / np.sqrt(variance)
    near, far = np.maximum(z, -5), np.minimum(z, -5)
    direct = np.log(near * ndtr(near) + np.exp(-0.5 * near**2) / np.sqrt(2 * np.pi))
    mills = np.maximum(1 + far * np.sqrt(np.pi / 2) * erfcx(-far / np.sqrt(2)), 1e-16)
    tail = np.log(mills) - 0.5 * (far**2 + np.log(2 * np.pi))
    return 0.5 * np.log(variance) + np.where(z > -5, direct, tail)
