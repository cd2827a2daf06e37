"""The distribution of a new observation at each of several rows."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from sbnn.distributions.gaussian_mixture import GaussianMixture
from sbnn.distributions.link import Link
from sbnn.errors import InputError, check_coverage
from sbnn.numerics.chunks import by_chunks
from sbnn.shapes import Array, Draws, OutputDraws, Outputs, Values, Vector

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()


@dataclass(frozen=True)
class ScaleMixture:
    """A random factor, of mean 1, on the variance of a whole function.

    Several `factors` give a Gaussian process heavy tails. Model files of formats 1 and 2 have them.
    """

    chances: tuple[float, ...] = (1.0,)
    factors: tuple[float, ...] = (1.0,)

    def draw(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Values:
        return np.sqrt(rng.choice(self.factors, shape, p=self.chances))


@dataclass(frozen=True, eq=False, repr=False)
class ByRow:
    """A distribution for each row. Each field that is an array has the rows on its first axis."""

    def __len__(self) -> int:
        return len(next(iter(self._arrays().values())))

    def __getitem__(self, rows: Any) -> Self:
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} rows)"

    def _arrays(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {name: own for name, own in values.items() if hasattr(own, "__array_function__")}


T = TypeVar("T", bound=ByRow)


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(ByRow):
    """What `predict_dist` returns. It works row by row, in the target's units.

    On the latent scale an observation is a function value, with mean `location` and variance
    `model_variance`, plus noise from a Gaussian mixture. `link` takes it to the user's units. If
    the function combines several latent ones, `loadings` are the weights of their scores.
    """

    location: Vector
    model_variance: Vector
    weights: Float[np.ndarray, "rows components"]
    offsets: Float[np.ndarray, "rows components"]
    variances: Float[np.ndarray, "rows components"]
    link: Link = field(default_factory=Link)
    scales: ScaleMixture = field(default_factory=ScaleMixture)
    loadings: Outputs | None = None

    @property
    def whole(self) -> bool:
        """Whether every observation is a whole number."""
        return False

    def mean(self) -> Vector:
        """The expected target."""
        if self.link.is_affine:
            return self.link.to_target(self.location + np.sum(self.weights * self.offsets, axis=1))
        return np.clip(self._curved_moments[:, 0], self.link.lower, self.link.upper)

    def std(self) -> Vector:
        """The spread of a new observation: the model's uncertainty and the noise together."""
        if self.link.is_affine or not self.link.exact_variance:
            return np.sqrt(self._variances.sum(axis=1))
        return np.sqrt(self._curved_moments[:, 1])

    def model_std(self) -> Vector:
        """The uncertainty about the expected target, which more data would shrink."""
        return np.sqrt(self._variances[:, 0])

    def noise_std(self) -> Vector:
        """The scatter of observations around the expected target."""
        return np.sqrt(self._variances[:, 1])

    def logpdf(self, y: ArrayLike) -> Values:
        """The log density, or the log-probability for a count, an exact zero or a bound."""
        y, latent, (lower, upper) = self._per_row(y), self._latent(), self._bounds
        z = self._to_latent(y)
        density = latent.logpdf(z) - np.log(self._slope(y))
        for bound, side in ((lower, -1), (upper, 1)):
            if np.any(y == bound):
                density = np.where(y == bound, latent.log_tail(z, side), density)
        return np.where((y < lower) | (y > upper), -np.inf, density)

    def cdf(self, y: ArrayLike) -> Values:
        """The probability of an observation at or below `y`."""
        y, (lower, upper) = self._per_row(y), self._bounds
        inside = self._latent().cdf(self._to_latent(y))
        return np.where(y < lower, 0.0, np.where(y >= upper, 1.0, inside))

    def ppf(self, q: ArrayLike) -> Values:
        """The quantile at `q`, which is one probability for all rows or one for each."""
        q = self._per_row(q)
        if not np.all((q >= 0) & (q <= 1)):
            raise InputError("A quantile's probability must be between 0 and 1, such as 0.05.")
        return self._ppf(q)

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
        rng = self._generator(random_state)
        return self._observe(self._scores(n_samples, rng), rng)

    @property
    def _bounds(self) -> tuple[Array, Array]:
        return self.link.lower, self.link.upper

    def _to_latent(self, y: Values) -> Values:
        return self.link.to_latent(y)

    def _slope(self, y: Values) -> Values:
        return self.link.slope(y)

    def _ppf(self, q: Values) -> Values:
        latent = by_chunks(lambda rows: self[rows]._latent().ppf(q[..., rows]).T, len(self), 16384)
        return self.link.to_target(latent.T)

    def _log_tail(self, y: Vector, side: Vector) -> Vector:
        """The log-probability at or below `y` for a `side` of -1, and at or above it for 1."""
        return self._latent().log_tail(self.link.to_latent(y), side[:, None])

    def _mixed_with(self, chance: Vector, mean: float, variance: float) -> Self:
        """Adds a mixture component of weight `chance`, with this `mean` and `variance`."""
        at, zeros = np.array([mean]), 0 * self.location
        return replace(
            self,
            weights=np.column_stack([(1 - chance[:, None]) * self.weights, chance + zeros]),
            offsets=np.column_stack([self.offsets, self.link.to_latent(at) - self.location]),
            variances=np.column_stack(
                [self.variances, variance / self.link.slope(at) ** 2 + zeros]
            ),
        )

    def _scores(self, count: int, rng: np.random.Generator) -> OutputDraws:
        """Standard scores of the latent functions, each row drawn on its own."""
        shape = len(self), 1 if self.loadings is None else self.loadings.shape[1], count
        return self.scales.draw(rng, (len(self), 1, count)) * rng.standard_normal(shape)

    def _loadings(self, outputs: int) -> Outputs:
        return np.eye(outputs)[[0] * len(self)] if self.loadings is None else self.loadings

    def _latent_values(self, scores: OutputDraws) -> Draws:
        combined = np.einsum("nk,nkd->nd", self._loadings(scores.shape[1]), scores)
        return self.location[:, None] + np.sqrt(self.model_variance)[:, None] * combined

    def _functions(self, scores: OutputDraws) -> Draws:
        """The expected target, were the latent functions to have these standard scores."""
        latent, size = self._latent_values(scores), 1 + 2**16 // scores.shape[2]
        if self.link.is_affine:
            return self.link.to_target(latent + np.sum(self.weights * self.offsets, 1)[:, None])
        return by_chunks(lambda rows: self[rows]._given(latent[rows])[0], len(latent), size)

    def _generator(self, random_state: Any) -> np.random.Generator:
        """Seeded by the distribution too, so that two distributions never share their draws."""
        seed = int(np.random.default_rng(random_state).integers(2**63))
        content = np.r_[self.link.to_target(self.location), self.model_variance]
        # Only leading digits are hashed, so that rounding on another machine gives the same seed.
        salt = zlib.crc32(np.array(np.frexp(content), np.float16).tobytes())
        return np.random.default_rng([seed, salt])

    def _observe(self, scores: OutputDraws, rng: np.random.Generator) -> Draws:
        """An observation for each draw of the latent functions' standard scores."""
        noise = GaussianMixture(self.weights, self.offsets, self.variances)
        return self.link.to_target(self._latent_values(scores) + noise.sample(scores.shape[2], rng))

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
            parts = by_chunks(lambda rows: self[rows]._curved_variances(), len(self), 256)
            if not self.link.exact_variance:
                return parts
            # The total variance has a closed form, so quadrature only divides it into its parts.
            return parts * (self._curved_moments[:, 1:] / (parts.sum(axis=1)[:, None] + 1e-300))
        noise = GaussianMixture(self.weights, self.offsets, self.variances).moments()[1]
        return (self.link.unit * self.link.scale) ** 2 * np.column_stack(
            [self.model_variance, noise]
        )

    def _curved_variances(self) -> Float[np.ndarray, "rows 2"]:
        means, variances, weights = self._quadrature()
        squares = (means - (means @ weights)[:, None]) ** 2
        return np.column_stack([squares @ weights, variances @ weights])

    @cached_property
    def _curved_moments(self) -> Float[np.ndarray, "rows 2"]:
        """The target's mean and variance, from those under each component of the latent mixture."""

        def part(rows: slice) -> Values:
            weights, means, variances = self[rows]._latent()
            mixture = GaussianMixture(weights, *self.link.moments(means, variances))
            return np.column_stack(mixture.moments())

        return by_chunks(part, len(self), 512)

    def _crps(self, y: Vector) -> Vector:
        if self.link.is_affine:
            return self.link.slope(y) * self._latent().crps(self.link.to_latent(y))
        return self._integrated_pinball(y)

    def _integrated_pinball(self, y: Vector) -> Vector:
        """The CRPS as twice the integrated pinball loss, by quadrature on each side of its kink."""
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


def proportional(predictive: Predictive, factors: Vector) -> Predictive:
    """The distribution of each row's observation times its factor. The link must be linear."""
    zero, squares = predictive.link.to_latent(np.zeros(1)), factors**2 + 1e-24
    latent = zero + factors * (predictive.location - zero), squares * predictive.model_variance
    noise = factors[:, None] * predictive.offsets, squares[:, None] * predictive.variances
    return Predictive(*latent, predictive.weights, *noise, predictive.link, predictive.scales)


def concatenate(parts: Iterable[T]) -> T:
    """The rows of several distributions that share a link and scales."""
    first, *others = pieces = list(parts)
    if not others:
        return first
    columns: Any = {n: np.concatenate([getattr(p, n) for p in pieces]) for n in first._arrays()}
    return replace(first, **columns)
