"""The objective (the paper's equation 9) and the compiled loop over it (its Algorithm 1)."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Float

from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.expectations import expected_log_density
from sbnn.networks.base import Functions, Inputs, Weights
from sbnn.shapes import Array
from sbnn.training.kl import each_output, gaussian_kl
from sbnn.training.optimiser import State
from sbnn.training.step import Method, Step, Terms, targets


def equation_9(fit: Array, kl: Array, rows: int, kl_weight: Array) -> Array:
    """The SELBO of a batch of `rows` rows, whose mean expected log-likelihood is `fit`."""
    return fit - kl_weight / rows * kl


def selbo(weights: Weights, method: Method, inputs: Inputs, step: Step) -> Terms:
    """The batch's mean expected log-likelihood, less λ times the KL over the batch size."""
    rows, measured = step.batch.size, step.measurement.size
    x: Array = jnp.concatenate([step.batch.x, step.measurement.points])
    q = method.network.functions(weights, inputs, x, step.draws, jnp)
    fit = expected_log_likelihood(q.at(slice(rows)), method, step)
    estimator = each_output(method.kl or gaussian_kl)
    kl = estimator(q.at(slice(-measured, None)), step.measurement).sum(axis=0)
    return Terms(equation_9(fit, kl, rows, step.kl_weight), fit, kl)


def expected_log_likelihood(q: Functions, method: Method, step: Step) -> Float[Array, " members"]:
    total = jnp.zeros(())
    for likelihood, outputs, rows, shares in targets(q, method, step, jnp):
        mean, factors, log_scale = (part[:, :, outputs] for part in q)
        f = Gaussians(mean, jnp.sum(factors**2, axis=-1))
        each = expected_log_density(likelihood, rows, f, likelihood.noise(log_scale, jnp), jnp)
        total += jnp.sum(shares * each, axis=1)
    return total


@partial(jax.jit, static_argnames="method")
def take_steps(method: Method, inputs: Inputs, state: State, steps: Step) -> tuple[State, Terms]:
    """One optimiser step up the SELBO for each entry along the first axis of `steps`."""

    def total(weights: Weights, step: Step) -> tuple[Array, Terms]:
        terms = selbo(weights, method, inputs, step)
        return terms.selbo.sum(), terms

    def take_step(state: State, step: Step) -> tuple[State, Terms]:
        gradients, terms = jax.grad(total, has_aux=True)(state.weights, step)
        return method.optimiser.ascended(state, gradients, step.learning_rate, jnp), terms

    if len(steps.kl_weight) > 1:
        return jax.lax.scan(take_step, state, steps)
    # XLA is slow on a convolution inside a loop, even one of a single step.
    state, terms = take_step(state, jax.tree.map(lambda part: part[0], steps))
    return state, jax.tree.map(lambda part: part[None], terms)


take_steps_in_one_thread = jax.jit(
    take_steps.__wrapped__,  # type: ignore[attr-defined]
    static_argnames="method",
    compiler_options={
        "xla_cpu_multi_thread_eigen": False,
        "xla_cpu_parallel_codegen_split_count": 1,
    },
)
