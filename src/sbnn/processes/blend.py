"""The conditioned prior and the networks, blended into one process."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from jaxtyping import Float

from sbnn.networks.base import Functions
from sbnn.numerics.boxes import Box
from sbnn.numerics.linalg import squared_norms
from sbnn.processes.base import LowRank, Marginals, Process
from sbnn.processes.ensemble import Ensemble, factors_about
from sbnn.shapes import Array, Features, OutputDraws, Outputs, Values


@dataclass(frozen=True, eq=False)
class Blend(LowRank):
    """A blend in which each network's departure from `base` moves the mean and adds variance.

    With p the conditioned prior `base`, s an ensemble's share and q a member, averaged over q:

        mean     = p.mean     + Σ s · (q.mean - p.mean)
        variance = p.variance + Σ s · ((q.mean - p.mean)² + q.variance)

    Networks cannot continue a trend or a season, so their `shares` fade outside the `box`.
    """

    base: Process
    ensembles: tuple[Ensemble, ...]
    shares: Float[np.ndarray, " ensembles"]
    noise_shares: Float[np.ndarray, " ensembles"]
    box: Box

    def marginals(self, x: Features) -> Marginals:
        functions = [ensemble.functions(x) for ensemble in self.ensembles]
        return combine(self.base.marginals(x), functions, self._shares(x), self.noise_shares)

    def mean(self, x: Features) -> Outputs:
        shares = self._shares(x)
        used, rest = (
            compress(zip(self.ensembles, shares, strict=True), self.shares),
            1 - sum(shares),
        )
        mean: Array = sum(share * own.functions(x).mean.mean(axis=0) for own, share in used)
        # On a large table the networks often have all of the mean.
        return mean + rest * self.base.mean(x) if np.any(abs(rest) > 1e-15) else mean

    def factors(self, x: Features) -> OutputDraws:
        center, roots = self.base.mean(x), np.sqrt(self._shares(x))[..., None]
        parts = (factors_about(ensemble.functions(x), center) for ensemble in self.ensembles)
        return np.concatenate([np.zeros((*center.shape, 0)), *map(np.multiply, roots, parts)], -1)

    def _shares(self, x: Features) -> Float[np.ndarray, "ensembles rows 1"]:
        return (self.shares[:, None] * self.box.fade(x))[..., None]


def combine(
    prior: Marginals, functions: Sequence[Functions], shares: Values, noise_shares: Values
) -> Marginals:
    mean, variance, log_scale = prior.mean, prior.variance, 0.0
    for q, share, noise_share in zip(functions, shares, noise_shares, strict=True):
        departures = q.mean - prior.mean
        mean = mean + share * departures.mean(axis=0)
        variance = variance + share * np.mean(departures**2 + squared_norms(q.factors), axis=0)
        log_scale = log_scale + noise_share * q.log_scale.mean(axis=0)
    return Marginals.of(mean, variance, log_scale)
