"""Gaussian sites for any likelihood's rows, so that a process can be conditioned on them."""

from collections.abc import Callable, Sequence

import numpy as np

from sbnn.likelihoods import Gaussians, Likelihood, Noise
from sbnn.likelihoods.mixture_noise import is_gaussian
from sbnn.likelihoods.sites import next_sites, working_noise
from sbnn.processes.sparse import Prior, condition, outline
from sbnn.rows import Rows

_MOST_SWEEPS = 24
# Sweeps end once the cavities move by less than this share of their standard deviations.
_SETTLED = 0.03
Cavity = Callable[[Rows], Gaussians]


def propagate(
    likelihood: Likelihood,
    rows: Rows,
    sites: Rows,
    cavity: Cavity,
    noise: Callable[[Gaussians], Noise],
) -> tuple[Rows, Gaussians, Noise]:
    """Expectation propagation, damped by half since all sites move at once. It returns the sites,
    each row's cavity, and the noise that goes with them."""
    before = cavity(sites)
    for _ in range(_MOST_SWEEPS):
        fresh = next_sites(likelihood, rows, before, found := noise(before), sites)
        old, new = sites.known_error**-2, fresh.known_error**-2
        sites = rows.as_sites((old * sites.y + new * fresh.y) / (old + new), 2 / (old + new))
        moves, before = before.mean - (after := cavity(sites)).mean, after
        if np.mean(moves**2 / after.variance) < _SETTLED**2:
            break
    return sites, before, found


def sites_under(
    priors: Sequence[Prior], likelihood: Likelihood, rows: Rows, start: Rows | None = None
) -> tuple[Rows, Noise]:
    """The rows' sites and noise. Additive noise is the priors', and any other is fitted here."""
    variances = np.array([prior.noise_variance for prior in priors])
    first = likelihood.first_sites(rows)
    noise = likelihood.noise(np.log(variances)[None] / 2, np)
    if is_gaussian(likelihood, rows):
        return first.with_noise(variances), noise

    def working(cavity: Gaussians) -> Noise:
        return noise if likelihood.additive else working_noise(likelihood, rows, cavity)

    sites = start or first.with_noise(
        variances if likelihood.additive else np.minimum(variances, 1)
    )
    return propagate(likelihood, rows, sites, cavities(priors, rows), working)[::2]


def cavities(priors: Sequence[Prior], rows: Rows) -> Cavity:
    """A function from sites to their cavities, which are the leave-one-out posteriors."""
    chosen = {prior: outline(prior, rows.x) for prior in dict.fromkeys(priors)}
    projections = {prior: inducing.project(rows.x) for prior, inducing in chosen.items()}

    def cavity(sites: Rows) -> Gaussians:
        parts = (
            condition(chosen[p], sites.output(k), 0, projections[p])[1]
            for k, p in enumerate(priors)
        )
        return Gaussians(*map(np.hstack, list(zip(*parts, strict=True))[:2]))

    return cavity
