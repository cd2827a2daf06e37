"""The SELBO and its parts, as pure JAX functions for a training loop of your own.

They work under `jit`, `grad` and `vmap`. Each is about one output: for several, `vmap` it and add
the KL terms. docs/networks.md has the paper's Algorithm 1 written with them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from sbnn.kernels.base import Expression
from sbnn.networks.base import Functions, moments
from sbnn.networks.mean_field import INITIAL_LOG_STD
from sbnn.own.points import corrupted_points, uniform_points
from sbnn.own.trees import trained, with_trained
from sbnn.training import kl
from sbnn.training.measurement import PAPER_JITTER, MeasurementSet, whitening_of
from sbnn.training.selbo import equation_9 as selbo

__all__ = ["RandomWeights", "corrupted_points", "function_draws", "gaussian_kl"]
__all__ += ["gaussian_process", "moments", "random_weights", "sampled_process", "selbo"]
__all__ += ["stein_kl", "uniform_points"]

Draws = Float[Array, "points draws"]


class RandomWeights(NamedTuple):
    """Independent Gaussians, one for each number in the parameters' arrays of floats."""

    mean: list[Array]
    log_std: list[Array]

    def draw(self, key: Array, params: Any) -> Any:
        """`params`, with a draw in place of those arrays."""
        each = zip(jax.random.split(key, len(self.mean)), self.mean, self.log_std, strict=True)
        drawn = [m + jnp.exp(s) * jax.random.normal(own, m.shape) for own, m, s in each]
        return with_trained(params, drawn)


def random_weights(params: Any, log_std: float = INITIAL_LOG_STD) -> RandomWeights:
    """All the weights and biases of any pytree made random, around their present values."""
    means = trained(params)
    return RandomWeights(means, [jnp.full_like(mean, log_std) for mean in means])


def function_draws(
    key: Array,
    apply: Callable[[Any, Array], Array],
    params: Any,
    weights: RandomWeights,
    x: Array,
    count: int,
) -> Float[Array, "points *outputs draws"]:
    """Draw `count` functions, evaluated at the inputs `x`. `apply(params, x)` takes one input."""

    def one(key: Array) -> Array:
        drawn = weights.draw(key, params)
        return jax.vmap(lambda own: apply(drawn, own))(x)

    return jax.vmap(one, out_axes=-1)(jax.random.split(key, count))


def gaussian_process(
    kernel: Expression, points: Array, jitter: float = PAPER_JITTER
) -> MeasurementSet:
    """A prior of mean 0 at the `points`. The KL adds noise of standard deviation `jitter` to both
    sides. With `jitter` under a thousandth of the kernel's amplitude, rounding gives NaN."""
    flat = points.reshape(len(points), -1)
    with jax.default_matmul_precision("highest"):
        whitening = whitening_of(kernel.gram(flat, flat, jnp), jitter**2, jnp)
    return MeasurementSet(points, jnp.zeros((1, len(points))), whitening, jitter**2)


def sampled_process(key: Array, draws: Draws, jitter: float = PAPER_JITTER) -> MeasurementSet:
    """A prior that is known only by `draws` of its functions at the points."""
    mean, factors = moments(draws)
    with jax.default_matmul_precision("highest"):
        whitening = whitening_of(factors @ factors.T, jitter**2, jnp)
    samples = draws.T + jitter * jax.random.normal(key, draws.T.shape)
    return MeasurementSet(None, mean[None], whitening, jitter**2, samples=samples)


def gaussian_kl(
    mean: Float[Array, " points"], factors: Float[Array, "points rank"], prior: MeasurementSet
) -> Float[Array, ""]:
    """The closed-form KL divergence to `prior` from a Gaussian whose covariance is `factors @
    factors.T`. `moments` gives `mean` and `factors` from draws."""
    return kl.gaussian_kl(Functions(mean[None], factors[None], None), prior)[0]


def stein_kl(key: Array, draws: Draws, prior: MeasurementSet) -> Float[Array, ""]:
    """A KL term whose gradient is the spectral Stein estimate, which assumes nothing Gaussian."""
    mean, factors = moments(draws)
    jitter = prior.gamma**0.5 * jax.random.normal(key, draws.T.shape)
    return kl.stein_kl(Functions(mean[None], factors[None], None), prior._replace(jitter=jitter))[0]
