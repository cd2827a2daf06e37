"""What the noise at a row may depend on."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sbnn.numerics.hats import Hats
from sbnn.shapes import Vector

ONE, LOG_SIGMA, SIGMA, LOG_DOUBT, *LEVELS = range(4 + 8)
COUNT = 4 + len(LEVELS)


@dataclass(frozen=True, eq=False)
class Cues:
    """The networks' own σ, the posterior's doubt, and hats over the predicted level.

    Each is held to the range that held-out rows have tested, and then standardised.
    """

    low: Float[np.ndarray, " 3"]
    high: Float[np.ndarray, " 3"]
    center: Float[np.ndarray, " 3"]
    scale: Float[np.ndarray, " 3"]
    levels: Hats

    @classmethod
    def learn(cls, mean: Vector, log_sigma: Vector, doubt: Vector) -> "Cues":
        raw = _raw(log_sigma, doubt)
        low, high = np.quantile(raw, [0.002, 0.99], axis=0)
        raw = np.clip(raw, low, high)
        levels = Hats.at_quantiles(
            np.clip(mean, *np.quantile(mean, [0.01, 0.99]))[:, None], len(LEVELS)
        )
        # A cue that barely varies must not be blown up into one that seems to matter.
        scale = np.maximum(raw.std(axis=0), [0.1, 0.1 * raw[:, 1].mean(), 0.3])
        return cls(low, high, raw.mean(axis=0), scale, levels)

    def __call__(
        self, mean: Vector, log_sigma: Vector, doubt: Vector
    ) -> Float[np.ndarray, "rows cues"]:
        raw = (np.clip(_raw(log_sigma, doubt), self.low, self.high) - self.center) / self.scale
        return np.column_stack([np.ones(len(mean)), raw, self.levels(mean[:, None])])


def _raw(log_sigma: Vector, doubt: Vector) -> Float[np.ndarray, "rows 3"]:
    return np.column_stack([log_sigma, np.exp(np.minimum(log_sigma, 50)), np.log(doubt)])
