"""A process with a random effect for each of many levels."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from sbnn.likelihoods import Gaussians
from sbnn.numerics.arrays import lookup
from sbnn.processes.base import Keyed, Marginals, Process
from sbnn.shapes import Features, OutputDraws, Outputs


@dataclass(frozen=True, eq=False)
class Effects:
    """The features at `coded` are levels' codes. The levels of all those columns stand one after
    another, and each column's own start at one of `starts`. The place before that is for a new
    level, which has a mean of 0 and the variance between levels."""

    coded: Int[np.ndarray, " coded"]
    starts: Int[np.ndarray, " coded"]
    means: Float[np.ndarray, "levels outputs"]
    variances: Float[np.ndarray, "levels outputs"]

    def places(self, codes: Float[np.ndarray, "rows coded"]) -> Int[np.ndarray, "rows coded"]:
        return self.starts + np.maximum(codes, -1).astype(int)

    def at(self, codes: Float[np.ndarray, "rows coded"]) -> Gaussians:
        places = self.places(codes)
        return Gaussians(*(lookup(own, places).sum(axis=1) for own in (self.means, self.variances)))


@dataclass(frozen=True, eq=False)
class Levelled(Keyed):
    base: Process
    effects: Effects

    def marginals(self, x: Features) -> Marginals:
        return added(self.base.marginals(x), self.effects.at(self.keys(x)))

    def mean(self, x: Features) -> Outputs:
        return self.base.mean(x) + self.effects.at(self.keys(x)).mean

    def keys(self, x: Features) -> Float[np.ndarray, "rows coded"]:
        return x[:, self.effects.coded]

    def factors(self, x: Features) -> OutputDraws:
        return np.sqrt(lookup(self.effects.variances, self.effects.places(self.keys(x)))).mT


def added(f: Marginals, effects: Gaussians) -> Marginals:
    return Marginals.of(f.mean + effects.mean, f.variance + effects.variance, f.sources[:, 1:2])
