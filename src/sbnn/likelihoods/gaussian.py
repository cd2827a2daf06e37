"""Gaussian noise of one size."""

from types import ModuleType

from sbnn.likelihoods.base import Form, Gaussians, Latent, Noise
from sbnn.likelihoods.mixture_noise import MixtureNoise
from sbnn.rows import Rows


class Gaussian(MixtureNoise):
    name = "gaussian"

    def noise(self, log_scale: Latent, xp: ModuleType) -> Noise:
        return super().noise(log_scale.mean(axis=-2, keepdims=True) + 0 * log_scale, xp)

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        (form,) = super().forms(log_scale, rows, f)
        return [form._replace(directions=form.directions[:1])]
