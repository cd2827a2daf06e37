"""The worth of a measurement: as a gain, as a repeat, and for what it teaches."""

from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from sbnn.distributions import Predictive
from sbnn.distributions.gaussian_mixture import GaussianMixture
from sbnn.numerics.linalg import squared_norms
from sbnn.shapes import Gram, Positions, Values, Vector

# The least useful shift in a mean, in spreads. Without it, tied exact results repeat for ever.
_SLIGHTEST = 0.01
# A repeat is useless if a row trails the best by this many standard deviations of its update.
_OUT_OF_REACH = 6


class Moments(NamedTuple):
    """The function's mean and variance, on a scale where it is near Gaussian, and the noise's."""

    mean: Vector
    variance: Vector
    noise: Vector

    @classmethod
    def of(cls, rows: Predictive, log: bool) -> "Moments":
        """With `log`, the moments of the function's logarithm, taking it as log-normal. On its own
        scale, a large and uncertain count would seem likely to fall below 0."""
        mean, variance, noise = rows.location, rows.model_variance, noise_of(rows)
        if not log:
            return cls(mean, variance, noise)
        mean = np.maximum(mean, 1e-100)
        variance = np.log1p(variance / mean**2)
        return cls(np.log(mean) - variance / 2, variance, noise / mean**2)

    def covariance(self, given: Gram) -> Gram:
        """The covariance with these variances and the correlations of `given`."""
        stretch = np.sqrt(self.variance / np.maximum(given.diagonal(), 1e-300))
        return stretch[:, None] * given * stretch


def log_worth_of_repeats(mean: Vector, variance: Vector, noise: Vector) -> Vector:
    """The log knowledge gradient of measuring each row again: what it adds to the best mean. A row
    whose mean could barely move, beside the function's spread of 1 or its gap to the best, ranks
    after any new row."""
    second, first = np.sort(np.r_[mean, [mean.min(initial=0) - 10] * 2])[-2:]
    gaps = np.where(mean == first, first - second, first - mean)
    news = variance**2 / (variance + noise) + 1e-100
    known = np.sqrt(news) < np.maximum(_SLIGHTEST, gaps / _OUT_OF_REACH)
    return np.where(known, -1e200 * (1 + gaps), log_expected_excess(-gaps, news))


def most_informative(rows: Predictive, covariance: Gram, under_way: int, count: int) -> Positions:
    """Greedy picks, each the row whose noisy result removes most of the candidates' variance."""
    noise, covariance, picks = noise_of(rows), covariance.copy(), list[int]()
    floor = 1e-10 * covariance.diagonal().max() + 1e-300
    for step in range(under_way + count):
        variance = np.maximum(covariance.diagonal(), floor)
        gains = squared_norms(covariance[:, under_way:]) / (variance + noise)
        gains[picks] = -np.inf
        picks.append(row := step if step < under_way else int(gains.argmax()))
        shift = covariance[row] / np.sqrt(variance[row] + noise[row] + floor)
        # Where the function is known almost exactly, rounding could make a correlation exceed 1.
        shift = np.clip(shift, -np.sqrt(variance), np.sqrt(variance))
        covariance -= np.outer(shift, shift)
    return np.array(picks[under_way:])


def noise_of(rows: Predictive) -> Vector:
    """The variance of the noise on the latent scale."""
    return GaussianMixture(rows.weights, rows.offsets, rows.variances).moments()[1]


def log_expected_excess(mean: Values, variance: Values) -> Values:
    """`log E[max(f, 0)]` for a Gaussian f, computed so that it does not underflow far below 0."""
    z = mean / np.sqrt(variance)
    mills = np.maximum(1 - abs(z) * np.sqrt(np.pi / 2) * erfcx(abs(z) / np.sqrt(2)), 1e-16)
    below = np.log(mills) - 0.5 * (z**2 + np.log(2 * np.pi))
    # For a positive mean, E[max(f, 0)] = E[f] + E[max(-f, 0)].
    above = np.log(np.maximum(z, 1e-300) + np.exp(below))
    return 0.5 * np.log(variance) + np.where(z > 0, above, below)
