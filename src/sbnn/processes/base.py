"""The one shape that priors, networks and posteriors share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.covariates import Sources
from sbnn.numerics.linalg import cholesky, inverse_factor, squared_norms, whiten
from sbnn.rows import Rows
from sbnn.shapes import Features, Gram, OutputDraws, Outputs, Vector

Sampled = Callable[[Features], OutputDraws]


class Marginals(NamedTuple):
    """A process at each row on its own, with the `sources` that the row's noise may depend on."""

    mean: Outputs
    variance: Outputs
    sources: Sources

    @classmethod
    def of(cls, mean: Outputs, variance: Outputs, log_scale: Outputs | float = 0.0) -> "Marginals":
        parts = np.broadcast_arrays(mean, log_scale, variance)
        return cls(mean, variance, np.column_stack([part[:, 0] for part in parts]))

    @property
    def gaussians(self) -> Gaussians:
        return Gaussians(self.mean, self.variance)


class Process:
    """A distribution over functions from rows to `outputs` numbers, known by two moments."""

    def marginals(self, x: Features) -> Marginals:
        raise NotImplementedError

    def covariance(self, a: Features, b: Features) -> Gram:
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        """Fixed functions, less the mean."""
        raise NotImplementedError

    def mean(self, x: Features) -> Outputs:
        return self.marginals(x).mean

    def condition(self, rows: Rows) -> "Process":
        """Given Gaussian rows, whose known error is all of their noise."""
        return Conditioned(self, rows)


class LowRank(Process):
    """Its departures from the mean are `factors` times normal numbers, plus any `base`'s."""

    def factors(self, x: Features) -> OutputDraws:
        raise NotImplementedError

    def covariance(self, a: Features, b: Features) -> Gram:
        left, base = flat(self.factors(a)), getattr(self, "base", None)
        covariance = left @ (left if a is b else flat(self.factors(b))).T
        if base:
            x = self._for_base(a)
            covariance += base.covariance(x, x if a is b else self._for_base(b))
        return covariance

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        seed, base = rng.integers(2**63), getattr(self, "base", None)
        rest = base.sample(rng, count) if base else lambda x: 0

        def departures(x: Features) -> OutputDraws:
            factors = self.factors(x)
            normal = np.random.default_rng(seed).standard_normal((factors.shape[2], count))
            return factors @ normal + rest(self._for_base(x))

        return departures

    def _for_base(self, x: Features) -> Features:
        return x


@dataclass(frozen=True, eq=False)
class Conditioned(Process):
    """Any process given Gaussian rows, exactly. The noise's sources stay those of `base`."""

    base: Process
    rows: Rows

    def marginals(self, x: Features) -> Marginals:
        before, gain = self.base.marginals(x), self._gain(x)
        shape = before.mean.shape
        shift, drop = (gain @ self._misses).reshape(shape), squared_norms(gain).reshape(shape)
        variance = np.maximum(before.variance - drop, 1e-12 * before.variance)
        return Marginals(before.mean + shift, variance, before.sources)

    def covariance(self, a: Features, b: Features) -> Gram:
        left = self._gain(a)
        return self.base.covariance(a, b) - left @ (left if a is b else self._gain(b)).T

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        """Matheron's rule: each draw is corrected by its own miss at the rows."""
        before = self.base.sample(rng, count)
        noise = rng.normal(0, np.sqrt(self.rows.variance)[..., None], (*self.rows.y.shape, count))
        misses = self._whitening @ flat(before(self.rows.x) + noise)
        return lambda x: before(x) - (self._gain(x) @ misses).reshape(len(x), *noise.shape[1:])

    def _gain(self, x: Features) -> Gram:
        return whiten(self._whitening, self.base.covariance(x, self.rows.x))

    @cached_property
    def _misses(self) -> Vector:
        return self._whitening @ (self.rows.y - self.base.mean(self.rows.x)).ravel()

    @cached_property
    def _whitening(self) -> Gram:
        covariance = self.base.covariance(self.rows.x, self.rows.x)
        return inverse_factor(cholesky(covariance + np.diag(self.rows.variance.ravel())))


def flat(values: OutputDraws) -> Gram:
    """A line for each row and output, as in a covariance."""
    return values.reshape(len(values) * values.shape[1], values.shape[2])
