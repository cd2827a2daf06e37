"""Heavy-tailed noise: a Student-t, written as Gaussians on a ladder of variances."""

import numpy as np

from sbnn.likelihoods.base import Form, Gaussians
from sbnn.likelihoods.covariates import ONE, along
from sbnn.likelihoods.mixture_noise import LOGIT, MixtureNoise, move
from sbnn.rows import Rows

_LADDER = np.array([-1.2, 0.0, 1.3, 2.8, 4.8])
# A t's variance is inverse-gamma, whose log density is linear in the degrees of freedom.
_PER_DEGREE = -0.5 * (_LADDER + np.exp(-_LADDER))
_DEGREES_OF_FREEDOM, _THEIR_SPREAD = 4.0, 1.2


class StudentT(MixtureNoise):
    name = "student-t"
    shape = np.array([_DEGREES_OF_FREEDOM * _PER_DEGREE, 0 * _LADDER, _LADDER - 0.7])

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        (form,) = super().forms(log_scale, rows, f)
        tails = along(move(LOGIT, _PER_DEGREE), {ONE: _THEIR_SPREAD})
        return [form._replace(directions=np.r_[tails, form.directions])]
