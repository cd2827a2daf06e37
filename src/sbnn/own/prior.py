"""The prior that a user's network is held to: a Gaussian process, given some of the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from sbnn.errors import InputError
from sbnn.kernels import RBF
from sbnn.kernels.base import Expression
from sbnn.likelihoods import Likelihood
from sbnn.own.body import Body
from sbnn.own.points import corrupted_points
from sbnn.shapes import Array, Features, Gram, Outputs, Vector
from sbnn.training.measurement import LEAST_GAMMA, MeasurementSet, Sampler, Sets, whitening_of

ROWS, _POINTS = 500, 32
# The grids: length scales over the RMS distance between rows, and ratios of noise to signal.
_LENGTHS, _NOISES = np.geomspace(0.1, 1.6, 7), np.geomspace(1e-3, 10, 25)
# For classes the marginal likelihood prefers a length scale that is overconfident on unseen images.
# This fixed one cut the log loss on MNIST by a fifth.
_LENGTH_FOR_CLASSES = 0.35
# The least γ where logits or logs are only approximated. With less, the network copied the prior.
_GAMMA_OF_SITES = 1.0


class Conditioned(NamedTuple):
    """A Gaussian process of covariance `scale * kernel` for each output, conditioned on `rows`.
    `whitening` inverts the Cholesky factor of their covariance plus `noise`, and `scores` are their
    whitened values. The KL adds `gamma` to the variances of both distributions."""

    kernel: Expression
    scale: float
    noise: float
    rows: Features
    whitening: Gram
    scores: Outputs
    gamma: float

    @property
    def length(self) -> float:
        """The RBF's length scale or, for another kernel, the RMS distance between rows."""
        plain = type(self.kernel) is RBF and isinstance(self.kernel.lengthscale, float)
        return vars(self.kernel)["lengthscale"] if plain else _reach(self.rows)

    def at(self, sets: Sets) -> tuple[Float[np.ndarray, "sets points outputs"], Array]:
        """Means, and each set's covariance (Rasmussen and Williams, 2006, eqs. 2.23 and 2.24)."""
        across = self.scale * self.kernel.gram(np.vstack(list(sets)), self.rows)
        gain = (across @ self.whitening.T).reshape(*sets.shape[:2], -1)
        before = self.scale * np.array([self.kernel.gram(own, own) for own in sets])
        return gain @ self.scores, before - gain @ gain.mT


def conditioned(
    stated: Expression | None, rows: Features, y: Outputs, likelihood: Likelihood
) -> Conditioned:
    """The process of greatest marginal likelihood. A `stated` kernel keeps its length scales."""
    lengths = [_LENGTH_FOR_CLASSES] if likelihood.classifies else _LENGTHS
    kernels = [stated] if stated else [RBF(float(_reach(rows) * length)) for length in lengths]
    try:
        trials = [_evidence(kernel.gram(rows, rows), y) for kernel in kernels]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"With a network, {stated} reads a vector of {rows.shape[1]} numbers, by their "
            f"positions, and it cannot: {error}"
        ) from error
    (_, scale, noise), kernel = max(zip(trials, kernels, strict=True), key=lambda own: own[0])
    whitening = whitening_of(scale * kernel.gram(rows, rows), noise)
    gamma = max(noise, LEAST_GAMMA if likelihood.additive else _GAMMA_OF_SITES)
    return Conditioned(kernel, scale, noise, rows, whitening, whitening @ y, gamma)


def _reach(rows: Features) -> float:
    return float(np.sqrt(2 * rows.var(axis=0).sum())) or 1.0


def _evidence(gram: Gram, y: Outputs) -> tuple[float, float, float]:
    """Twice the log marginal likelihood per output, up to a constant, with the scale and noise that
    maximise it. In the eigenvectors' basis the rows are independent, so the best scale has a closed
    form."""
    values, vectors = np.linalg.eigh(gram)
    noises = values.mean() * _NOISES
    totals = np.maximum(values, 0) + noises[:, None]
    scales = np.mean(np.mean((vectors.T @ y) ** 2, axis=1) / totals, axis=1) + 1e-12
    evidence = -len(y) * np.log(scales) - np.log(totals).sum(axis=1)
    best = evidence.argmax()
    return evidence[best], scales[best], scales[best] * noises[best]


def units_of(body: Body, some: Features, stated: bool) -> Vector:
    """Under the default kernel, a plain vector's entries are standardised on `some` inputs, since
    each may have a unit of its own."""
    embedded = body.embedded(some)
    plain = body.network.embed or stated or len(body.form.shape) > 1
    return np.where(np.ptp(embedded, axis=0) * (not plain), embedded.std(axis=0), 1)


def sampler(body: Body, priors: Sequence[Conditioned], units: Vector, query: Features) -> Sampler:
    """New points at every step. Where there are `query` rows, every other point is one of them."""
    sample, shape = body.network.sample or corrupted_points, (_POINTS, *body.form.shape)

    @jax.jit
    def points_for(seed: Array, batches: Sets) -> Array:
        keys = jax.random.split(jax.random.key(seed), len(batches))
        found = jax.vmap(lambda key, x: sample(key, x, _POINTS))(keys, body.form.shaped(batches))
        if found.shape[1:] != shape:
            raise InputError(
                f"The network's sample must give the shape {shape}, not {found.shape[1:]}."
            )
        return found.reshape(len(batches), _POINTS, -1)

    def draw(rng: np.random.Generator, batches: Sets) -> MeasurementSet:
        points = np.array(points_for(rng.integers(2**31), batches), body.form.dtype)
        if len(query):
            points[:, ::2] = query[rng.integers(len(query), size=points[:, ::2].shape[:2])]
        sets = body.embedded(np.vstack(list(points))).reshape(*points.shape[:2], -1) / units
        means, whitenings, gammas = [], [], []
        for prior in priors:
            (mean, covariance), gamma = prior.at(sets), prior.gamma
            means.append(mean.mT[:, :, None])
            whitenings += [whitening_of(covariance, gamma)] * mean.shape[-1]
            gammas += [np.full(len(sets), gamma)] * mean.shape[-1]
        return MeasurementSet(
            points, np.hstack(means), np.stack(whitenings, 1), np.stack(gammas, 1)
        )

    return draw
