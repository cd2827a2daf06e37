"""Skewed or many-peaked noise, whose shape may change with the inputs."""

import numpy as np

from sbnn.likelihoods import cues
from sbnn.likelihoods.family import (
    LOG_VARIANCE,
    LOGIT,
    OFFSET,
    Family,
    along_levels,
    constant,
    direction,
)
from sbnn.likelihoods.heteroscedastic import varying_size


def forms(rows: float) -> list[Family]:
    rich = rows >= 2000
    offsets, log_variances = (
        ([-0.9, 0.9, 0, 0], [-1.5, -1.5, -2, 1]) if rich else ([-0.6, 0.6, 0], [-1.5, -1.5, 1])
    )
    count = len(offsets)
    base = constant([0] * (count - 1) + [-2], offsets, log_variances)
    directions = varying_size(count)
    for own in np.eye(count):
        for part, cue in (
            (LOGIT, cues.LOG_SIGMA),
            (OFFSET, cues.SIGMA),
            (LOG_VARIANCE, cues.LOG_SIGMA),
        ):
            size = 0.5 if part == OFFSET else 1.0
            directions += [
                direction(part, cues.ONE, size * own),
                direction(part, cue, 0.4 * size * own),
            ]
            directions += along_levels(part, (0.5 if rich else 0.15) * size * own)
    # Components half a step wide add up to a flat density, so rounding can earn no spikes.
    return [Family(base, directions, heavy_tails=True, grain=1 / 4)]
