"""A mixture of Gaussians for each row."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri

from sbnn.numerics.replacing import replaceable
from sbnn.shapes import Draws, Values, Vector


class GaussianMixture(NamedTuple):
    """Arguments of its methods have the rows on their last axis."""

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
        from scipy.optimize.elementwise import find_root

        # The mixture's quantile lies between the least and the greatest of its components'.
        each = self.means + np.sqrt(self.variances) * ndtri(q)[..., None]
        low, high = each.min(axis=-1), each.max(axis=-1)
        unsettled = low < high
        if unsettled.any():
            rows = np.broadcast_to(np.arange(len(self.means)), q.shape)[unsettled]
            margin = 1e-6 * np.sqrt(self.variances.max(axis=-1))[rows]
            low[unsettled] = find_root(
                lambda x, row, level: GaussianMixture(*(a[row] for a in self)).cdf(x) - level,
                (low[unsettled] - margin, high[unsettled] + margin),
                args=(rows, q[unsettled]),
                tolerances={"xatol": 1e-14, "xrtol": 1e-14},
            ).x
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


def _mean_absolute(mean: Values, variance: Values) -> Values:
    z = mean / np.sqrt(variance)
    return mean * (2 * ndtr(z) - 1) + np.sqrt(2 * variance / np.pi) * np.exp(-0.5 * z**2)
