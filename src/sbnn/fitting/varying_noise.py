"""How the noise about a formula varies from row to row, so that quiet rows count for more.

This is one round of the most likely heteroscedastic process (Kersting et al., 2007). Under one size
of noise, the function would seem as uncertain among quiet rows as among noisy ones.
"""

import numpy as np

from sbnn.numerics.linalg import squared_norms
from sbnn.processes.sparse import Prior, choose_inducing, condition
from sbnn.rows import Rows
from sbnn.shapes import Gram, Vector

_CANDIDATES, _INDUCING, _SMOOTH = 1000, 300, 100
# A miss near 0 is chance, and its logarithm must not count as a far outlier.
_LEAST_SQUARE = 1e-3
# In nats: the evidence that a varying noise must add.
_GAIN = 5.0


def noise_variances(prior: Prior, rows: Rows) -> Vector:
    """The prior's on average. Each row's comes from the other rows' leave-one-out misses, whose log
    squares are regressed on the first of the prior's basis functions."""
    usual = prior.noise_at(rows.x)
    sites = rows.with_noise(usual[:, None])
    inducing = choose_inducing(prior, rows.x[:_CANDIDATES], _INDUCING)
    projection = inducing.project(rows.x)
    mean, variance, _ = condition(inducing, sites, 0, projection)[1]
    squares = ((rows.y - mean) ** 2 / (sites.variance + variance))[:, 0]
    logs = np.log(squares + _LEAST_SQUARE * squares.mean() + 1e-300)
    basis = projection.basis[:, :_SMOOTH]
    held_out, gain = _ridge(basis - basis.mean(axis=0), logs - logs.mean())
    relative = np.exp(held_out) if gain > _GAIN else np.ones(rows.size)
    return usual * relative / relative.mean()


def _ridge(basis: Gram, z: Vector) -> tuple[Vector, float]:
    """Leave-one-out predictions under the likeliest ridge λ, and its log evidence over no effect.

    With ΦᵀΦ = V diag(d) Vᵀ and p = VᵀΦᵀz, that is -n/2 log(1 - Σ p² / (d + λ) / zᵀz) minus
    ½ Σ log(1 + d / λ), once the scale is integrated out (Bishop, 2006, section 3.5).
    """
    values, vectors = np.linalg.eigh(basis.T @ basis)
    values, pull = np.maximum(values, 0), z @ basis @ vectors
    ridges = (values.max() + 1e-300) * np.logspace(-7, 2, 28)[:, None]
    left = 1 - np.sum(pull**2 / (values + ridges), axis=1) / (z @ z + 1e-300)
    gains = -(len(z) * np.log(left) + np.log1p(values / ridges).sum(axis=1)) / 2
    precision = values + ridges[gains.argmax()]
    leverage = squared_norms(basis @ (vectors / np.sqrt(precision)))
    fitted = basis @ (vectors @ (pull / precision))
    return z - (z - fitted) / (1 - leverage), float(gains.max())
