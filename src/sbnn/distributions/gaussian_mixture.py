"""A mixture of Gaussians for each row."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri

from sbnn.numerics.replacing import replaceable
from sbnn.shapes import Draws, Values, Vector

_ROOT_TWO_PI = np.sqrt(2 * np.pi)
# Newton's method usually takes six steps. Where it has not settled, bisection takes over.
_NEWTON_STEPS, _MOST_STEPS = 20, 200


class GaussianMixture(NamedTuple):
    """One mixture per row. The methods' arguments have the rows on their last axis."""

    weights: Float[np.ndarray, "*rows components"]
    means: Float[np.ndarray, "*rows components"]
    variances: Float[np.ndarray, "*rows components"]

    def moments(self) -> tuple[Values, Values]:
        mean = np.sum(self.weights * self.means, axis=-1)
        squares = self.variances + (self.means - mean[..., None]) ** 2
        return mean, np.sum(self.weights * squares, axis=-1)

    def logpdf(self, x: Values) -> Values:
        densities = -0.5 * (self._standardised(x) ** 2 + np.log(2 * np.pi * self.variances))
        return logsumexp(densities, b=self.weights, axis=-1)

    def cdf(self, x: Values) -> Values:
        return np.minimum(np.sum(self.weights * ndtr(self._standardised(x)), axis=-1), 1.0)

    def log_tail(self, x: Values, side: Values | int) -> Values:
        """The log-probability below `x` for a `side` of -1, and above it for 1."""
        return logsumexp(log_ndtr(-side * self._standardised(x)), b=self.weights, axis=-1)

    @replaceable
    def ppf(self, q: Values) -> Values:
        """Quantiles, by Newton's method inside a shrinking bracket. SciPy's root search would take
        longer than all the rest of a one-row prediction."""
        # The mixture's quantile lies between the least and the greatest of its components'.
        each = self.means + np.sqrt(self.variances) * ndtri(q)[..., None]
        low, high = each.min(axis=-1), each.max(axis=-1)
        unsettled = np.nonzero(low < high)
        mixture = GaussianMixture(*(part[unsettled[-1]] for part in self))
        start = np.sum(mixture.weights * each[unsettled], axis=-1)
        low[unsettled] = _solved(mixture, q[unsettled], start, low[unsettled], high[unsettled])
        return low

    def crps(self, x: Vector) -> Vector:
        """`E|X - x| - E|X - X'| / 2` (Grimit et al., 2006)."""
        weights, means, variances = self
        miss = _mean_absolute(means - x[:, None], variances)
        pairs = means[..., None] - means[:, None], variances[..., None] + variances[:, None]
        between = np.einsum("nj,nk,njk->n", weights, weights, _mean_absolute(*pairs))
        return np.sum(weights * miss, axis=1) - between / 2

    def sample(self, count: int, rng: np.random.Generator) -> Draws:
        chance = rng.random((len(self.weights), count))
        picks = np.zeros(chance.shape, int)
        for threshold in self.weights.cumsum(axis=1).T[:-1]:
            picks += chance > threshold[:, None]
        means, variances = (np.take_along_axis(a, picks, 1) for a in (self.means, self.variances))
        return means + np.sqrt(variances) * rng.standard_normal(chance.shape)

    def _standardised(self, x: Values) -> Values:
        return (x[..., None] - self.means) / np.sqrt(self.variances)


def _solved(mixture: GaussianMixture, q: Vector, x: Vector, low: Vector, high: Vector) -> Vector:
    """Each row's `q` quantile, searched for from `x` between `low` and `high`."""
    weights, means, deviations = mixture.weights, mixture.means, np.sqrt(mixture.variances)
    found, rows = x.copy(), np.arange(len(x))
    for step in range(_MOST_STEPS):
        z = (x[:, None] - means) / deviations
        excess = np.einsum("nk,nk->n", weights, ndtr(z)) - q
        density = np.einsum("nk,nk->n", weights / deviations, np.exp(-0.5 * z * z)) / _ROOT_TWO_PI
        low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
        newton = x - excess / (density + 1e-300)
        usable = (low <= newton) & (newton <= high) & (step < _NEWTON_STEPS)
        before, x = x, np.where(usable, newton, (low + high) / 2)
        found[rows] = x
        going = abs(x - before) > 1e-14 * (1 + abs(x))
        if not going.any():
            break
        if not going.all():
            rows, q, x, low, high = (part[going] for part in (rows, q, x, low, high))
            weights, means, deviations = weights[going], means[going], deviations[going]
    return found


def _mean_absolute(mean: Values, variance: Values) -> Values:
    z = mean / np.sqrt(variance)
    return mean * (2 * ndtr(z) - 1) + np.sqrt(2 * variance / np.pi) * np.exp(-0.5 * z**2)
