"""A box around the rows, and a weight that fades outside it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.numerics.linalg import squared_norms
from sbnn.shapes import Features, Vector


class Box(NamedTuple):
    low: Float[np.ndarray, " features"]
    high: Float[np.ndarray, " features"]
    fade_rate: Float[np.ndarray, " features"]

    def nearest(self, x: Features) -> Features:
        return np.minimum(np.maximum(x, self.low), self.high)

    def fade(self, x: Features) -> Vector:
        """exp(-‖rate · distance‖² / 2), which is 1 inside."""
        squared = squared_norms((x - self.nearest(x)) * self.fade_rate)
        # Capped, since products of vanishing numbers become subnormal and very slow.
        return np.exp(-0.5 * np.minimum(squared, 200))
