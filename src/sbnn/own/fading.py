"""Outside the range of its training inputs, a network gives way to the prior.

Measurement points cover only so much, and units that saturate look the same however far an input
lies. So the network's features fade, and random features of the prior take their place.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from sbnn.shapes import Features, Values

WAVES = 16


@dataclass(frozen=True, eq=False)
class Fading:
    """`low` and `high` bound the embedded training inputs, and `lengths` are their length scales.
    The prior's random features have the norm `size`."""

    low: Float[np.ndarray, " entries"]
    high: Float[np.ndarray, " entries"]
    lengths: Float[np.ndarray, " entries"]
    size: float

    def __call__(self, features: Features, embedded: Features) -> Features:
        outside = (embedded - np.clip(embedded, self.low, self.high)) / self.lengths
        kept = np.exp(-np.sum(outside**2, axis=1, keepdims=True) / 2)
        # Random Fourier features (Rahimi and Recht, 2007), in pairs so that their norm is exact.
        phases = embedded / self.lengths @ self._frequencies
        waves = self.size * np.c_[np.cos(phases), np.sin(phases)] / np.sqrt(WAVES)
        return np.c_[kept * features, np.sqrt(1 - kept**2) * waves]

    @cached_property
    def _frequencies(self) -> Values:
        """They are not saved, so they come from the legacy generator, whose stream is fixed."""
        return np.random.RandomState(0).standard_normal((len(self.low), WAVES))
