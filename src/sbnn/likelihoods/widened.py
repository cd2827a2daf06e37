"""A Gaussian in place of another likelihood, for targets outside that likelihood's support."""

from dataclasses import replace
from types import ModuleType

import numpy as np

from sbnn.distributions import Link, Predictive, gaussians
from sbnn.likelihoods.base import Gaussians, Latent, Likelihood, Noise, PerRow
from sbnn.likelihoods.sites import laplace_sites, next_sites
from sbnn.rows import Rows


class Widened(Likelihood):
    """A Gaussian with the mean, model variance and noise variance of `base`. It is used to predict
    and to condition, and never to train."""

    kind = "heteroscedastic"

    def __init__(self, base: Likelihood) -> None:
        self.base, self.outputs = base, base.outputs

    def log_density(self, rows: Rows, f: Latent, noise: Noise, xp: ModuleType) -> PerRow:
        given = self.predictive(rows, Gaussians(f, 0 * f), noise, Link())
        given = replace(given, variances=given.variances + rows.known_error**2)
        y, side = rows.y[:, 0], rows.censoring[:, 0]
        return np.where(side, given._log_tail(y, side), given.logpdf(y))

    def predictive(self, rows: Rows, f: Gaussians, noise: Noise, link: Link) -> Predictive:
        own = self.base.predictive(rows, f, noise, link)
        variances = own.model_std() ** 2, own.noise_std() ** 2 + 1e-24
        return replace(
            gaussians(own.mean(), *variances, Link()), loadings=own._loadings(self.outputs)
        )


next_sites.register(Widened, laplace_sites)
