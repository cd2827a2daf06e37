"""How the noise varies from row to row, so that quiet rows count for more in the conditioning.

This is one round of the most likely heteroscedastic process (Kersting et al., 2007). Under one size
of noise, the function would seem as uncertain among quiet rows as among noisy ones.
"""

import numpy as np
import pandas as pd

from sbnn.fitting.dataset import Dataset
from sbnn.likelihoods.heteroscedastic import Heteroscedastic
from sbnn.numerics.linalg import squared_norms
from sbnn.processes.sparse import Prior, condition, outline
from sbnn.rows import Rows
from sbnn.shapes import Gram, Vector

# The noise is regressed on this many of the prior's basis functions.
_SMOOTH = 100
# Added to squared residuals, so that one that is near 0 by chance has no extreme logarithm.
_LEAST_SQUARE = 1e-3
# The log evidence, in nats, that a varying noise must add.
_GAIN = 5.0
# The skewness from which a tail is long. An exponential distribution has 2.
SKEWED = 1.0


def noise_may_vary(data: Dataset) -> bool:
    return isinstance(data.likelihood, Heteroscedastic) and not data.rows.censoring.any()


def noise_variances(prior: Prior, rows: Rows) -> Vector:
    """Each row's noise variance, from a regression of the other rows' log squared leave-one-out
    residuals on the prior's first basis functions. On average it is the prior's noise variance."""
    usual = prior.noise_at(rows.x)
    # A row with a large known error has a small standardised residual, and would look quiet.
    if rows.known_error.any():
        return usual
    sites = rows.with_noise(usual[:, None])
    inducing = outline(prior, rows.x)
    projection = inducing.project(rows.x)
    mean, variance, _ = condition(inducing, sites, 0, projection)[1]
    misses = ((rows.y - mean) / np.sqrt(sites.variance + variance))[:, 0]
    logs = np.log(misses**2 + _LEAST_SQUARE * np.mean(misses**2) + 1e-300)
    basis = projection.basis[:, :_SMOOTH]
    held_out, gain = _ridge(basis - basis.mean(axis=0), logs - logs.mean())
    # Under a long tail, high targets would look noisy and lose weight, which lowers the mean.
    if gain < _GAIN or abs(pd.Series(misses * np.exp(-held_out / 2)).skew()) > SKEWED:
        return usual
    return usual * np.exp(held_out) / np.exp(held_out).mean()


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
