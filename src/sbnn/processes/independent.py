"""Several outputs, each with a process of its own."""

from dataclasses import dataclass

import numpy as np

from sbnn.processes.base import Marginals, Process, Sampled
from sbnn.shapes import Features, Grams, Outputs


@dataclass(frozen=True, eq=False)
class Independent(Process):
    parts: tuple[Process, ...]

    def marginals(self, x: Features) -> Marginals:
        means, variances, _ = zip(*(part.marginals(x) for part in self.parts), strict=True)
        return Marginals.of(np.hstack(means), np.hstack(variances))

    def mean(self, x: Features) -> Outputs:
        return np.hstack([part.mean(x) for part in self.parts])

    def covariances(self, a: Features, b: Features) -> Grams:
        return np.concatenate([part.covariances(a, b) for part in self.parts])

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        departures = [part.sample(rng, count) for part in self.parts]
        return lambda x: np.hstack([each(x) for each in departures])


def together(parts: tuple[Process, ...]) -> Process:
    return Independent(parts) if parts[1:] else parts[0]
