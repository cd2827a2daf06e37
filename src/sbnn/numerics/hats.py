"""Hat functions: a fine, piecewise linear basis for one variable."""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.shapes import Features


class Hats(NamedTuple):
    """Each hat is 1 at its knot and 0 at its neighbours'. The outer two stay at 1 beyond."""

    knots: Float[np.ndarray, "variables hats"]
    rise: Float[np.ndarray, "variables hats"]
    fall: Float[np.ndarray, "variables hats"]
    height: Float[np.ndarray, "variables hats"]

    @classmethod
    def at_quantiles(cls, x: Features, count: int) -> "Hats":
        """Knots at each variable's quantiles. Ties leave spare hats, which get a height of 0."""
        hats = cls(*np.zeros((4, x.shape[1], count)))
        for at, values in enumerate(x.T):
            knots = np.unique(np.quantile(values, np.linspace(0, 1, count), method="nearest"))
            knots = knots[np.diff(knots, prepend=-np.inf) > 1e-6]
            used, slopes = len(knots), 1 / np.diff(knots)
            hats.knots[at, :used], hats.height[at, :used] = knots, 1
            hats.rise[at, 1:used] = hats.fall[at, : used - 1] = slopes
        return hats

    def __call__(self, x: Features, xp: ModuleType = np) -> Float[np.ndarray, "rows all_hats"]:
        offset = x[..., None] - self.knots
        values = xp.maximum(1 + xp.minimum(offset * self.rise, offset * -self.fall), 0)
        return (values * self.height).reshape(*x.shape[:-1], self.knots.size)
