"""Gaussian noise whose size varies with the inputs."""

import numpy as np

from sbnn.likelihoods.base import Form, Gaussians
from sbnn.likelihoods.covariates import scaling
from sbnn.likelihoods.mixture_noise import LOG_VARIANCE, MixtureNoise, move
from sbnn.rows import Rows


class Heteroscedastic(MixtureNoise):
    name = "heteroscedastic"

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        (form,) = super().forms(log_scale, rows, f)
        plain = scaling(move(LOG_VARIANCE, np.ones(1)), by_level=False)
        return [form._replace(directions=plain), form]
