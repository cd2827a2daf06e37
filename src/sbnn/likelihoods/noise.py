"""A likelihood with its parameters fitted."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from sbnn.distributions import Link, Predictive, ScaleMixture
from sbnn.likelihoods.base import Gaussians, Likelihood, Noise
from sbnn.likelihoods.covariates import COUNT, ONE, Covariates, Sources
from sbnn.rows import Rows
from sbnn.shapes import Vector


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise parameters as a linear function of covariates. On the latent scale, a new
    observation has the standard error `known_error`, and every observation has the added variance
    `floor`. Only a model file of format 1 or 2 has several `scales`."""

    likelihood: Likelihood
    covariates: Covariates
    coefficients: Float[np.ndarray, "parameters covariates"]
    known_error: float
    floor: float
    scales: ScaleMixture

    @classmethod
    def as_trained(cls, likelihood: Likelihood, sources: Sources, rows: Rows) -> "NoiseModel":
        """Noise of the constant size that a network has learned, with no calibration."""
        coefficients = np.outer(likelihood.noise(sources[:1, 1:2], np), np.eye(COUNT)[ONE])
        known = float(np.median(rows.known_error))
        return cls(likelihood, Covariates.learn(sources), coefficients, known, 0.0, ScaleMixture())

    def __call__(self, sources: Sources) -> Noise:
        return self.covariates(sources) @ self.coefficients.T

    def predictive(
        self, f: Gaussians, sources: Sources, link: Link, exposure: Vector
    ) -> Predictive:
        rows = link.encode(Rows.of(None, np.zeros(len(exposure))))._replace(exposure=exposure)
        rows = rows.with_noise(self.known_error**2 + self.floor)
        predictive = self.likelihood.predictive(rows, f, self(sources), link)
        return replace(predictive, scales=self.scales) if self.scales.factors[1:] else predictive
