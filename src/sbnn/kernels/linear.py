"""The linear and the constant kernel."""

from collections.abc import Callable

import numpy as np

from sbnn.kernels.base import FeatureMap, Kernel, PerFeature
from sbnn.numerics.linalg import squared_norms
from sbnn.shapes import Features, Gram, Vector


class Linear(Kernel):
    """Straight lines, which change by about `amplitude` over one `lengthscale`."""

    def evaluate(self, a: Features, b: Features) -> Gram:
        return a @ b.T

    def _diagonal(self, a: Features) -> Vector:
        return squared_norms(a)

    def _with_pullback(self, a: Features) -> tuple[Gram, Callable[[Gram], PerFeature]]:
        return a @ a.T, lambda gradient: -2 * np.sum(a * (gradient @ a), axis=0)

    def _random_features(self, rng: np.random.Generator, count: int, a: Features) -> FeatureMap:
        slopes = rng.standard_normal((a.shape[1], count))
        return lambda x: x @ slopes


class Constant(Kernel):
    """An unknown constant, with a standard deviation of `amplitude`."""

    _fits_lengthscale = False

    def evaluate(self, a: Features, b: Features) -> Gram:
        return np.ones((len(a), len(b)))

    def _diagonal(self, a: Features) -> Vector:
        return np.ones(len(a))

    def _random_features(self, rng: np.random.Generator, count: int, a: Features) -> FeatureMap:
        return lambda x: np.ones((len(x), count))
