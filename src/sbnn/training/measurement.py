"""Measurement points: where the networks are compared with the prior, and what it says there."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.numerics.chunks import by_chunks
from sbnn.priors.simulator import SimulatedProcess
from sbnn.processes.base import Process
from sbnn.shapes import Array, Features, Mask, Vector

Sets = Float[np.ndarray, "sets points features"]
Covariances = Float[np.ndarray, "sets outputs points points"]
Means = Callable[[Features], Float[np.ndarray, "rows outputs members"]]
Box = tuple[Float[np.ndarray, " features"], Float[np.ndarray, " features"]]
# How far past the rows the default recipe puts measurement points, as a share of their range.
MARGIN = 0.25
# Standard deviations past which a training value no longer stretches the box.
_WILD = 25.0
PAPER_JITTER, _PAPER_POINTS = 0.01, 5
_SET_SIZE, _POINTS_TOGETHER = 16, 128
# Below this, the KL of a nearly noiseless target would outweigh its likelihood.
LEAST_GAMMA = 1e-3


class MeasurementSet(NamedTuple):
    """One step's points. The prior is given at the last `size` values of the batch and points.

    `whitening` inverts the Cholesky factor of its covariance plus `gamma` on the diagonal. The
    Stein estimator adds `jitter` to its draws, and may know the prior only by its `samples`.
    """

    points: Float[Array, "points features"]
    mean: Float[Array, "*outputs members size"]
    whitening: Float[Array, "*outputs size size"]
    gamma: Float[Array, "*outputs"]
    jitter: Float[Array, "*outputs draws size"] = None
    samples: Float[Array, "*outputs samples size"] = None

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
    rng: np.random.Generator,
    region: Region,
    posterior: Process,
    means: Means,
    noise: Vector,
    count: int,
) -> Sampler:
    """The default: `count` sets of points, drawn and factorised once under a posterior. Each member
    has its own `means` there, and each output its `noise` variance."""
    far, box = _SET_SIZE // (2 if len(region.query) else 4), region.box(MARGIN)
    near = np.clip(region.near(rng, count * (_SET_SIZE - far)), *box)
    parts = near, region.anywhere(rng, count * far, box)
    points = np.hstack([part.reshape(count, -1, part.shape[1]) for part in parts])
    mean = means(points.reshape(count * _SET_SIZE, -1)).reshape(count, _SET_SIZE, len(noise), -1)
    gamma = np.maximum(noise, LEAST_GAMMA)
    whitening = whitening_of(_covariances(posterior, points), gamma[:, None, None])
    sets = points, np.moveaxis(mean, 1, -1), whitening, np.tile(gamma, (count, 1))

    def draw(rng: np.random.Generator, batches: Sets) -> MeasurementSet:
        chosen = rng.integers(count, size=len(batches))
        return MeasurementSet(*(part[chosen] for part in sets))

    return draw


def batch_and_box(region: Region, prior: Process, draws: int) -> Sampler:
    """The paper's sampler: the batch itself and a few uniform points, under the prior."""
    box, gamma = region.box(0.0), PAPER_JITTER**2

    def draw(rng: np.random.Generator, batches: Sets) -> MeasurementSet:
        steps, samples = len(batches), None
        points = region.anywhere(rng, steps * _PAPER_POINTS, box).reshape(steps, _PAPER_POINTS, -1)
        sets = np.hstack([batches, points])
        if isinstance(prior, SimulatedProcess):
            values = prior.samples(np.vstack(list(sets)), 100).reshape(steps, 1, sets.shape[1], -1)
            mean = values.mean(axis=-1, keepdims=True)
            covariances = (values - mean) @ (values - mean).mT / values.shape[-1]
            mean, samples = mean.mT, rng.normal(values.mT, PAPER_JITTER)
        else:
            covariances = _covariances(prior, sets)
            mean = np.zeros((steps, 1, 1, sets.shape[1]))
        jitter = PAPER_JITTER * rng.standard_normal((steps, 1, draws, sets.shape[1]), np.float32)
        whitening = whitening_of(covariances, gamma)
        return MeasurementSet(points, mean, whitening, np.full((steps, 1), gamma), jitter, samples)

    return draw


def _covariances(process: Process, sets: Sets) -> Covariances:
    """Several sets go through the kernel together, and their diagonal blocks are kept."""

    def blocks(some: slice) -> Covariances:
        flat, count = np.vstack(list(sets[some])), len(sets[some])
        grams = process.covariances(flat, flat).reshape(-1, *[count, sets.shape[1]] * 2)
        return np.einsum("kaiaj->akij", grams)

    return by_chunks(blocks, len(sets), 1 + _POINTS_TOGETHER // sets.shape[1])


def whitening_of(covariances: Covariances, gamma: Array, xp: ModuleType = np) -> Array:
    return xp.linalg.inv(xp.linalg.cholesky(covariances + gamma * np.eye(covariances.shape[-1])))
