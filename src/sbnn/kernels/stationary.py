"""Kernels that depend on distance alone."""

from collections.abc import Callable
from types import ModuleType

import numpy as np
from scipy.special import gammaln

from sbnn.errors import InputError
from sbnn.kernels.base import Columns, FeatureMap, Kernel, Lengths, PerFeature
from sbnn.numerics.chunks import slices
from sbnn.numerics.linalg import squared_distances
from sbnn.shapes import Features, Gram, Values, Vector

# This many cells of a Gram matrix stay in the processor's cache through several passes.
_CACHED_CELLS = 2**15


class Stationary(Kernel):
    """A function of the squared distance, in length scales, that is 1 at 0."""

    def _profile(self, squared: Gram, xp: ModuleType = np) -> Gram:
        """The kernel as a function of the squared distance. It may overwrite `squared`."""
        raise NotImplementedError

    def _slope(self, squared: Gram, value: Gram) -> Gram:
        """The derivative of the profile, given its value."""
        raise NotImplementedError

    def _frequency_scales(self, rng: np.random.Generator, count: int) -> tuple[Vector, Vector]:
        """The spectrum as a scale mixture of Gaussians: draws of the scale, and their weights."""
        raise NotImplementedError

    def evaluate(self, a: Features, b: Features) -> Gram:
        gram = _squared(a, b)
        for rows in slices(len(a), 1 + _CACHED_CELLS // max(len(b), 1)):
            gram[rows] = self._profile(gram[rows])
        return gram

    def _between(self, a: Features, b: Features, xp: ModuleType) -> Gram:
        a, b = a - b.mean(axis=0), b - b.mean(axis=0)
        squared = xp.sum(a**2, axis=1)[:, None] + xp.sum(b**2, axis=1) - 2 * a @ b.T
        # At 0, a Matérn's square root has no derivative.
        return self._profile(xp.maximum(squared, 1e-20), xp)

    def _diagonal(self, a: Features) -> Vector:
        return np.ones(len(a))

    def _with_pullback(self, a: Features) -> tuple[Gram, Callable[[Gram], PerFeature]]:
        gram = _squared(a, a)
        np.fill_diagonal(gram, 0)
        slope = np.empty_like(gram)
        for rows in slices(len(a), 1 + _CACHED_CELLS // len(a)):
            value = self._profile(gram[rows].copy())
            slope[rows] = self._slope(gram[rows], value)
            gram[rows] = value
        np.fill_diagonal(slope, 0)

        def pullback(gradient: Gram) -> PerFeature:
            by_distance = gradient * slope
            return 4 * np.sum(a * (by_distance @ a - by_distance.sum(axis=1)[:, None] * a), axis=0)

        return gram, pullback

    def _random_features(self, rng: np.random.Generator, count: int, a: Features) -> FeatureMap:
        scales, weights = self._frequency_scales(rng, count)
        frequencies = rng.standard_normal((a.shape[1], count)) * scales
        phases, heights = rng.uniform(0, 2 * np.pi, count), np.sqrt(2 * weights / weights.mean())
        return lambda x: heights * np.cos(x @ frequencies + phases)


class RBF(Stationary):
    """Very smooth functions."""

    def _profile(self, squared: Gram, xp: ModuleType = np) -> Gram:
        return xp.exp(-0.5 * xp.minimum(squared, 200))

    def _slope(self, squared: Gram, value: Gram) -> Gram:
        return -0.5 * value

    def _frequency_scales(self, rng: np.random.Generator, count: int) -> tuple[Vector, Vector]:
        return np.ones(count), np.ones(count)


class Matern(Stationary):
    """Functions that are jagged (`nu=0.5`), have a slope (1.5), or also a curvature (2.5)."""

    def __init__(
        self,
        lengthscale: Lengths = None,
        *,
        nu: float = 2.5,
        amplitude: float | None = None,
        columns: Columns = None,
    ) -> None:
        super().__init__(lengthscale, amplitude=amplitude, columns=columns)
        self.nu = nu

    def _prepared(self, x: Features, units: PerFeature, y: Vector, in_seconds: bool) -> Kernel:
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"Matern's nu must be 0.5, 1.5 or 2.5, not {self.nu!r}.")
        return self

    def _profile(self, squared: Gram, xp: ModuleType = np) -> Gram:
        r = self._radius(squared, xp)
        decay = xp.exp(-r)
        if self.nu > 0.5:
            decay *= 1 + r if self.nu == 1.5 else 1 + r * (1 + r / 3)
        return decay

    def _slope(self, squared: Gram, value: Gram) -> Gram:
        r = self._radius(squared)
        if self.nu == 0.5:
            return -0.5 * value / np.maximum(r, 1e-6)
        return value * (-1.5 / (1 + r) if self.nu == 1.5 else -2.5 * (1 + r) / (3 + r * (3 + r)))

    def _radius(self, squared: Gram, xp: ModuleType = np) -> Gram:
        # Capped, since products of vanishing numbers become subnormal and very slow.
        return xp.sqrt(xp.minimum(2 * self.nu * squared, 1e4))

    def _frequency_scales(self, rng: np.random.Generator, count: int) -> tuple[Vector, Vector]:
        # Rare high frequencies are what remains after conditioning, so they are oversampled.
        precision = np.maximum(rng.gamma(0.4, 1 / 0.4, count), 1e-12)
        wanted, drawn = (_log_gamma_density(precision, shape) for shape in (self.nu, 0.4))
        return precision**-0.5, np.exp(wanted - drawn)


class RationalQuadratic(Stationary):
    """Smooth functions that vary on many scales at once; the smaller `alpha`, the more."""

    fitted = ("alpha",)

    def __init__(
        self,
        lengthscale: Lengths = None,
        *,
        alpha: float = 1.0,
        amplitude: float | None = None,
        columns: Columns = None,
    ) -> None:
        super().__init__(lengthscale, amplitude=amplitude, columns=columns)
        self.alpha = alpha

    def _profile(self, squared: Gram, xp: ModuleType = np) -> Gram:
        return xp.exp(-xp.minimum(self.alpha * xp.log1p(squared / (2 * self.alpha)), 100))

    def _slope(self, squared: Gram, value: Gram) -> Gram:
        return -value / (2 + squared / self.alpha)

    def _frequency_scales(self, rng: np.random.Generator, count: int) -> tuple[Vector, Vector]:
        return np.sqrt(rng.gamma(self.alpha, 1 / self.alpha, count)), np.ones(count)


def _squared(a: Features, b: Features) -> Gram:
    """Squared distances. On one column a plain difference is as fast, and more accurate."""
    return (a - b.T) ** 2 if a.shape[1] == 1 else squared_distances(a, b)


def _log_gamma_density(x: Values, shape: float) -> Values:
    """The log density of the gamma distribution with this `shape` and mean 1."""
    return shape * np.log(shape) - gammaln(shape) + (shape - 1) * np.log(x) - shape * x
