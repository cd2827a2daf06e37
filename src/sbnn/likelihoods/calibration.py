"""The fitted noise, and how much of the posterior's doubt to believe."""

from dataclasses import dataclass

import numpy as np

from sbnn.likelihoods.cues import Cues
from sbnn.likelihoods.family import Coefficients, Components, components
from sbnn.predictive import Spread
from sbnn.shapes import Vector


@dataclass(frozen=True, eq=False)
class Calibration:
    """Noise is `components` times `scale`, plus a variance of `floor`.

    Held-out rows have tested doubt up to `usual`, and found `trust` of it real. The rest counts in
    full, or up to `caution` times where it dwarfs the usual. Likewise `gap_trust` is the real
    share of the variance that familiar gaps seem to add.
    """

    name: str
    cues: Cues
    coefficients: Coefficients
    scale: float
    floor: float
    spread: Spread
    usual: float = 0.0
    trust: float = 1.0
    gap_trust: float = 1.0
    caution: float = 1.0

    def model_variance(self, doubt: Vector) -> Vector:
        tested = np.minimum(doubt, self.usual)
        untested = max(self.trust, 1.0) * (doubt - tested)
        wariness = np.clip((doubt / self.usual) ** 0.25, 1, self.caution) if self.usual else 1.0
        # Caution adds nothing once the doubt is twice as wide as the target itself.
        return self.trust * tested + np.maximum(untested, np.minimum(wariness * untested, 4.0))

    def noise(self, mean: Vector, log_sigma: Vector, doubt: Vector) -> Components:
        weights, offsets, variances = components(
            self.coefficients, self.cues(mean, log_sigma, doubt)
        )
        return Components(weights, self.scale * offsets, self.scale**2 * variances + self.floor)
