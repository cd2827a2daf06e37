"""Heavy-tailed noise: a Student-t, written as Gaussians on a ladder of variances."""

import numpy as np

from sbnn.likelihoods import cues
from sbnn.likelihoods.family import LOGIT, Family, constant, direction
from sbnn.likelihoods.heteroscedastic import varying_size

_LADDER = np.array([-1.2, 0.0, 1.3, 2.8, 4.8])
_DEGREES_OF_FREEDOM, _THEIR_SPREAD = 4.0, 1.2


def forms(rows: float) -> list[Family]:
    # A t's variance is inverse-gamma, whose log density is linear in the degrees of freedom.
    per_degree = -0.5 * (_LADDER + np.exp(-_LADDER))
    base = constant(_DEGREES_OF_FREEDOM * per_degree, 0 * _LADDER, _LADDER - 1.2)
    tails = direction(LOGIT, cues.ONE, _THEIR_SPREAD * per_degree)
    return [Family(base, [tails, *varying_size(len(_LADDER))], heavy_tails=True)]
