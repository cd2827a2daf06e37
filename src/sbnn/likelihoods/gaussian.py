"""Gaussian noise of one size, which calibration finds."""

from sbnn.likelihoods.base import Form, Gaussians
from sbnn.likelihoods.mixture_noise import MixtureNoise
from sbnn.rows import Rows


class Gaussian(MixtureNoise):
    name = "gaussian"

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        (form,) = super().forms(log_scale, rows, f)
        return [form._replace(directions=form.directions[:1])]
