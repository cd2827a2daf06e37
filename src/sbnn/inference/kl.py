"""Estimators of the KL divergence between the networks and the prior, at measurement points."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from sbnn.inference.measurement import Measurements
from sbnn.inference.stein import stein_score
from sbnn.networks.base import Functions

KLEstimator = Callable[[Functions, Measurements], Float[Array, " members"]]


def gaussian_kl(q: Functions, at: Measurements) -> Float[Array, " members"]:
    """The closed form, with `gamma` added to both diagonals (Cinquin and Bamler, 2025)."""
    with jax.default_matmul_precision("highest"):
        miss = (q.mean - at.mean) @ at.whitening.T
        spread = at.whitening @ q.factors
        inner = jnp.eye(q.factors.shape[-1])[None] + q.factors.mT @ q.factors / at.gamma
    trace = jnp.sum(spread**2, axis=(1, 2)) + at.gamma * jnp.sum(at.whitening**2)
    log_det_q = at.size * jnp.log(at.gamma) + _log_det(inner)
    log_det_p = -2 * jnp.log(at.whitening.diagonal()).sum()
    return 0.5 * (jnp.sum(miss**2, axis=1) + trace - at.size + log_det_p - log_det_q)


def stein_kl(q: Functions, at: Measurements) -> Float[Array, " members"]:
    """A stand-in with the KL's gradient, from sampled functions (Sun et al., 2019).

    The networks' score comes from the spectral Stein estimator. The prior's is exact for a
    Gaussian process, and comes from the same estimator for a prior that can only be sampled.
    """
    draws = q.mean[:, None] + q.factors.mT * q.factors.shape[-1] ** 0.5 + at.jitter[None]

    def score_gap(f: Float[Array, "draws points"], mean: Float[Array, " points"]) -> Array:
        if at.samples is not None:
            return stein_score(f, f) - stein_score(at.samples, f)
        return stein_score(f, f) + (f - mean[None]) @ at.whitening.T @ at.whitening

    with jax.default_matmul_precision("highest"):
        gap = jax.vmap(score_gap)(jax.lax.stop_gradient(draws), at.mean)
    return jnp.sum(gap * draws, axis=2).mean(axis=1)


@jax.custom_jvp
def _log_det(matrices: Float[Array, "members rank rank"]) -> Float[Array, " members"]:
    return _sweep(matrices)[0]


@_log_det.defjvp
def _log_det_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, inverse = _sweep(primals[0])
    return value, jnp.sum(inverse * tangents[0], axis=(1, 2))


def _sweep(matrices: Float[Array, "members rank rank"]) -> tuple[Array, Array]:
    """Log-determinants and inverses of matrices no smaller than the identity, by Gauss-Jordan.

    Differentiating a Cholesky factor takes a second longer to compile, and can give NaN.
    """
    eye = jnp.eye(matrices.shape[-1])

    def eliminate(rest: Array, unit: Array) -> tuple[Array, Array]:
        column = jnp.sum(rest * unit[None, None], axis=2)
        pivot = jnp.maximum(jnp.sum(column * unit[None], axis=1), 1.0)
        moved = column - unit[None]
        update = moved[:, :, None] * moved[:, None] / pivot[:, None, None]
        return rest - update - 2 * jnp.outer(unit, unit)[None], jnp.log(pivot)

    swept, log_pivots = jax.lax.scan(eliminate, matrices, eye)
    return log_pivots.sum(axis=0), -swept
