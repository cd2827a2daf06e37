"""What follows from a likelihood's log density, when its functions are uncertain.

Each function here works for any density. A likelihood's own file may register a closed form.
"""

from collections.abc import Callable
from functools import cache, singledispatch
from itertools import product
from types import ModuleType

import numpy as np
import scipy
from jaxtyping import Float
from scipy.special import logsumexp

from sbnn.likelihoods.base import Gaussians, Latent, Likelihood, Noise, PerRow
from sbnn.rows import Rows
from sbnn.shapes import Array, Values, Vector

_NODES, NUDGE = 16, 1e-4


@singledispatch
def expected_log_density(
    likelihood: Likelihood, rows: Rows, f: Gaussians, noise: Noise, xp: ModuleType
) -> PerRow:
    """`E[log p(y | f)]`, which the SELBO sums."""
    return xp.tensordot(*at_nodes(likelihood, rows, f, noise, xp), 1)


@singledispatch
def log_predictive(likelihood: Likelihood, rows: Rows, f: Gaussians, noise: Noise) -> PerRow:
    """`log E[p(y | f)]`, which calibration maximises."""
    weights, values = at_nodes(likelihood, rows, f, noise, np)
    return logsumexp(np.moveaxis(values, 0, -1), b=weights, axis=-1)


@singledispatch
def gradients(
    likelihood: Likelihood, rows: Rows, f: Gaussians, noise: Noise
) -> tuple[PerRow, Noise, Latent]:
    """`log_predictive`, and its derivatives by the noise and by the latent variances."""

    def slopes(at: Callable[[Values], PerRow], size: int) -> Values:
        return np.stack([at(h) - at(-h) for h in NUDGE * np.eye(size)], -1) / (2 * NUDGE)

    def wider(h: Values) -> PerRow:
        return log_predictive(likelihood, rows, Gaussians(f.mean, f.variance * (1 + h)), noise)

    by_noise = slopes(lambda h: log_predictive(likelihood, rows, f, noise + h), noise.shape[-1])
    return wider(np.zeros(1)), by_noise, slopes(wider, likelihood.outputs) / f.variance


@singledispatch
def saturated(likelihood: Likelihood, rows: Rows, noise: Noise) -> PerRow:
    """Each row's log density under the saturated model, whose functions fit it exactly."""
    return likelihood.log_density(rows, likelihood.first_sites(rows).y, noise, np)


def deviance(likelihood: Likelihood, rows: Rows, f: Latent, noise: Noise) -> float:
    """The mean log-likelihood by which `f` falls short of the saturated model. For Gaussian noise,
    that is a multiple of the mean squared error."""
    lost = saturated(likelihood, rows, noise) - likelihood.log_density(rows, f, noise, np)
    return float(np.sum(rows.weight * np.maximum(lost, 0)) / max(rows.size, 1)) + 1e-300


def likeliest_log_scale(likelihood: Likelihood, rows: Rows, f: Gaussians) -> float:
    """The constant log noise scale under which these rows are likeliest, or 0 for classes."""

    def loss(log_scale: float) -> float:
        noise = likelihood.noise(np.full((1, likelihood.outputs), log_scale), np)
        return -float(rows.weight @ log_predictive(likelihood, rows, f, noise))

    if likelihood.classifies:
        return 0.0
    return scipy.optimize.minimize_scalar(loss, bounds=(-6, 3), options={"xatol": 0.02}).x


def at_nodes(
    likelihood: Likelihood, rows: Rows, f: Gaussians, noise: Noise, xp: ModuleType
) -> tuple[Vector, Float[Array, "nodes *members rows"]]:
    """The weights of Gauss-Hermite quadrature, and the log density at its nodes."""
    nodes, weights = _gauss_hermite(likelihood.outputs)
    nodes = nodes.reshape(len(nodes), *[1] * (max(f.mean.ndim, f.variance.ndim) - 1), -1)
    values = f.mean + xp.sqrt(f.variance + 1e-20) * nodes
    return weights, likelihood.log_density(rows, values, noise, xp)


@cache
def _gauss_hermite(outputs: int) -> tuple[Float[np.ndarray, "nodes outputs"], Vector]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(max(_NODES // outputs, 2))
    grid = np.array(list(product(range(len(nodes)), repeat=outputs)))
    return nodes[grid], np.prod(weights[grid] / weights.sum(), axis=1)
