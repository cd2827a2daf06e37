"""Sites: Gaussian pseudo-observations that stand for rows when a process is conditioned.

A row's cavity is the posterior without that row. A likelihood's file may register a closed form.
"""

from functools import singledispatch

import numpy as np

from sbnn.likelihoods.base import Gaussians, Likelihood, Noise
from sbnn.likelihoods.expectations import likeliest_log_scale, log_predictive
from sbnn.rows import Rows
from sbnn.shapes import Values

# The least precision of a site, in relative terms. A row that would widen the posterior gets this
# instead, and still moves the mean.
_LEAST_PRECISION = 1e-4
# A site lies about this far from the function at most, so that Newton's steps do not overshoot.
_REACH = 4.0
# The variance of a site that says nothing.
SILENT = 1e6


@singledispatch
def next_sites(
    likelihood: Likelihood, rows: Rows, cavity: Gaussians, noise: Noise, sites: Rows
) -> Rows:
    """A step of expectation propagation (Minka, 2001), after the one that gave `sites`.

    With Z(μ) the row's predictive density at a cavity of mean μ and variance v, the new site has
    the variance -1 / (log Z)″ - v, and the value μ - (log Z)′ / (log Z)″.
    """
    rough = sites.known_error**2
    steps = 0.01 * np.sqrt(cavity.variance + rough)
    here = log_predictive(likelihood, rows, cavity, noise)[:, None]
    moves = (sign * np.eye(likelihood.outputs)[:, None] * steps for sign in (1, -1))
    moved = (cavity._replace(mean=cavity.mean + move) for move in moves)
    up, down = (log_predictive(likelihood, rows, f, noise).T for f in moved)
    slope, curvature = (up - down) / (2 * steps), (2 * here - up - down) / steps**2
    least = _LEAST_PRECISION / (cavity.variance + rough)
    total = 1 / np.clip(curvature, least, (1 - 1e-9) / cavity.variance)
    return rows.as_sites(cavity.mean + slope * total, total - cavity.variance)


def laplace_sites(
    likelihood: Likelihood, rows: Rows, cavity: Gaussians, noise: Noise, sites: Rows
) -> Rows:
    """A step of Newton's method towards the posterior's mode. It needs no quadrature, which misses
    a density that is far narrower than the cavity."""
    pull = cavity.variance / (cavity.variance + sites.variance)
    mode, step = cavity.mean + pull * (sites.y - cavity.mean), 1e-3
    here = likelihood.log_density(rows, mode, noise, np)[:, None]
    moves = (sign * step * np.eye(likelihood.outputs) for sign in (1, -1))
    up, down = (
        np.array([likelihood.log_density(rows, mode + h, noise, np) for h in each]).T
        for each in moves
    )
    slope, curvature = (up - down) / (2 * step), (2 * here - up - down) / step**2
    variance = within_reach(1 / np.maximum(curvature, 1 / SILENT), slope)
    return rows.as_sites(mode + slope * variance, variance)


@singledispatch
def working_noise(likelihood: Likelihood, rows: Rows, cavity: Gaussians) -> Noise:
    """The noise under which sites are found."""
    log_scale = likeliest_log_scale(likelihood, rows, cavity)
    return likelihood.noise(np.full((1, likelihood.outputs), log_scale), np)


def within_reach(variance: Values, slope: Values) -> Values:
    """Cap a site's variance, so that `slope` times it, the site's distance, is within `_REACH`."""
    return np.minimum(variance, _REACH / np.maximum(abs(slope), _REACH / SILENT))
