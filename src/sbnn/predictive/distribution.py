"""The distribution of a new observation at each of several rows."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from sbnn.errors import InputError, check_coverage
from sbnn.numerics.chunks import by_chunks
from sbnn.predictive.gaussian_mixture import GaussianMixture
from sbnn.predictive.link import Link
from sbnn.shapes import Draws, Values, Vector

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()
_ROW_FIELDS = ("location", "model_variance", "weights", "offsets", "variances")


@dataclass(frozen=True)
class ScaleMixture:
    """A random factor, of mean 1, on the variance of a whole function.

    With several values, a Gaussian process gains the heavy tails of a Student-t process.
    """

    chances: tuple[float, ...] = (1.0,)
    factors: tuple[float, ...] = (1.0,)

    def draw(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Values:
        return np.sqrt(rng.choice(self.factors, shape, p=self.chances))


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """What `predict_dist` returns. It works row by row, in the target's units.

    On the latent scale an observation is a function value, with mean `location` and variance
    `model_variance`, plus noise from a Gaussian mixture. `link` takes it to the user's units.
    """

    location: Vector
    model_variance: Vector
    weights: Float[np.ndarray, "rows components"]
    offsets: Float[np.ndarray, "rows components"]
    variances: Float[np.ndarray, "rows components"]
    link: Link = field(default_factory=Link)
    scales: ScaleMixture = field(default_factory=ScaleMixture)

    def __len__(self) -> int:
        return len(self.location)

    def __getitem__(self, rows: Any) -> "Predictive":
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(self, **{name: getattr(self, name)[rows] for name in _ROW_FIELDS})

    def __repr__(self) -> str:
        return f"Predictive({len(self)} rows)"

    def mean(self) -> Vector:
        """The expected target."""
        if self.link.is_affine:
            return self.link.to_target(self.location + np.sum(self.weights * self.offsets, axis=1))
        return by_chunks(lambda rows: self[rows]._curved_mean(), len(self))

    def std(self) -> Vector:
        """The spread of a new observation: the model's uncertainty and the noise together."""
        return np.sqrt(self._variances.sum(axis=1))

    def model_std(self) -> Vector:
        """The uncertainty about the expected target, which more data would shrink."""
        return np.sqrt(self._variances[:, 0])

    def noise_std(self) -> Vector:
        """The scatter of observations around the expected target."""
        return np.sqrt(self._variances[:, 1])

    def logpdf(self, y: ArrayLike) -> Values:
        """The log density; on a bound of `target_range`, the log-probability of that bound."""
        y, link, latent = self._per_row(y), self.link, self._latent()
        z = link.to_latent(y)
        density = latent.logpdf(z) - np.log(link.slope(y))
        for bound, side in ((link.lower, -1), (link.upper, 1)):
            if np.any(y == bound):
                density = np.where(y == bound, latent.log_tail(z, side), density)
        return np.where((y < link.lower) | (y > link.upper), -np.inf, density)

    def cdf(self, y: ArrayLike) -> Values:
        """The probability of an observation at or below `y`."""
        y = self._per_row(y)
        inside = self._latent().cdf(self.link.to_latent(y))
        return np.where(y < self.link.lower, 0.0, np.where(y >= self.link.upper, 1.0, inside))

    def ppf(self, q: ArrayLike) -> Values:
        """The quantile at `q`: one level for all rows, or one for each."""
        q = self._per_row(q)
        if not np.all((q >= 0) & (q <= 1)):
            raise InputError("A quantile's level must be between 0 and 1, such as 0.05.")
        latent = by_chunks(lambda rows: self[rows]._latent().ppf(q[..., rows]).T, len(self), 16384)
        return self.link.to_target(latent.T)

    def interval(self, coverage: float = 0.9) -> Float[np.ndarray, "rows 2"]:
        """The central interval that holds a new observation with probability `coverage`."""
        tail = (1 - check_coverage(coverage)) / 2
        return self.ppf([[tail], [1 - tail]]).T

    def crps(self, y: ArrayLike) -> Vector:
        """The continuous ranked probability score, in the target's units. Lower is better."""
        y = self._per_row(y)
        return by_chunks(lambda rows: self[rows]._crps(y[rows]), len(self), 256)

    def sample(self, n_samples: int = 1, random_state: Any = 0) -> Draws:
        """Observations, each row drawn on its own. `sample_y` draws rows jointly."""
        rng, shape = self._generator(random_state), (len(self), n_samples)
        departures = self.scales.draw(rng, shape) * rng.standard_normal(shape)
        functions = self.location[:, None] + np.sqrt(self.model_variance)[:, None] * departures
        return self._observe(functions, rng)

    def _generator(self, random_state: Any) -> np.random.Generator:
        """Seeded by the distribution too, so that two of them never share their draws."""
        seed = int(np.random.default_rng(random_state).integers(2**63))
        content = np.r_[self.link.to_target(self.location), self.model_variance]
        # Leading digits only, which the last bits of a machine's arithmetic leave alone.
        salt = zlib.crc32(np.array(np.frexp(content), np.float16).tobytes())
        return np.random.default_rng([seed, salt])

    def _observe(self, functions: Draws, rng: np.random.Generator) -> Draws:
        """Latent function values with noise added, in the user's units."""
        noise = GaussianMixture(self.weights, self.offsets, self.variances)
        return self.link.to_target(functions + noise.sample(functions.shape[1], rng))

    def _given(self, functions: Draws) -> tuple[Draws, Draws]:
        """The target's mean and variance, were the latent function to take these values."""
        centres = functions[..., None] + self.offsets[:, None]
        means, variances = self.link.moments(centres, self.variances[:, None])
        return GaussianMixture(self.weights[:, None], means, variances).moments()

    def _quadrature(self) -> tuple[Draws, Draws, Vector]:
        """`_given` at Gauss-Hermite nodes for each of the scales, and the nodes' weights."""
        nodes = np.outer(np.sqrt(self.scales.factors), NODES).ravel()
        functions = self.location[:, None] + np.sqrt(self.model_variance)[:, None] * nodes
        return *self._given(functions), np.outer(self.scales.chances, NODE_WEIGHTS).ravel()

    @cached_property
    def _variances(self) -> Float[np.ndarray, "rows 2"]:
        """The model's share of the variance, and the noise's."""
        if not self.link.is_affine:
            return by_chunks(lambda rows: self[rows]._curved_variances(), len(self), 256)
        noise = GaussianMixture(self.weights, self.offsets, self.variances).moments()[1]
        return (self.link.unit * self.link.scale) ** 2 * np.c_[self.model_variance, noise]

    def _curved_variances(self) -> Float[np.ndarray, "rows 2"]:
        means, variances, weights = self._quadrature()
        return np.c_[(means - (means @ weights)[:, None]) ** 2 @ weights, variances @ weights]

    def _curved_mean(self) -> Vector:
        latent = self._latent()
        mean = np.sum(latent.weights * self.link.moments(latent.means, latent.variances)[0], axis=1)
        return np.clip(mean, self.link.lower, self.link.upper)

    def _crps(self, y: Vector) -> Vector:
        if self.link.is_affine:
            return self.link.slope(y) * self._latent().crps(self.link.to_latent(y))
        # Twice the integral of the pinball loss, taken on each side of its kink.
        nodes, weights = np.polynomial.legendre.leggauss(32)
        steps, kink = (nodes[:, None] + 1) / 2, np.clip(self.cdf(y), 1e-9, 1 - 1e-9)
        levels = np.r_[kink * steps, kink + (1 - kink) * steps]
        widths = np.r_[np.outer(weights, kink), np.outer(weights, 1 - kink)]
        errors = y - self.ppf(levels)
        return np.sum(widths * errors * (levels - (errors < 0)), axis=0)

    def _latent(self) -> GaussianMixture:
        factors = self.scales.factors
        variances = [self.variances + f * self.model_variance[:, None] for f in factors]
        weights = np.hstack([chance * self.weights for chance in self.scales.chances])
        means = np.tile(self.location[:, None] + self.offsets, len(factors))
        return GaussianMixture(weights, means, np.hstack(variances))

    def _per_row(self, values: ArrayLike) -> Values:
        values = np.asarray(values, float)
        if values.ndim and values.shape[-1] not in (1, len(self)) and len(self) != 1:
            raise InputError(f"Expected one value or {len(self)}, but got shape {values.shape}.")
        return values + np.zeros(len(self))


def gaussians(
    mean: Vector, model_variance: Vector, noise_variance: Vector | float, link: Link
) -> Predictive:
    """One Gaussian a row, on the latent scale."""
    ones = np.ones((len(mean), 1))
    noise = np.reshape(noise_variance, (-1, 1)) * ones
    return Predictive(mean, model_variance, ones, 0 * ones, noise, link)


def concatenate(parts: Iterable[Predictive]) -> Predictive:
    """The rows of several distributions that share a link and scales."""
    first, *_ = pieces = list(parts)
    columns: Any = {n: np.concatenate([getattr(p, n) for p in pieces]) for n in _ROW_FIELDS}
    return replace(first, **columns)
