"""A curve of its own for each column."""

import numpy as np

from sbnn.kernels.base import PerFeature
from sbnn.kernels.linear import Linear
from sbnn.shapes import Features

# In standard deviations from a column's mean.
_KNOTS = np.array([-2.5, -1.6, -1.0, -0.5, 0.0, 0.5, 1.0, 1.6, 2.5])
_STARTS, _ENDS = np.r_[-np.inf, _KNOTS[1:-1]], np.r_[_KNOTS[1:-1], np.inf]


class Additive(Linear):
    """Each column's effect is a random walk from the column's mean, drawn straight between knots
    and on past the outer ones. It changes by about `amplitude` over one `lengthscale`. Its settings
    are never fitted, since a few rows past a knot could set a wild slope."""

    def _embed(self, x: Features, units: PerFeature, lengthscales: PerFeature) -> Features:
        steps = np.clip(x[..., None], _STARTS, _ENDS) - np.clip(0, _STARTS, _ENDS)
        scales = 1 / np.outer(lengthscales, np.sqrt(np.diff(_KNOTS)))
        return (steps * scales).reshape(len(x), scales.size)
