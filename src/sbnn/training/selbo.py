"""The objective (the paper's equation 9) and the compiled loop over it (its Algorithm 1)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Bool, Float, Int

from sbnn.likelihoods import Gaussians, Likelihood, output_slices
from sbnn.networks.base import Functions, Inputs, Network, Weights
from sbnn.rows import Rows
from sbnn.shapes import Array
from sbnn.training.kl import KLEstimator, each_output
from sbnn.training.measurement import MeasurementSet
from sbnn.training.optimiser import Optimiser


class Method(NamedTuple):
    """The parts that can be swapped. Each combination compiles once for each width of table.

    Each target has one of `likelihoods`. Rows are weighted by their noise variance to the power
    `beta` (Seitzer et al., 2022).
    """

    network: Network
    likelihoods: tuple[Likelihood, ...]
    kl: KLEstimator
    optimiser: Optimiser
    beta: float = 0.0


class Step(NamedTuple):
    """All that is random or scheduled in one step. It is drawn in NumPy, which compiles nothing.

    Each member leaves out the rows of its `held_out` fold and, going `forward`, of the lower ones.
    """

    batch: Rows
    held_out: Int[Array, " members"]
    measurement: MeasurementSet
    draws: Weights
    kl_weight: Float[Array, ""]
    learning_rate: Float[Array, ""]
    forward: Bool[Array, ""] = False


class State(NamedTuple):
    weights: Weights
    optimiser: optax.OptState


class Terms(NamedTuple):
    selbo: Float[Array, "*steps members"]
    expected_log_likelihood: Float[Array, "*steps members"]
    kl: Float[Array, "*steps members"]


def selbo(weights: Weights, method: Method, inputs: Inputs, step: Step) -> Terms:
    """The batch's mean expected log-likelihood, less λ times the KL for each of its rows."""
    rows, measured = step.batch.size, step.measurement.size
    x: Array = jnp.concatenate([step.batch.x, step.measurement.points])
    q = method.network.functions(weights, inputs, x, step.draws, jnp)
    fit = expected_log_likelihood(q.at(slice(rows)), method, step)
    kl = each_output(method.kl)(q.at(slice(-measured, None)), step.measurement).sum(axis=0)
    return Terms(fit - step.kl_weight / rows * kl, fit, kl)


@partial(jax.jit, static_argnames="method")
def take_steps(method: Method, inputs: Inputs, state: State, steps: Step) -> tuple[State, Terms]:
    """One optimiser step up the SELBO for each entry along the first axis of `steps`."""

    def loss(weights: Weights, step: Step) -> tuple[Array, Terms]:
        terms = selbo(weights, method, inputs, step)
        return -terms.selbo.sum(), terms

    def take_step(state: State, step: Step) -> tuple[State, Terms]:
        gradient, terms = jax.grad(loss, has_aux=True)(state.weights, step)
        moves, memory = method.optimiser.build().update(gradient, state.optimiser, state.weights)
        weights = jax.tree.map(lambda w, d: w - step.learning_rate * d, state.weights, moves)
        return State(weights, memory), terms

    return jax.lax.scan(take_step, state, steps)


take_steps_in_one_thread = jax.jit(
    take_steps.__wrapped__,  # type: ignore[attr-defined]
    static_argnames="method",
    compiler_options={
        "xla_cpu_multi_thread_eigen": False,
        "xla_cpu_parallel_codegen_split_count": 1,
    },
)


def expected_log_likelihood(q: Functions, method: Method, step: Step) -> Float[Array, " members"]:
    """Summed over the targets. One that a row lacks counts for nothing."""
    total, ahead = jnp.zeros(()), step.batch.fold[None] - step.held_out[:, None]
    trained = jnp.where(step.forward, ahead > 0, ahead != 0)
    for at, outputs in enumerate(output_slices(method.likelihoods)):
        likelihood, rows = method.likelihoods[at], step.batch.output(at)
        mean, factors, log_scale = (part[:, :, outputs] for part in q)
        measured = ~jnp.isnan(rows.y)
        rows = rows._replace(y=jnp.where(measured, rows.y, 1), offset=rows.offset[:, outputs])
        f, noise = Gaussians(mean, jnp.sum(factors**2, axis=-1)), likelihood.noise(log_scale, jnp)
        each = likelihood.expected_log_density(rows, f, noise, jnp)
        spread = likelihood.additive * jax.lax.stop_gradient(log_scale[..., 0])
        weight = trained * jnp.exp(2 * method.beta * spread)
        fit = jnp.sum(weight * rows.weight * measured[:, 0] * each, axis=1)
        total += fit / jnp.maximum(weight.sum(axis=1), 1e-12)
    return total
