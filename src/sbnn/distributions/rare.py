"""Targets far from all the rest that no input foresees, such as an insurer's largest losses."""

from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float

from sbnn.distributions.predictive import Predictive
from sbnn.shapes import Vector


@dataclass(frozen=True, eq=False)
class RareValues:
    """One more component of every row's distribution, on each side of the ordinary targets.

    Out of `rows` in all, a rare row has weight w and lies at d from the `middle` of the others.
    `sums` has Σ w, Σ w d and Σ w d², for those below and then for those above.
    """

    middle: float
    rows: float
    sums: Float[np.ndarray, "2 3"] = field(default_factory=lambda: np.zeros((2, 3)))

    def including(self, y: Vector, weight: Vector) -> "RareValues":
        distance = y - self.middle
        weights = weight * np.array([distance < 0, distance > 0])
        return replace(self, sums=self.sums + weights @ np.vander(distance, 3, increasing=True))

    def mixed_into(self, predictive: Predictive, exposure: Vector) -> Predictive:
        for count, total, squares in self.sums[self.sums[:, 0] > 0]:
            distance = total / count
            # One value shows no spread, so a deviation of half the distance counts as one more row.
            variance = squares / count - distance**2 + (distance / 2) ** 2 / max(count, 1)
            chance = np.minimum(exposure * count / self.rows, 0.5)
            predictive = predictive._mixed_with(chance, self.middle + distance, variance)
        return predictive
