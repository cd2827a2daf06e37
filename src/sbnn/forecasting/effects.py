"""The effects of inputs and of the calendar: a Bayesian regression whose errors are a series."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.forecasting.cases import Batch, Case, batches
from sbnn.forecasting.design import Design
from sbnn.forecasting.history import Series
from sbnn.forecasting.scales import Scale
from sbnn.forecasting.structure import Member, Structure
from sbnn.numerics.linalg import inverse_factor, squared_norms, whiten
from sbnn.shapes import Features, Gram, Vector

# Before any rows are seen, an effect is about this share of the level.
_FIRST_SIZE = 0.2
_ROUNDS = 12
# An effect's own size counts once, and its group's so many times, as under a Student-t prior.
_GROUP_WEIGHT = 3.0
# The level that a forecast starts from has taken in about so many rows' inputs.
_LATEST = 7


class Regression(NamedTuple):
    """A case's whitened columns and values, as their products."""

    gram: Gram
    moments: Vector
    squares: float
    rows: int

    def solve(self, mean: Vector, variance: Vector) -> tuple[Vector, Gram, float]:
        """The effects; a factor of their covariance; and the share of the rows that they use up."""
        pull = self.moments - self.gram @ mean
        noise = squares = self.squares - mean @ (self.moments + pull)
        size, used = np.sqrt(variance), 0.0
        values, vectors = np.linalg.eigh(size[:, None] * self.gram * size)
        values, pull = np.maximum(values, 0), (size * pull) @ vectors
        left, floor = squares, 1e-12 * self.squares + 1e-24
        for _ in range(_ROUNDS):
            noise = max(left, floor) / max(self.rows - used, 1)
            step, used = pull / (values + noise), np.sum(values / (values + noise))
            left = squares - step @ (2 * pull - values * step)
        factor = size[:, None] * vectors * np.sqrt(noise / (values + noise))
        return mean + size * (vectors @ step), factor, used / (self.rows + 1)


class Explained(NamedTuple):
    """The effects at all rows of a case's series, and their variance at the rows ahead. The share
    `alike` of that is common to those rows."""

    effect: Vector
    variance: Vector
    used: float
    alike: float = 0.0


@dataclass(frozen=True, eq=False)
class Effects:
    """The prior of a series' effects on each scale, which all the series inform. Errors are weighed
    by one `member` of the series' prior."""

    design: Design
    member: Member
    means: Float[np.ndarray, "scales columns"]
    variances: Float[np.ndarray, "scales columns"]

    @classmethod
    def learn(
        cls, design: Design, structure: Structure, member: Member, some: list[Series]
    ) -> "Effects":
        shape = len(Scale), len(groups := design.groups)
        effects = cls(design, member, np.zeros(shape), np.full(shape, _FIRST_SIZE**2))
        found: dict[Scale, list[Regression]] = {scale: [] for scale in Scale}
        for batch in batches(list(map(Case.last, some))) if len(groups) else ():
            for _, on_scales in effects._regressions(structure, batch):
                for scale, regression in on_scales.items():
                    found[scale].append(regression)
        for scale, regressions in found.items():
            for _ in range(_ROUNDS if regressions else 0):
                effects.means[scale], effects.variances[scale] = _improved(
                    regressions, effects.means[scale], effects.variances[scale], groups
                )
        return effects

    def explain(self, structure: Structure, batch: Batch) -> Iterator[dict[Scale, Explained]]:
        """For each case, from the rows before its cut, on each scale that suits it."""
        if not self.means.size:
            for series, _, ahead in batch.cases:
                nothing = Explained(np.zeros(len(series.places)), np.zeros(len(ahead)), 0.0)
                yield {scale: nothing for scale in Scale if scale.suits(series.y)}
            return
        each = zip(batch.cases, self._regressions(structure, batch), strict=True)
        for case, (x, regressions) in each:
            news = x[case.ahead] - x[: case.cut][-_LATEST:].mean(axis=0)
            explained = {}
            for scale, regression in regressions.items():
                effects, factor, used = regression.solve(self.means[scale], self.variances[scale])
                variance = squared_norms(loadings := news @ factor)
                common = np.sum(loadings.sum(axis=0) ** 2) / (np.sqrt(variance).sum() ** 2 + 1e-300)
                explained[scale] = Explained(x @ effects, variance, used, common)
            yield explained

    def by_column(self, structure: Structure, batch: Batch) -> Features:
        """For a batch of one case, each column's effect on the plain scale."""
        ((x, regressions),) = self._regressions(structure, batch)
        prior = self.means[Scale.PLAIN], self.variances[Scale.PLAIN]
        return x * regressions[Scale.PLAIN].solve(*prior)[0] if x.size else x

    def _regressions(
        self, structure: Structure, batch: Batch
    ) -> Iterator[tuple[Features, dict[Scale, Regression]]]:
        inverse = inverse_factor(batch.factor(structure, self.member))
        times = batch.cases[0].series.times.append([case.series.times for case in batch.cases[1:]])
        calendar, last = self.design.calendar(times := times.unique()), None

        def whitened(values: Features) -> Features:
            rows = min(len(values) - 1, len(inverse))
            changes = np.zeros((values.shape[1], len(inverse)))
            changes[:, :rows] = (values[1 : rows + 1] - values[0]).T
            return whiten(inverse, changes).T

        for series, cut, _ in batch.cases:
            if series is not last:
                x = self.design.columns(last := series, calendar[times.get_indexer(series.times)])
                scales = [scale for scale in Scale if scale.suits(series.y)]
                all_x, all_y = whitened(x), whitened(np.array([s.of(series.y) for s in scales]).T)
            gram = (z := all_x[: cut - 1]).T @ z
            each = zip(scales, all_y[: cut - 1].T, strict=True)
            yield x, {scale: Regression(gram, y @ z, y @ y, cut - 1) for scale, y in each}


def _improved(
    regressions: list[Regression], mean: Vector, variance: Vector, groups: np.ndarray
) -> tuple[Vector, Vector]:
    """A step towards the likeliest prior, as in MacKay (1992). One series gives no common mean."""
    solved = [regression.solve(mean, variance) for regression in regressions]
    moves = np.array([effects - mean for effects, *_ in solved])
    # How far each series' rows, and not the prior, settle each effect.
    settled = np.array([1 - squared_norms(factor) / variance for _, factor, _ in solved]).clip(1e-9)
    squares, weight = np.sum(moves**2, axis=0), settled.sum(axis=0)
    shared = (np.bincount(groups, squares) / np.bincount(groups, weight))[groups]
    variance = (squares + _GROUP_WEIGHT * shared) / (weight + _GROUP_WEIGHT)
    if len(regressions) > 1:
        mean = (moves.sum(axis=0) + weight * mean) / (weight + 1)
    return mean, np.clip(variance, 1e-12, 1e4)
