"""The conditioned prior and the networks, blended into one process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.kernels.base import PerFeature
from sbnn.networks.base import Ensemble, Functions
from sbnn.numerics.linalg import squared_norms
from sbnn.priors.conditioning import Conditioned
from sbnn.shapes import Features, Vector


class Opinion(NamedTuple):
    """The blend at some rows. Its covariance is the prior's plus `factors @ factors.T`."""

    mean: Vector
    prior_variance: Vector
    factors: Float[np.ndarray, "rows rank"]
    log_sigma: Vector

    @property
    def doubt(self) -> Vector:
        return self.prior_variance + squared_norms(self.factors)


@dataclass(frozen=True, eq=False)
class Blend:
    """Networks cannot continue a trend or a season, so their `shares` fade outside a box.

    Nor need the prior's own trend continue: past each side of the box the function may veer off,
    at a slope of about `veer`. Without a `conditioned` prior, the networks are the whole posterior.
    """

    conditioned: Conditioned | None
    ensembles: tuple[Ensemble, ...]
    shares: Float[np.ndarray, " ensembles"]
    sigma_shares: Float[np.ndarray, " ensembles"]
    low: PerFeature
    high: PerFeature
    fade_rate: PerFeature
    veer: PerFeature

    def __call__(self, x: Features) -> Opinion:
        outputs = [ensemble(x) for ensemble in self.ensembles]
        if self.conditioned is None:
            return networks_alone(outputs)
        outside = x - np.clip(x, self.low, self.high)
        presence = np.exp(-0.5 * np.minimum(squared_norms(outside * self.fade_rate), 200))
        opinion = combine(
            *self.conditioned.moments(x), outputs, self.shares, self.sigma_shares, presence
        )
        # It levels off at the spread of the target itself.
        veered = np.tanh((outside * self.veer)[:, self.veer > 0])
        return opinion._replace(
            factors=np.hstack([opinion.factors, veered.clip(min=0), veered.clip(max=0)])
        )


def combine(
    prior_mean: Vector,
    prior_variance: Vector,
    outputs: Sequence[Functions],
    shares: Vector,
    sigma_shares: Vector,
    presence: Vector | float = 1.0,
) -> Opinion:
    """Each member's distance from the prior's mean moves the mean, and adds to the doubt."""
    rows = len(prior_mean)
    mean, log_sigma, factors = prior_mean.copy(), np.zeros(rows), [np.zeros((rows, 0))]
    for q, share, sigma_share in zip(outputs, shares, sigma_shares, strict=True):
        departures = q.mean - prior_mean
        mean += share * presence * departures.mean(axis=0)
        log_sigma += sigma_share * q.log_sigma.mean(axis=0)
        own = np.concatenate([departures[..., None], q.factors], axis=2)
        factors.append(
            np.hstack(list(own)) * np.sqrt(share * presence / len(own) + np.zeros(rows))[:, None]
        )
    return Opinion(mean, prior_variance, np.hstack(factors), log_sigma)


def networks_alone(outputs: Sequence[Functions]) -> Opinion:
    """An even blend around the members' own mean."""
    mean, even = (
        np.mean([q.mean.mean(axis=0) for q in outputs], axis=0),
        np.full(len(outputs), 1 / len(outputs)),
    )
    return combine(mean, np.full(len(mean), 1e-14), outputs, even, even)
