"""Skewed or many-peaked noise, whose shape may change with the inputs."""

import numpy as np

from sbnn.likelihoods.base import Form, Gaussians
from sbnn.likelihoods.covariates import LOG_SCALE, ONE, SCALE, along, scaling
from sbnn.likelihoods.mixture_noise import LOG_VARIANCE, LOGIT, OFFSET, MixtureNoise, move
from sbnn.rows import Rows

# The starting logits, offsets and log variances of the components: two shoulders and a rare wide
# tail, and with more rows a central peak too.
_THREE = np.array([[0, 0, -2], [-0.6, 0.6, 0], [-1, -1, 1.5]])
_FOUR = np.array([[0, 0, 0, -2], [-0.9, 0.9, 0, 0], [-1, -1, -1.5, 1.5]])
_ROWS_FOR_FOUR = 2000
# The offsets' prior widens by one noise scale for this many rows. Under a strong skew the bulk lies
# far from the mean, and allowing for that cut the pinball loss by 2%.
_ROWS_A_SCALE = 1000
# Components half a step wide add up to a flat density, so they cannot spike on rounded values.
_ROUNDING = 1 / 4


class Mixture(MixtureNoise):
    """It trains as one Gaussian, so that the function fits the mean. Calibration splits it."""

    name = "mixture"

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        shape, by_level = (_FOUR, 0.5) if rows.weight.sum() >= _ROWS_FOR_FOUR else (_THREE, 0.15)
        (logits, offsets, log_variances), scale = shape, np.exp(log_scale)
        start = np.r_[logits, scale * offsets, log_variances + 2 * log_scale]
        reach = scale * np.clip(rows.weight.sum() / _ROWS_A_SCALE, 0.5, 2)
        # Where noise changes sharply, a component must be free to vanish on the quiet side.
        with_scale = {ONE: 1.0, LOG_SCALE: 1.0}
        parts = (
            (LOGIT, 1.0, with_scale),
            (OFFSET, reach, {ONE: 1.0, SCALE: 0.4}),
            (LOG_VARIANCE, 1.0, with_scale),
        )
        each = [
            along(move(part, size * own), effects, by_level)
            for own in np.eye(len(logits))
            for part, size, effects in parts
        ]
        together = scaling(move(LOG_VARIANCE, np.ones(len(logits))))
        return [Form(start, np.concatenate([together, *each]), _ROUNDING)]
