"""Functions that are linear in Gaussian weights, and can be updated by a row at a fixed cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.likelihoods import Gaussians
from sbnn.numerics.linalg import squared_norms
from sbnn.processes.base import LowRank, Marginals
from sbnn.rows import Rows
from sbnn.shapes import Features, OutputDraws

Basis = Float[np.ndarray, "#outputs rows weights"]


class GaussianWeights(NamedTuple):
    """A Gaussian over each output's weights, with the covariance `root @ root.T`."""

    mean: Float[np.ndarray, "outputs weights 1"]
    root: Float[np.ndarray, "outputs weights rank"]

    def at(self, basis: Basis) -> Gaussians:
        return Gaussians((basis @ self.mean)[..., 0].T, squared_norms(basis @ self.root).T + 1e-14)

    def given(self, basis: Basis, sites: Rows) -> "GaussianWeights":
        """Potter's square-root form of the Kalman update (Bierman, 1977, chapter 2). For a row φ
        with the noise s², a = Rᵀφ and t = aᵀa + s²:

            mean += R a (y - φᵀ mean) / t,    R -= R a aᵀ / (t + s √t)
        """
        mean, root = self
        for at, (y, noise) in enumerate(zip(sites.y, sites.variance, strict=True)):
            row, y, noise = basis[:, [at]], y[:, None, None], noise[:, None, None]
            a = row @ root
            gain, total = root @ a.mT, a @ a.mT + noise
            mean = mean + gain * (y - row @ mean) / total
            root = root - gain / (total + np.sqrt(noise * total)) * a
        return GaussianWeights(mean, root)


@dataclass(frozen=True, eq=False)
class LastLayer(LowRank):
    """A Bayesian linear model on a network's features. The noise's standard deviation is
    `least_noise` plus the softplus of the features times the weights `noise`."""

    weights: GaussianWeights
    noise: Float[np.ndarray, "weights 1"]
    least_noise: float

    def marginals(self, x: Features) -> Marginals:
        scale = self.least_noise + np.logaddexp(x @ self.noise, 0)
        return Marginals.of(*self.weights.at(x[None]), np.log(scale))

    def factors(self, x: Features) -> OutputDraws:
        return (x @ self.weights.root).swapaxes(0, 1)
