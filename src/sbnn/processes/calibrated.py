"""A process whose variance has been calibrated, with its mean and correlations kept."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from sbnn.processes.base import Marginals, Process, Sampled
from sbnn.shapes import Features, Grams, Outputs, Values

# A last knot past any variance that bounded features can have.
VAST = 1e100


class VarianceMap(NamedTuple):
    """Variances go from `raw` to `calibrated`, along straight lines between those knots."""

    raw: Float[np.ndarray, " knots"]
    calibrated: Float[np.ndarray, " knots"]

    @classmethod
    def with_slopes(cls, widths: ArrayLike, slopes: ArrayLike) -> "VarianceMap":
        """From 0, a stretch of each width at each slope, and the last slope from there on."""
        steps = np.r_[0, widths, VAST]
        return cls(np.cumsum(steps), np.cumsum(steps * np.r_[0, slopes]))

    @classmethod
    def identity(cls) -> "VarianceMap":
        return cls.with_slopes([], [1.0])

    def plus(self, variance: float) -> "VarianceMap":
        return VarianceMap(self.raw, self.calibrated + variance)

    def __call__(self, variance: Values) -> Values:
        return np.interp(variance, self.raw, self.calibrated)

    def stretch(self, variance: Values) -> Values:
        """The factor on the standard deviation."""
        return np.sqrt(self(variance) / variance)


@dataclass(frozen=True, eq=False)
class Calibrated(Process):
    base: Process
    variances: VarianceMap

    def marginals(self, x: Features) -> Marginals:
        base = self.base.marginals(x)
        return base._replace(variance=self.variances(base.variance))

    def mean(self, x: Features) -> Outputs:
        return self.base.mean(x)

    def covariances(self, a: Features, b: Features) -> Grams:
        covariances, left = self.base.covariances(a, b), self._stretch(a)
        covariances *= left.T[..., None]
        covariances *= (left if a is b else self._stretch(b)).T[:, None]
        return covariances

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        departures = self.base.sample(rng, count)
        return lambda x: self._stretch(x)[..., None] * departures(x)

    def _stretch(self, x: Features) -> Outputs:
        return self.variances.stretch(self.base.marginals(x).variance)
