"""Measurement points: where the networks are compared with the prior, and what it says there."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from sbnn.networks.base import Array
from sbnn.priors.base import Prior
from sbnn.priors.conditioning import Conditioned
from sbnn.priors.simulator import SimulatedProcess
from sbnn.shapes import Features, Mask

Sets = Float[np.ndarray, "sets points features"]
MARGIN = 0.25
# Standard deviations past which a training value no longer stretches the box.
_WILD = 25.0
_PAPER_JITTER = 0.01


class Measurements(NamedTuple):
    """One step's points. The prior is given at the last `size` rows of the batch and points.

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


class Sampler(Protocol):
    def draw(self, rng: np.random.Generator, batches: Sets) -> Measurements:
        """Measurements for each batch, along a first axis."""


class Region(NamedTuple):
    """The training rows and any rows where predictions are wanted. Only `continuous` features
    are moved, so that a point never mixes two levels."""

    rows: Features
    query: Features
    continuous: Mask

    def box(self, margin: float) -> tuple[np.ndarray, np.ndarray]:
        both = np.vstack(
            [np.clip([self.rows.min(axis=0), self.rows.max(axis=0)], -_WILD, _WILD), self.query]
        )
        low, high = both.min(axis=0), both.max(axis=0)
        return low - margin * (high - low), high + margin * (high - low)

    def near(self, rng: np.random.Generator, count: int) -> Features:
        """Training rows, moved by 0.03 to 1.5 standard deviations."""
        rows = self.rows[rng.integers(len(self.rows), size=count)]
        reach = np.exp(rng.uniform(np.log(0.03), np.log(1.5), (count, 1)))
        return rows + reach * self.continuous * rng.standard_normal(rows.shape)

    def anywhere(
        self, rng: np.random.Generator, count: int, box: tuple[np.ndarray, ...]
    ) -> Features:
        """Uniform in the box. Where there are query rows, every other point is one of them."""
        rows = self.rows[rng.integers(len(self.rows), size=count)]
        points = np.where(self.continuous, rng.uniform(box[0], box[1], rows.shape), rows)
        if len(self.query):
            points[::2] = self.query[rng.integers(len(self.query), size=len(points[::2]))]
        return points


@dataclass(frozen=True, eq=False)
class Bank:
    """The default: sets of points factorised once, under the prior given each member's rows."""

    sets: Measurements

    @classmethod
    def build(
        cls,
        rng: np.random.Generator,
        region: Region,
        conditioned: Conditioned,
        member_weights: Float[np.ndarray, "anchors members"],
        gamma: float,
        sets: int = 64,
        size: int = 16,
    ) -> "Bank":
        far, box = size // (2 if len(region.query) else 4), region.box(MARGIN)
        near = np.clip(region.near(rng, sets * (size - far)), *box).reshape(sets, size - far, -1)
        points = np.hstack([near, region.anywhere(rng, sets * far, box).reshape(sets, far, -1)])
        flat = points.reshape(sets * size, -1)
        means = conditioned.prior.mean(flat)[:, None] + conditioned.basis(flat) @ member_weights
        whitening = _whitening(conditioned, points, gamma, together=16)
        by_set = means.reshape(sets, size, -1).swapaxes(1, 2)
        return cls(Measurements(points, by_set, whitening, np.full(sets, gamma)))

    def draw(self, rng: np.random.Generator, batches: Sets) -> Measurements:
        chosen = rng.integers(len(self.sets.points), size=len(batches))
        return Measurements(*(part[chosen] for part in self.sets[:4]))


class BatchAndBox:
    """The paper's: the batch itself and a few uniform points, under the unconditioned prior."""

    def __init__(self, region: Region, prior: Prior, draws: int, size: int = 5) -> None:
        self.region, self.prior, self.draws, self.size = region, prior, draws, size
        self.box = region.box(0.0)

    def draw(self, rng: np.random.Generator, batches: Sets) -> Measurements:
        steps, gamma = len(batches), _PAPER_JITTER**2
        points = self.region.anywhere(rng, steps * self.size, self.box).reshape(
            steps, self.size, -1
        )
        sets = np.hstack([batches, points])
        count = sets.shape[1]
        jitter = _PAPER_JITTER * rng.standard_normal((steps, self.draws, count), np.float32)
        mean, samples = np.zeros((steps, 1, count)), None
        if isinstance(self.prior, SimulatedProcess):
            values = self.prior.samples(sets.reshape(steps * count, -1), 100)
            samples = values.reshape(steps, count, -1).swapaxes(1, 2)
            samples = samples + _PAPER_JITTER * rng.standard_normal(samples.shape)
            whitening = np.zeros((steps, 0, 0))
        else:
            whitening = _whitening(self.prior, sets, gamma, together=5)
        return Measurements(points, mean, whitening, np.full(steps, gamma), jitter, samples)


def _whitening(
    process: Prior | Conditioned, sets: Sets, gamma: float, together: int
) -> Float[np.ndarray, "sets points points"]:
    """Several sets go through the kernel `together`, and their diagonal blocks are kept."""
    size, blocks = sets.shape[1], []
    for start in range(0, len(sets), together):
        flat = sets[start : start + together].reshape(-1, sets.shape[2])
        gram = process.covariance(flat, flat).reshape(len(flat) // size, size, -1, size)
        blocks.append(np.einsum("aiaj->aij", gram))
    return np.linalg.inv(np.linalg.cholesky(np.concatenate(blocks) + gamma * np.eye(size)))
