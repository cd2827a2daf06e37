"""The spectral Stein gradient estimator (Shi, Sun and Zhu, 2018)."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

_SPECTRUM_KEPT = 0.99


def stein_score(
    samples: Float[Array, "samples dims"], at: Float[Array, "points dims"]
) -> Float[Array, "points dims"]:
    """The gradient of the log density behind `samples`, in the kernel's leading eigenfunctions."""
    center = samples.mean(axis=0, keepdims=True)
    samples, at = samples - center, at - center
    squared = _squared_distances(samples, samples)
    # The samples are in random order, so adjacent pairs estimate the median distance cheaply.
    bandwidth = jnp.median(jnp.diagonal(squared, 1)) + 1e-12
    gram = jnp.exp(-0.5 * squared / bandwidth)
    values, vectors = jnp.linalg.eigh(gram)
    kept = jnp.cumsum(values) > (1 - _SPECTRUM_KEPT) * values.sum()
    inverse_squares = kept / jnp.maximum(values, 1e-6) ** 2
    # Stein's identity: a coefficient is minus the mean gradient of its eigenfunction.
    pull = (gram @ samples - gram.sum(axis=1, keepdims=True) * samples) / bandwidth
    coefficients = inverse_squares[:, None] * (vectors.T @ pull)
    return jnp.exp(-0.5 * _squared_distances(at, samples) / bandwidth) @ vectors @ coefficients


def _squared_distances(a: Float[Array, "a dims"], b: Float[Array, "b dims"]) -> Float[Array, "a b"]:
    return jnp.maximum(jnp.sum(a**2, 1)[:, None] + jnp.sum(b**2, 1)[None] - 2 * a @ b.T, 0)
