"""Everything that a fit learns, and the answers that follow from it, in the user's units."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from sbnn import limits
from sbnn.errors import InputError, warn
from sbnn.kernels.base import Expression
from sbnn.model.posterior import Belief, Posterior
from sbnn.model.updates import Updated
from sbnn.numerics.chunks import by_chunks, slices
from sbnn.predictive import Link, Predictive, joint
from sbnn.predictive.conformal import Conformal
from sbnn.predictive.distribution import concatenate
from sbnn.predictive.scores import Scores
from sbnn.priors import Simulator
from sbnn.shapes import Cells, Draws, Gram, Vector
from sbnn.tables.novelty import Novelty
from sbnn.tables.schema import Schema

# Few enough rows that a layer stays in the processor's cache.
_PREDICTED_TOGETHER = 256


@dataclass(frozen=True)
class Summary:
    """What a fit reports of itself. `rows` leaves out those of later updates."""

    target: str
    rows: int
    least_seen: float
    most_seen: float
    prior: Expression | Simulator
    devices: str
    scores: Scores | None


@dataclass(frozen=True, eq=False)
class Model:
    process: Updated
    link: Link
    novelty: Novelty
    summary: Summary
    conformal: Conformal | None = None

    @property
    def posterior(self) -> Posterior:
        return self.process.posterior

    @property
    def schema(self) -> Schema:
        return self.posterior.schema

    def predictive(self, cells: Cells) -> Predictive:
        def part(rows: slice) -> Predictive:
            return self._marginals(self.posterior.at(cells[rows]))

        pieces = slices(len(cells), _PREDICTED_TOGETHER)
        if len(pieces) < 8 or isinstance(self.summary.prior, Simulator):
            return concatenate(map(part, pieces))
        # Most of the work is elementwise, which threads of our own share out and BLAS's do not.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            return concatenate(pool.map(part, pieces))

    def interval(self, predictive: Predictive, coverage: float) -> Float[np.ndarray, "rows 2"]:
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
        belief = self.posterior.at(cells)
        return self._marginals(belief), self.process.covariance(belief)

    def functions(self, count: int, rng: np.random.Generator) -> Callable[[Cells], Draws]:
        return self._sampler(count, rng, joint.function_values)

    def observations(self, cells: Cells, count: int, rng: np.random.Generator) -> Draws:
        return self._sampler(
            count, rng, lambda rows, latent: joint.observations(rows, latent, rng)
        )(cells)

    def updated(self, cells: Cells, y: Vector) -> "Model":
        process, summary = self.process, self.summary
        added = len(process.y) + len(y)
        if added > limits.UPDATE_ROWS:
            raise InputError(
                f"Updates would pass their limit of {limits.UPDATE_ROWS:,} rows. Make a new fit."
            )
        for reason in self._reasons_to_refit(cells, y, added)[:1]:
            warn(f"A new fit on all rows is due: {reason}.")
        if self.conformal:
            warn(
                "The conformal calibration no longer holds, and was dropped. Call calibrate again."
            )
        rows = np.vstack([process.cells, cells]), np.r_[process.y, self.link.to_latent(y)]
        least, most = min(summary.least_seen, y.min()), max(summary.most_seen, y.max())
        summary = replace(summary, least_seen=float(least), most_seen=float(most))
        return Model(
            Updated(self.posterior, *rows), self.link, self.novelty.including(cells), summary
        )

    def _reasons_to_refit(self, cells: Cells, y: Vector, added: int) -> list[str]:
        lower, upper = self.predictive(cells).interval(0.99).T
        missed = int(np.sum((y < lower) | (y > upper)))
        reasons = {
            f"updates have added {added:,} rows to the {self.summary.rows:,} of the fit": (
                2 * added > min(self.summary.rows, limits.UPDATE_ROWS)
            ),
            f"{missed} of the {len(y)} new rows fell outside their 99% intervals": (
                missed > max(2, 0.1 * len(y))
            ),
            "the new rows hold a level, a gap or a changed constant that only a fit can learn": (
                self.novelty.unfamiliar(cells).any()
            ),
        }
        return [reason for reason, holds in reasons.items() if holds]

    def _marginals(self, belief: Belief) -> Predictive:
        mean, variance = self.process.moments(belief)
        weights, offsets, variances = (part.T for part in belief.noise)
        spread = self.posterior.calibration.spread
        return Predictive(mean, variance, weights, offsets, variances, self.link, spread)

    def _sampler(
        self, count: int, rng: np.random.Generator, finish: Callable[[Predictive, Draws], Draws]
    ) -> Callable[[Cells], Draws]:
        departures = self.process.draw(rng, count)
        scales = self.posterior.calibration.spread.draw_scales(rng, count)

        def part(cells: Cells) -> Draws:
            belief = self.posterior.at(cells)
            marginals = self._marginals(belief)
            return finish(marginals, marginals.location[:, None] + scales * departures(belief))

        return lambda cells: by_chunks(
            lambda rows: part(cells[rows]), len(cells), _PREDICTED_TOGETHER
        )
