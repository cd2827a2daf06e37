"""A process whose mean returns to zero outside a box."""

from dataclasses import dataclass

import numpy as np

from sbnn.kernels.base import PerFeature
from sbnn.processes.base import Marginals, Process, Sampled
from sbnn.processes.blend import faded
from sbnn.shapes import Features, Grams


@dataclass(frozen=True, eq=False)
class Reverting(Process):
    """For logits, which a trend would make ever surer as it leaves the rows behind."""

    base: Process
    low: PerFeature
    high: PerFeature
    fade_rate: PerFeature

    def marginals(self, x: Features) -> Marginals:
        base, kept = self.base.marginals(x), faded(x, self.low, self.high, self.fade_rate)
        return base._replace(mean=kept[:, None] * base.mean)

    def covariances(self, a: Features, b: Features) -> Grams:
        return self.base.covariances(a, b)

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        return self.base.sample(rng, count)
