"""Picking a batch greedily from a joint posterior whose first rows are already under way."""

import numpy as np
from scipy.special import erfcx, logsumexp

from sbnn.distributions import Predictive
from sbnn.distributions.gaussian_mixture import GaussianMixture
from sbnn.numerics.linalg import squared_norms
from sbnn.shapes import Gram, Positions, Values, Vector

_FANTASIES = 256
# As a share of the function's spread. Without it, two exact results that tie are repeated for ever.
_SLIGHTEST = 0.01
# A row so many standard deviations of news behind the best stays behind, whatever it measures.
_OUT_OF_REACH = 6


def most_improving(
    mean: Vector,
    covariance: Gram,
    rivals: int,
    count: int,
    repeats: Vector,
    rng: np.random.Generator,
) -> Positions:
    """By noisy log expected improvement on the first rows, which are the `rivals`. The function's
    values there and at the rows picked so far are sampled, and what one more row would add to their
    maximum has a closed form. A row measured before has its worth in `repeats`, and others NaN."""
    means = np.tile(mean, (_FANTASIES, 1))
    records, posterior = np.full(_FANTASIES, -np.inf), _Shrinking(covariance)
    for step in range(rivals + count):
        row = step
        if step >= rivals:
            gains = log_expected_excess(means - records[:, None], posterior.variance)
            gains = logsumexp(gains, axis=0, b=1 / _FANTASIES)
            row = posterior.best_open(np.where(np.isnan(repeats), gains, repeats))
        half = rng.standard_normal(_FANTASIES // 2)
        means += np.outer(rng.permutation(np.r_[half, -half]), posterior.observe(row, 0.0))
        records = np.maximum(records, means[:, row])
    return np.array(posterior.observed[rivals:])


def log_worth_of_repeats(mean: Vector, variance: Vector, noise: Vector, spread: float) -> Vector:
    """What measuring each row again would add to the best mean, as its knowledge gradient. Rows
    as good as known, for the function's `spread` or for their gap to the best, come after any new
    row but keep their order."""
    second, first = np.sort(np.r_[mean, [mean.min(initial=0) - 10 * spread] * 2])[-2:]
    gaps = np.where(mean == first, first - second, first - mean)
    news = variance**2 / (variance + noise) + 1e-100
    known = np.sqrt(news) < np.maximum(_SLIGHTEST * spread, gaps / _OUT_OF_REACH)
    return np.where(known, -1e200 * (1 + gaps / spread), log_expected_excess(-gaps, news))


def most_informative(rows: Predictive, covariance: Gram, under_way: int, count: int) -> Positions:
    """Each row is the one whose noisy result takes the most variance from all the candidates."""
    noise, posterior = noise_of(rows), _Shrinking(covariance)
    for step in range(under_way + count):
        gains = squared_norms(posterior.covariance[:, under_way:]) / (posterior.variance + noise)
        row = step if step < under_way else posterior.best_open(gains)
        posterior.observe(row, noise[row])
    return np.array(posterior.observed[under_way:])


def noise_of(rows: Predictive) -> Vector:
    """As a variance on the latent scale."""
    return GaussianMixture(rows.weights, rows.offsets, rows.variances).moments()[1]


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
    mills = np.maximum(1 - abs(z) * np.sqrt(np.pi / 2) * erfcx(abs(z) / np.sqrt(2)), 1e-16)
    below = np.log(mills) - 0.5 * (z**2 + np.log(2 * np.pi))
    # Above zero it is the mean, plus what its mirror image gives.
    above = np.log(np.maximum(z, 1e-300) + np.exp(below))
    return 0.5 * np.log(variance) + np.where(z > 0, above, below)
