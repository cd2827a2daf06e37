"""Everything that a fit learns, and the answers that follow from it, in the user's units."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from sbnn import limits
from sbnn.errors import InputError
from sbnn.kernels.base import Expression
from sbnn.likelihoods.noise import NoiseModel
from sbnn.numerics.chunks import by_chunks, slices
from sbnn.predictive import Conformal, Link, Predictive, Scores, concatenate, joint
from sbnn.priors import Simulator
from sbnn.processes.base import Process
from sbnn.processes.imputed import Imputed
from sbnn.rows import Rows
from sbnn.shapes import Cells, Draws, Gram, Intervals, Mask, Vector
from sbnn.tables.novelty import Novelty
from sbnn.tables.schema import Schema

T = TypeVar("T")
# Few enough rows that a layer stays in the processor's cache.
_PREDICTED_TOGETHER = 256


@dataclass(frozen=True, eq=False)
class Summary:
    """What a fit reports of itself. `history` has each ensemble's training."""

    target: str
    rows: int
    updated_rows: int
    least_seen: float
    most_seen: float
    prior: Expression | Simulator
    devices: str
    scores: Scores | None
    history: tuple[Float[np.ndarray, "calls 4"], ...]


@dataclass(frozen=True, eq=False)
class Kept:
    """What an update needs, beside the rows, to go on with the fit."""

    members: int
    folds: int
    optimism: Vector
    query: Cells


@dataclass(frozen=True, eq=False)
class Model:
    """`rows` are those of updates, after the fit's own if they were `kept`. Those that are
    `believed`, and that the `posterior` has not learned from, have `stand_ins`."""

    posterior: Imputed
    noise: NoiseModel
    link: Link
    novelty: Novelty
    summary: Summary
    rows: Rows
    believed: Mask
    stand_ins: Rows
    kept: Kept | None = None
    conformal: Conformal | None = None

    @cached_property
    def process(self) -> Process:
        return self.posterior.condition(self.stand_ins) if self.stand_ins.size else self.posterior

    @property
    def schema(self) -> Schema:
        return self.posterior.schema

    def layer(self, kind: type[T]) -> T | None:
        """The process of this kind that the posterior is built on, if any."""
        layer: object = self.posterior
        while layer and not isinstance(layer, kind):
            layer = getattr(layer, "base", None)
        return layer if isinstance(layer, kind) else None

    @property
    def tried(self) -> Cells:
        """Every row that the model has seen or, of a fit that kept none, a sample."""
        return self.rows.x if self.kept else self.novelty.reference

    def predictive(self, cells: Cells) -> Predictive:
        def part(rows: slice) -> Predictive:
            f = self.process.marginals(cells[rows])
            return self.noise.predictive(f.gaussians, f.sources, self.link)

        pieces = slices(len(cells), _PREDICTED_TOGETHER)
        if len(pieces) < 8 or isinstance(self.summary.prior, Simulator):
            return concatenate(map(part, pieces))
        # Most of the work is elementwise, which threads of our own share out and BLAS's do not.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            return concatenate(pool.map(part, pieces))

    def interval(self, predictive: Predictive, coverage: float) -> Intervals:
        if self.conformal:
            return self.conformal.interval(predictive, coverage)
        return predictive.interval(coverage)

    def joint(self, cells: Cells) -> tuple[Predictive, Gram]:
        """Each row's distribution, and the covariance of the latent function between rows."""
        if len(cells) > limits.JOINT_ROWS:
            raise InputError(
                f"The covariance of {len(cells):,} rows would take "
                f"{8e-9 * len(cells) ** 2:,.1f} GB; the limit is {limits.JOINT_ROWS:,} rows. "
                "Use return_std, or sample_y for joint draws."
            )
        return self.predictive(cells), self.process.covariance(cells, cells)

    def functions(self, count: int, seed: int) -> Callable[[Cells], Draws]:
        return self._sampler(count, seed, joint.function_values)

    def observations(self, cells: Cells, count: int, seed: int) -> Draws:
        noise = self.predictive(cells[:_PREDICTED_TOGETHER])._generator([seed, 1])
        return self._sampler(count, seed, lambda rows, f: rows._observe(f, noise))(cells)

    def _sampler(
        self, count: int, seed: int, finish: Callable[[Predictive, Draws], Draws]
    ) -> Callable[[Cells], Draws]:
        rng = self.predictive(self.schema.typical)._generator(seed)
        departures, scales = self.process.sample(rng, count), self.noise.scales.draw(rng, count)

        def part(cells: Cells) -> Draws:
            rows = self.predictive(cells)
            return finish(rows, rows.location[:, None] + scales * departures(cells)[:, 0])

        return lambda cells: by_chunks(lambda r: part(cells[r]), len(cells), _PREDICTED_TOGETHER)
