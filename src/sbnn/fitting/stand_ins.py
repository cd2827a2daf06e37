"""Gaussian stand-ins for any likelihood's rows, so that a process can be conditioned on them."""

from collections.abc import Callable

import numpy as np

from sbnn.likelihoods import Gaussians, Likelihood, Noise
from sbnn.processes.sparse import Prior, choose_inducing, condition
from sbnn.rows import Rows

_SWEEPS = 8
# Cavities need not be exact, so they come from few inducing points.
_CANDIDATES, _INDUCING = 1000, 300


def propagate(
    likelihood: Likelihood,
    rows: Rows,
    noise: Noise,
    first: Rows,
    cavity: Callable[[Rows], Gaussians],
) -> Rows:
    """Expectation propagation, in half steps since all rows move at once."""
    sites = first
    for _ in range(_SWEEPS):
        fresh = likelihood.stand_ins(rows, cavity(sites), noise, first.known_error**2)
        old, new = sites.known_error**-2, fresh.known_error**-2
        y = (old * sites.y + new * fresh.y) / (old + new)
        sites = sites._replace(y=y, known_error=np.sqrt(2 / (old + new)))
    return sites


def stand_ins_under(prior: Prior, likelihood: Likelihood, rows: Rows) -> Rows:
    """With noise of the size that the prior's fit found."""
    first = likelihood.first_stand_ins(rows).with_noise(prior.noise_variance)
    if likelihood.is_gaussian(rows):
        return first
    inducing = choose_inducing(prior, rows.x[:_CANDIDATES], _INDUCING * likelihood.outputs)

    def cavity(sites: Rows) -> Gaussians:
        return Gaussians(*condition(inducing, sites)[1][:2])

    return propagate(likelihood, rows, prior_noise(prior, likelihood), first, cavity)


def prior_noise(prior: Prior, likelihood: Likelihood) -> Noise:
    """For any row."""
    return likelihood.noise(np.log(prior.noise_variance)[None] / 2, np)
