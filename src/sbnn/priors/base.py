"""What the rest of the library needs of a fitted prior."""

from typing import NamedTuple, Protocol

import numpy as np

from sbnn.kernels.base import FeatureMap, PerFeature
from sbnn.shapes import Features, Gram, Positions, Vector


class Observations(NamedTuple):
    """Rows on the latent scale, with the variance that each is known to have beyond the noise."""

    features: Features
    y: Vector
    known_variance: Vector

    def take(self, rows: Positions) -> "Observations":
        return Observations(*(part[rows] for part in self))


class Prior(Protocol):
    """A process over latent functions of the features."""

    @property
    def noise_variance(self) -> float: ...

    @property
    def relevance(self) -> PerFeature:
        """From 0 to 1: how much each feature moves the function."""

    def mean(self, x: Features) -> Vector: ...

    def covariance(self, a: Features, b: Features) -> Gram: ...

    def variance(self, x: Features) -> Vector: ...

    def random_features(self, rng: np.random.Generator, around: Features) -> FeatureMap:
        """Fixed functions whose inner products approximate the covariance."""
