"""Rows taken in after the fit, by conditioning the posterior on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbnn.model.posterior import Belief, Posterior
from sbnn.numerics.linalg import cholesky, inverse_factor, squared_norms, whiten
from sbnn.predictive.gaussian_mixture import GaussianMixture
from sbnn.shapes import Cells, Draws, Gram, Vector


@dataclass(frozen=True, eq=False)
class Updated:
    """`posterior` given `y` at `cells`, on the latent scale. With no rows it changes nothing."""

    posterior: Posterior
    cells: Cells
    y: Vector

    def moments(self, belief: Belief) -> tuple[Vector, Vector]:
        if not len(self.y):
            return belief.mean, belief.variance
        gain = self._gain(belief)
        variance = np.maximum(belief.variance - squared_norms(gain), 1e-12 * belief.variance)
        return belief.mean + gain @ (self._whitening @ (self.y - self._seen.mean)), variance

    def covariance(self, belief: Belief) -> Gram:
        covariance = self.posterior.covariance(belief, belief)
        if len(self.y):
            gain = self._gain(belief)
            covariance -= gain @ gain.T
        return covariance

    def draw(self, rng: np.random.Generator, count: int) -> Callable[[Belief], Draws]:
        """Matheron's rule: each draw is corrected by its own miss at the new rows."""
        departures = self.posterior.draw(rng, count)
        if not len(self.y):
            return departures
        noise = np.sqrt(self._noise)[:, None] * rng.standard_normal((len(self.y), count))
        misses = self._whitening @ (departures(self._seen) + noise)
        return lambda belief: departures(belief) - self._gain(belief) @ misses

    def _gain(self, belief: Belief) -> Gram:
        return whiten(self._whitening, self.posterior.covariance(belief, self._seen))

    @cached_property
    def _seen(self) -> Belief:
        return self.posterior.at(self.cells)

    @cached_property
    def _noise(self) -> Vector:
        return GaussianMixture(*(part.T for part in self._seen.noise)).moments()[1]

    @cached_property
    def _whitening(self) -> Gram:
        covariance = self.posterior.covariance(self._seen, self._seen)
        return inverse_factor(cholesky(covariance + np.diag(self._noise)))
