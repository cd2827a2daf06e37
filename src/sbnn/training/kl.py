"""Estimators of the KL divergence between the networks and the prior, at measurement points."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from sbnn.networks.base import Functions
from sbnn.training.measurement import MeasurementSet
from sbnn.training.stein import stein_score
from sbnn.training.step import KLEstimator


def each_output(kl: KLEstimator) -> Callable[[Functions, MeasurementSet], Array]:
    """An estimator reads one output. This applies it to all, which are independent."""
    return jax.vmap(kl, (2, MeasurementSet(None, 0, 0, 0, 0, 0)))


def gaussian_kl(q: Functions, at: MeasurementSet) -> Float[Array, " members"]:
    """The closed form, with `gamma` added to both diagonals (Cinquin and Bamler, 2025)."""
    return _closed_form(q, at, _log_det)


def stein_kl(q: Functions, at: MeasurementSet) -> Float[Array, " members"]:
    """The KL, with its gradient from sampled functions (Sun et al., 2019) and its value from the
    closed form for their moments.

    The networks' score comes from the spectral Stein estimator. The prior's is exact for a Gaussian
    process, and comes from the same estimator for a prior that can only be sampled.
    """
    mean, factors = _flattened(q)
    draws = mean[:, None] + factors.mT * factors.shape[-1] ** 0.5 + at.jitter[None]

    def score_gap(f: Float[Array, "draws size"], prior_mean: Float[Array, " size"]) -> Array:
        if at.samples is not None:
            return stein_score(f, f) - stein_score(at.samples, f)
        return stein_score(f, f) + (f - prior_mean[None]) @ at.whitening.T @ at.whitening

    fixed_q, fixed_draws = jax.lax.stop_gradient((q, draws))
    with jax.default_matmul_precision("highest"):
        gap = jax.vmap(score_gap)(fixed_draws, at.mean)
    value = _closed_form(fixed_q, at, lambda inner: jnp.linalg.slogdet(inner)[1])
    return value + jnp.sum(gap * (draws - fixed_draws), axis=2).mean(axis=1)


def _closed_form(q: Functions, at: MeasurementSet, log_det: Callable[[Array], Array]) -> Array:
    mean, factors = _flattened(q)
    with jax.default_matmul_precision("highest"):
        miss, spread = (mean - at.mean) @ at.whitening.T, at.whitening @ factors
        inner = jnp.eye(factors.shape[-1])[None] + factors.mT @ factors / at.gamma
    trace = jnp.sum(spread**2, axis=(1, 2)) + at.gamma * jnp.sum(at.whitening**2)
    log_det_q = at.size * jnp.log(at.gamma) + log_det(inner)
    log_det_p = -2 * jnp.log(at.whitening.diagonal()).sum()
    return 0.5 * (jnp.sum(miss**2, axis=1) + trace - at.size + log_det_p - log_det_q)


def _flattened(q: Functions) -> tuple[Array, Float[Array, "members size rank"]]:
    members, *_, rank = q.factors.shape
    return q.mean.reshape(members, -1), q.factors.reshape(members, -1, rank)


@jax.custom_jvp
def _log_det(matrices: Float[Array, "members rank rank"]) -> Float[Array, " members"]:
    return _sweep(matrices)[0]


@_log_det.defjvp
def _log_det_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, inverse = _sweep(primals[0])
    return value, jnp.sum(inverse * tangents[0], axis=(1, 2))


def _sweep(matrices: Float[Array, "members rank rank"]) -> tuple[Array, Array]:
    """Log-determinants and inverses of matrices no smaller than the identity, by Gauss-Jordan.

    With JAX's `slogdet` the default's step takes 15% longer, and a second more to compile.
    """
    eye = jnp.eye(matrices.shape[-1])

    def eliminate(rest: Array, unit: Array) -> tuple[Array, Array]:
        column = jnp.sum(rest * unit[None, None], axis=2)
        pivot = jnp.maximum(jnp.sum(column * unit[None], axis=1), 1.0)
        # Masks replace a subtraction, in which the inverse's small entries would be lost.
        others = 1 - unit[None]
        scaled = (column * others - unit[None] / 2) / pivot[:, None]
        rest = (rest - column[:, :, None] * scaled[:, None]) * others[..., None] * others[:, None]
        edge = unit[None, :, None] * scaled[:, None]
        return rest + edge + edge.mT, jnp.log(pivot)

    swept, log_pivots = jax.lax.scan(eliminate, matrices, eye)
    return log_pivots.sum(axis=0), -swept
