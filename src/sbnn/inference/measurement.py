"""Measurement points: where the networks are compared with the prior, and what it says there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.numerics.chunks import by_chunks
from sbnn.priors.independent import Independent
from sbnn.priors.simulator import SimulatedProcess
from sbnn.processes.base import Process
from sbnn.processes.sparse import SparsePosterior
from sbnn.shapes import Array, Features, Gram, Mask

Sets = Float[np.ndarray, "sets points features"]
Box = tuple[Float[np.ndarray, " features"], Float[np.ndarray, " features"]]
# How far past the rows the default measures, as a share of their range.
MARGIN = 0.25
# Standard deviations past which a training value no longer stretches the box.
_WILD = 25.0
_PAPER_JITTER, _PAPER_POINTS = 0.01, 5
_SET_SIZE, _POINTS_TOGETHER = 16, 128
# Below this, the KL of a nearly noiseless target would outweigh its likelihood.
_LEAST_GAMMA = 1e-3


class MeasurementSet(NamedTuple):
    """One step's points. The prior is given at the last `size` values of the batch and points.

    `whitening` inverts the Cholesky factor of its covariance plus `gamma` on the diagonal.
    Sampled routes add `jitter` to their functions, and may give the prior by its `samples`.
    """

    points: Float[Array, "points features"]
    mean: Float[Array, "members size"]
    whitening: Float[Array, "size size"]
    gamma: Float[Array, ""]
    jitter: Float[Array, "draws size"] = None
    samples: Float[Array, "samples size"] = None

    @property
    def size(self) -> int:
        return self.mean.shape[-1]


# Gives a set for each batch, along a first axis.
Sampler = Callable[[np.random.Generator, Sets], MeasurementSet]


class Region(NamedTuple):
    """The training rows and any rows where predictions are wanted. Only `continuous` features
    are moved, so that a point never mixes two levels."""

    rows: Features
    query: Features
    continuous: Mask

    def box(self, margin: float) -> Box:
        ends = np.clip([self.rows.min(axis=0), self.rows.max(axis=0)], -_WILD, _WILD)
        both = np.vstack([ends, self.query])
        low, high = both.min(axis=0), both.max(axis=0)
        return low - margin * (high - low), high + margin * (high - low)

    def near(self, rng: np.random.Generator, count: int) -> Features:
        """Training rows, moved by 0.03 to 1.5 standard deviations."""
        rows = self.rows[rng.integers(len(self.rows), size=count)]
        reach = np.exp(rng.uniform(np.log(0.03), np.log(1.5), (count, 1)))
        return rows + reach * self.continuous * rng.standard_normal(rows.shape)

    def anywhere(self, rng: np.random.Generator, count: int, box: Box) -> Features:
        """Uniform in the box. Where there are query rows, every other point is one of them."""
        rows = self.rows[rng.integers(len(self.rows), size=count)]
        points = np.where(self.continuous, rng.uniform(*box, rows.shape), rows)
        if len(self.query):
            points[::2] = self.query[rng.integers(len(self.query), size=len(points[::2]))]
        return points


def fixed_sets(
    rng: np.random.Generator, region: Region, posterior: SparsePosterior, weights: Gram, count: int
) -> Sampler:
    """The default: `count` sets of points, drawn and factorised once under a posterior. A member
    has its own mean there, from its column of `weights` on the posterior's basis."""
    far, box = _SET_SIZE // (2 if len(region.query) else 4), region.box(MARGIN)
    near = np.clip(region.near(rng, count * (_SET_SIZE - far)), *box)
    parts = near, region.anywhere(rng, count * far, box)
    points = np.hstack([part.reshape(count, -1, part.shape[1]) for part in parts])
    flat, prior = points.reshape(count * _SET_SIZE, -1), posterior.prior
    means = prior.mean(flat).reshape(-1, 1) + posterior.inducing.basis(flat) @ weights
    gamma = max(float(np.mean(prior.noise_variance)), _LEAST_GAMMA)
    whitening = _whitening(_covariances(posterior, points), gamma)
    sets = points, means.reshape(count, -1, weights.shape[1]).mT, whitening, np.full(count, gamma)

    def draw(rng: np.random.Generator, batches: Sets) -> MeasurementSet:
        chosen = rng.integers(count, size=len(batches))
        return MeasurementSet(*(part[chosen] for part in sets))

    return draw


def batch_and_box(region: Region, prior: Independent, draws: int) -> Sampler:
    """The paper's: the batch itself and a few uniform points, under the prior."""
    box, gamma, first = region.box(0.0), _PAPER_JITTER**2, prior.parts[0]

    def draw(rng: np.random.Generator, batches: Sets) -> MeasurementSet:
        steps, samples = len(batches), None
        points = region.anywhere(rng, steps * _PAPER_POINTS, box).reshape(steps, _PAPER_POINTS, -1)
        sets = np.hstack([batches, points])
        if isinstance(first, SimulatedProcess):
            values = first.samples(np.vstack(list(sets)), 100).reshape(*sets.shape[:2], -1)
            mean = values.mean(axis=2, keepdims=True)
            covariances = (values - mean) @ (values - mean).mT / values.shape[2]
            mean, samples = mean.mT, rng.normal(values.mT, _PAPER_JITTER)
        else:
            covariances = _covariances(prior, sets)
            mean = np.zeros((steps, 1, covariances.shape[1]))
        jitter = _PAPER_JITTER * rng.standard_normal((steps, draws, mean.shape[2]), np.float32)
        whitening = _whitening(covariances, gamma)
        return MeasurementSet(points, mean, whitening, np.full(steps, gamma), jitter, samples)

    return draw


def _covariances(process: Process, sets: Sets) -> Float[np.ndarray, "sets size size"]:
    """Several sets go through the kernel together, and their diagonal blocks are kept."""

    def blocks(some: slice) -> Float[np.ndarray, "sets size size"]:
        flat, count = np.vstack(list(sets[some])), len(sets[some])
        gram = process.covariance(flat, flat)
        return np.einsum("aiaj->aij", gram.reshape(count, len(gram) // count, count, -1))

    return by_chunks(blocks, len(sets), 1 + _POINTS_TOGETHER // sets.shape[1])


def _whitening(covariances: Float[np.ndarray, "sets size size"], gamma: float) -> Array:
    return np.linalg.inv(np.linalg.cholesky(covariances + gamma * np.eye(covariances.shape[1])))
