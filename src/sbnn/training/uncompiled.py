"""The steps of `selbo.py` in NumPy, for runs that end before JAX would have compiled them."""

from operator import itemgetter

import numpy as np
from jaxtyping import Float

from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.expectations import expected_log_density
from sbnn.networks.base import Functions, Inputs, Weights
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.numerics.linalg import squared_norms
from sbnn.numerics.trees import mapped
from sbnn.training.measurement import MeasurementSet
from sbnn.training.optimiser import State
from sbnn.training.step import Method, Step, Terms, targets

PerMember = Float[np.ndarray, " members"]


def take_steps(method: Method, inputs: Inputs, state: State, steps: Step) -> tuple[State, Terms]:
    history = []
    # Warnings are off, since the training loop reports a run that diverges.
    with np.errstate(all="ignore"):
        for at, rate in enumerate(steps.learning_rate):
            step = mapped(itemgetter(at), steps)
            terms, gradients = selbo_and_gradients(state.weights, method, inputs, step)
            state = method.optimiser.ascended(state, gradients, rate, np)
            history.append(terms)
    return state, Terms(*np.stack(history, axis=1))


def selbo_and_gradients(
    weights: Weights, method: Method, inputs: Inputs, step: Step
) -> tuple[Terms, Weights]:
    assert isinstance(method.network, GaussianLastLayer)
    rows, x = step.batch.size, np.concatenate([step.batch.x, step.measurement.points])
    q, pullback = method.network.with_pullback(weights, inputs, x)
    gradient = Functions(*map(np.zeros_like, q))
    batch, points = slice(rows), slice(rows, None)
    fit = _expected_log_likelihood(q.at(batch), method, step, gradient.at(batch))
    kl = _kl(q.at(points), step.measurement, gradient.at(points))
    for part in gradient.at(points):
        part *= -step.kl_weight / rows
    return Terms(fit - step.kl_weight / rows * kl, fit, kl), pullback(gradient)


def _expected_log_likelihood(
    q: Functions, method: Method, step: Step, gradient: Functions
) -> PerMember:
    """Also fills in `gradient`. A row's term depends only on its own mean, variance and noise, so
    one finite difference in each gives the derivatives at all rows, for any likelihood."""
    total, nudge = np.zeros(len(q.mean)), 1e-6
    for likelihood, outputs, rows, shares in targets(q, method, step, np):
        mean, factors, log_scale = (part[:, :, outputs] for part in q)
        variance, count = squared_norms(factors) + 1e-12, likelihood.outputs
        nudges = nudge * np.eye(1 + 3 * count, 3 * count, -1).reshape(-1, 3, 1, 1, count)
        f = Gaussians(mean + nudges[:, 0], variance * (1 + nudges[:, 1]))
        noise = likelihood.noise(log_scale + nudges[:, 2], np)
        each = shares * expected_log_density(likelihood, rows, f, noise, np)
        slopes = np.moveaxis((each[1:] - each[0]) / nudge, 0, -1)
        by_mean, by_log_variance, by_log_scale = np.split(slopes, 3, axis=-1)
        gradient.mean[:, :, outputs] = by_mean
        gradient.factors[:, :, outputs] = (2 * by_log_variance / variance)[..., None] * factors
        gradient.log_scale[:, :, outputs] = by_log_scale
        total += each[0].sum(axis=1)
    return total


def _kl(q: Functions, at: MeasurementSet, gradient: Functions) -> PerMember:
    """It fills in `gradient`. With the prior N(μ, K), and q = N(m, F Fᵀ + gamma I):

    ∂KL / ∂m = K⁻¹ (m - μ),    ∂KL / ∂F = K⁻¹ F - F (Fᵀ F + gamma I)⁻¹
    """
    precision, gamma = at.whitening.mT @ at.whitening.astype(float), at.gamma[:, None, None]
    miss = (q.mean.swapaxes(1, 2) - at.mean.swapaxes(0, 1))[..., None]
    factors = q.factors.swapaxes(1, 2).astype(float)
    inner = np.eye(factors.shape[-1]) + factors.mT @ factors / gamma
    by_mean, by_factors = precision @ miss, precision @ factors
    gradient.mean[:] = by_mean[..., 0].swapaxes(1, 2)
    gradient.factors[:] = (by_factors - factors @ np.linalg.inv(inner) / gamma).swapaxes(1, 2)

    distance = np.sum(miss * by_mean, axis=(2, 3))
    trace = np.sum(factors * by_factors, axis=(2, 3)) + at.gamma * precision.trace(0, 1, 2)
    log_det_q = at.size * np.log(at.gamma) + np.linalg.slogdet(inner)[1]
    log_det_p = -2 * np.log(at.whitening.diagonal(0, 1, 2)).sum(axis=1)
    return np.sum(distance + trace - at.size + log_det_p - log_det_q, axis=1) / 2
