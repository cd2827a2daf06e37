"""A network with random weights, after an update."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sbnn.numerics.linalg import squared_norms
from sbnn.processes.base import LowRank, Marginals
from sbnn.shapes import Features, OutputDraws


@dataclass(frozen=True, eq=False)
class Reweighted(LowRank):
    """An `ensemble` after conditioning. The normal variables that multiply its factors are no
    longer standard, but have the mean `shift` and the covariance `root @ root.T`."""

    ensemble: LowRank
    shift: Float[np.ndarray, " rank"]
    root: Float[np.ndarray, "rank rank"]

    def marginals(self, x: Features) -> Marginals:
        before, factors = self.ensemble.marginals(x), self.ensemble.factors(x)
        variance = squared_norms(factors @ self.root) + 1e-14
        return Marginals(before.mean + factors @ self.shift, variance, before.sources)

    def factors(self, x: Features) -> OutputDraws:
        return self.ensemble.factors(x) @ self.root
