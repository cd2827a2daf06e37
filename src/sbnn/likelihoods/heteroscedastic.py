"""Gaussian noise whose size varies with the inputs."""

import numpy as np

from sbnn.likelihoods import cues
from sbnn.likelihoods.family import (
    LOG_VARIANCE,
    Coefficients,
    Family,
    along_levels,
    constant,
    direction,
)


def forms(rows: float) -> list[Family]:
    return [
        Family(constant([0], [0], [-0.5]), varying_size(1, by_level)) for by_level in (False, True)
    ]


def varying_size(count: int, by_level: bool = True) -> list[Coefficients]:
    """Directions that scale all of `count` components together."""
    every = np.ones(count)
    sizes = {cues.ONE: 2.0, cues.LOG_SIGMA: 0.7, cues.SIGMA: 0.2, cues.LOG_DOUBT: 0.3}
    own = [direction(LOG_VARIANCE, cue, size * every) for cue, size in sizes.items()]
    return own + by_level * along_levels(LOG_VARIANCE, 0.35 * every)
