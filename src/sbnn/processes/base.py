"""The interface that priors, networks and posteriors share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.covariates import Sources
from sbnn.numerics.linalg import cholesky, inverse_factor, squared_norms, whiten
from sbnn.rows import Rows
from sbnn.shapes import Features, Gram, Grams, OutputDraws, Outputs

Sampled = Callable[[Features], OutputDraws]


class Marginals(NamedTuple):
    """A process's mean and variance at each row, and the `sources` that the noise may depend on."""

    mean: Outputs
    variance: Outputs
    sources: Sources

    @classmethod
    def of(cls, mean: Outputs, variance: Outputs, log_scale: Outputs | float = 0.0) -> "Marginals":
        first = mean[:, :1]
        log_scale = log_scale[:, :1] if getattr(log_scale, "ndim", 0) else 0 * first + log_scale  # type: ignore[index]
        return cls(mean, variance, np.concatenate([first, log_scale, variance[:, :1]], axis=1))

    def plus(self, mean: Outputs, variance: Outputs) -> "Marginals":
        """The marginals after an independent term is added."""
        return self.of(self.mean + mean, self.variance + variance, self.sources[:, 1:2])

    @property
    def gaussians(self) -> Gaussians:
        return Gaussians(self.mean, self.variance)


class Process:
    """A distribution over functions from rows to `outputs` numbers, known by two moments.

    The outputs are independent of each other. A subclass gives `covariance` or `covariances`.
    """

    def marginals(self, x: Features) -> Marginals:
        raise NotImplementedError

    def covariance(self, a: Features, b: Features) -> Gram:
        """The covariance of the first output."""
        return self.covariances(a, b)[0]

    def covariances(self, a: Features, b: Features) -> Grams:
        return self.covariance(a, b)[None]

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        """Draw `count` functions, less the mean, which can then be evaluated at any rows."""
        raise NotImplementedError

    def mean(self, x: Features) -> Outputs:
        return self.marginals(x).mean


class LowRank(Process):
    """The mean plus `factors` times standard normal variables, plus the error of any `base`."""

    def factors(self, x: Features) -> OutputDraws:
        raise NotImplementedError

    def covariances(self, a: Features, b: Features) -> Grams:
        left, base = self.factors(a).swapaxes(0, 1), getattr(self, "base", None)
        covariances = left @ (left if a is b else self.factors(b).swapaxes(0, 1)).mT
        return covariances + base.covariances(a, b) if base else covariances

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        seed, base = rng.integers(2**63), getattr(self, "base", None)
        rest = base.sample(rng, count) if base else lambda x: 0

        def departures(x: Features) -> OutputDraws:
            factors = self.factors(x).swapaxes(0, 1)
            normal = np.random.default_rng(seed).standard_normal((*factors.shape[::2], count))
            return (factors @ normal).swapaxes(0, 1) + rest(x)

        return departures


@dataclass(frozen=True, eq=False)
class Conditioned(Process):
    """Any process, conditioned exactly on Gaussian rows. The noise's sources stay those of `base`.

    With Σ the rows' covariance plus their noise, and c(x) the covariance of x with them, the mean
    gains c(x)ᵀ Σ⁻¹ (y - E y) and the covariance loses c(x)ᵀ Σ⁻¹ c(x') (Rasmussen and Williams,
    2006, eqs. 2.23 and 2.24). The gain is Σ^(-1/2) c(x).
    """

    base: Process
    rows: Rows

    def marginals(self, x: Features) -> Marginals:
        before, gain = self.base.marginals(x), self._gain(x)
        variance = np.maximum(before.variance - squared_norms(gain).T, 1e-12 * before.variance)
        return Marginals(before.mean + (gain @ self._misses)[..., 0].T, variance, before.sources)

    def covariances(self, a: Features, b: Features) -> Grams:
        left = self._gain(a)
        return self.base.covariances(a, b) - left @ (left if a is b else self._gain(b)).mT

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        """Matheron's rule: each draw is corrected by its own residual at the rows."""
        before = self.base.sample(rng, count)
        noise = rng.normal(0, np.sqrt(self.rows.variance)[..., None], (*self.rows.y.shape, count))
        misses = self._whitening @ (before(self.rows.x) + noise).swapaxes(0, 1)
        return lambda x: before(x) - (self._gain(x) @ misses).swapaxes(0, 1)

    def _gain(self, x: Features) -> Grams:
        return np.stack(list(map(whiten, self._whitening, self.base.covariances(x, self.rows.x))))

    @cached_property
    def _misses(self) -> Float[np.ndarray, "outputs rows 1"]:
        return self._whitening @ (self.rows.y - self.base.mean(self.rows.x)).T[..., None]

    @cached_property
    def _whitening(self) -> Grams:
        return whitenings(self.base.covariances(self.rows.x, self.rows.x), self.rows)


def whitenings(covariances: Grams, rows: Rows) -> Grams:
    """For each output, the inverse Cholesky factor of the covariance of noisy rows."""
    pairs = zip(covariances, rows.variance.T, strict=True)
    return np.array([inverse_factor(cholesky(gram + np.diag(noise))) for gram, noise in pairs])
