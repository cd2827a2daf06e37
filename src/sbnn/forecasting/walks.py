"""Kernels for a level that wanders, so that uncertainty grows with the horizon."""

import numpy as np

from sbnn.kernels import Kernel
from sbnn.shapes import Features, Gram, Vector


class Walk(Kernel):
    """Brownian motion, both ways from the middle of the series."""

    _fits_lengthscale = False

    def evaluate(self, a: Features, b: Features) -> Gram:
        return np.minimum(abs(a), abs(b.T)) * (a * b.T > 0)

    def _diagonal(self, a: Features) -> Vector:
        return abs(a[:, 0])


class Drift(Walk):
    """The integral of a walk: a trend whose slope wanders."""

    def evaluate(self, a: Features, b: Features) -> Gram:
        nearer = super().evaluate(a, b)
        return nearer**2 * (np.maximum(abs(a), abs(b.T)) / 2 - nearer / 6)

    def _diagonal(self, a: Features) -> Vector:
        return abs(a[:, 0]) ** 3 / 3


class ShortMemory(Kernel):
    """A disturbance that dies out over a fixed `lengthscale`, and so cannot pass for a walk."""

    _fits_lengthscale = False

    def evaluate(self, a: Features, b: Features) -> Gram:
        return np.exp(-np.minimum(abs(a - b.T), 100))

    def _diagonal(self, a: Features) -> Vector:
        return np.ones(len(a))
