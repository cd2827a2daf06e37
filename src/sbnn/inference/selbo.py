"""The objective (the paper's equation 9) and the compiled loop over it (its Algorithm 1)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Bool, Float

from sbnn.inference.kl import KLEstimator
from sbnn.inference.measurement import Measurements
from sbnn.inference.optimiser import Optimiser
from sbnn.networks.base import Array, Functions, Inputs, Network, Weights


class Method(NamedTuple):
    """The parts that can be swapped. Each combination compiles once for each width of table."""

    network: Network
    kl: KLEstimator
    optimiser: Optimiser


class Batch(NamedTuple):
    """`side` is -1 or 1 for a target censored from below or above, and None if none can be."""

    x: Float[Array, "batch features"]
    y: Float[Array, " batch"]
    known_variance: Float[Array, " batch"]
    side: Float[Array, " batch"] | None
    trains: Bool[Array, "members batch"]


class Step(NamedTuple):
    """All that is random or scheduled in one step. It is drawn in NumPy, which compiles nothing."""

    batch: Batch
    measurements: Measurements
    noise: Weights
    kl_weight: Float[Array, ""]
    learning_rate: Float[Array, ""]


class State(NamedTuple):
    weights: Weights
    optimiser: optax.OptState


def selbo(weights: Weights, method: Method, inputs: Inputs, step: Step) -> Float[Array, " members"]:
    """The mean expected log-likelihood of the batch, less λ times the KL at the points."""
    rows, measured = len(step.batch.y), step.measurements.size
    x: Array = jnp.concatenate([step.batch.x, step.measurements.points])
    q = method.network.functions(weights, inputs, x, step.noise, jnp)
    fit = batch_mean(q.at(slice(rows)), step.batch)
    kl = method.kl(q.at(slice(-measured, None)), step.measurements)
    return fit - step.kl_weight / rows * kl


@partial(jax.jit, static_argnames="method")
def take_steps(method: Method, inputs: Inputs, state: State, steps: Step) -> State:
    """One optimiser step up the SELBO for each entry along the first axis of `steps`."""

    def take_step(state: State, step: Step) -> tuple[State, None]:
        gradient = jax.grad(lambda w: -selbo(w, method, inputs, step).sum())(state.weights)
        direction, memory = method.optimiser.build().update(
            gradient, state.optimiser, state.weights
        )
        weights = jax.tree.map(lambda w, d: w - step.learning_rate * d, state.weights, direction)
        return State(weights, memory), None

    return jax.lax.scan(take_step, state, steps)[0]


def expected_log_likelihood(q: Functions, batch: Batch) -> Float[Array, "members batch"]:
    """In closed form, which for sampled functions equals the average over them."""
    noise = jnp.exp(2 * q.log_sigma) + batch.known_variance
    miss, variance = q.mean - batch.y, jnp.sum(q.factors**2, axis=-1)
    observed = -0.5 * (jnp.log(2 * jnp.pi * noise) + (miss**2 + variance) / noise)
    if batch.side is None:
        return observed
    beyond = jax.scipy.special.log_ndtr(batch.side * miss / jnp.sqrt(noise + variance))
    return jnp.where(batch.side == 0, observed, beyond)


def batch_mean(q: Functions, batch: Batch) -> Float[Array, " members"]:
    """Over each member's own rows, weighted by σ so that it cannot give up on the hard ones."""
    weight = batch.trains * jax.lax.stop_gradient(jnp.exp(q.log_sigma))
    total = jnp.sum(weight * expected_log_likelihood(q, batch), axis=1)
    return total / jnp.maximum(weight.sum(axis=1), 1e-12)
