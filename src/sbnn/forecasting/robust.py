"""Damping odd days, such as a storm or an unlisted holiday, so that they do not move the level."""

import numpy as np

from sbnn.forecasting.cases import Changes
from sbnn.shapes import Gram

# Innovations are clipped at `LIMIT` standard deviations. Gaussian ones keep this share of variance.
LIMIT, KEPT_VARIANCE = 2.0, 0.92
# The standard deviation is a running estimate over about this many rows.
_MEMORY = 30


def winsorised(factor: Gram, changes: Changes) -> Changes:
    """Clip each large innovation (Gelper et al., 2010), judging it by the earlier rows alone.

    The limit rises with the share of an innovation that the prior carries on to the next row, since
    a jump in a random walk is real.
    """
    rows = changes.reshape(-1, len(factor)).T.copy()
    misses, usual = np.zeros(rows.shape), np.zeros(rows.shape[1])
    carried = np.r_[0, factor.diagonal(-1) / factor.diagonal()[:-1]].clip(0, 0.99)
    for at, row in enumerate(rows):
        expected = factor[at, :at] @ misses[:at]
        miss = (row - expected) / factor[at, at]
        limit = LIMIT * usual / (1 - carried[at] ** 2) if at >= _MEMORY else np.inf
        misses[at] = np.clip(miss, -limit, limit)
        row[:] = expected + factor[at, at] * misses[at]
        usual += (np.sqrt(np.pi / 2) * abs(miss) - usual) / min(at + 1, _MEMORY)
    return rows.T.reshape(changes.shape)
