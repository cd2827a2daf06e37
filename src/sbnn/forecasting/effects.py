"""The effects of inputs and of the calendar: a Bayesian regression with time series errors."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.forecasting.cases import Batch, Case, batches
from sbnn.forecasting.design import Design
from sbnn.forecasting.history import Series
from sbnn.forecasting.scales import Scale, level
from sbnn.forecasting.structure import Member, Structure
from sbnn.numerics.chunks import slices
from sbnn.numerics.linalg import inverse_factor, squared_norms, whiten
from sbnn.shapes import Features, Gram, Vector

# An effect's prior standard deviation starts at this share of the series' mean absolute value.
_FIRST_SIZE = 0.2
# The prior mean and variance of the Sunday column's effect. At 1, a holiday is like a Sunday.
_AS_SUNDAY = 1.0, 0.25
_ROUNDS = 12
# An effect's prior variance is shrunk towards its group's with this weight, as under a Student-t.
_GROUP_WEIGHT, _TRACE = 3.0, 1e-6
# The baseline has absorbed the inputs of about this many last rows, so the uncertainty of an effect
# counts only for the change from their mean.
_LATEST = 7
_STRETCH = 750


class Regression(NamedTuple):
    """The sufficient statistics XᵀX, Xᵀy and yᵀy of a case's whitened columns and values."""

    gram: Gram
    moments: Vector
    squares: float
    rows: int

    def plus(self, other: "Regression") -> "Regression":
        return Regression(*map(operator.add, self, other))

    def solve(self, mean: Vector, variance: Vector) -> tuple[Vector, Gram, float]:
        """Given the effects' prior, return their posterior mean, a root of their covariance, and
        the effective number of parameters as a share of the rows."""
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
    """The total effect at each row of a series, and its variance at the rows ahead, which have the
    share `alike` of it in common. `used` is the effective number of parameters per row."""

    effect: Vector
    variance: Vector
    used: float
    alike: float = 0.0


@dataclass(frozen=True, eq=False)
class Effects:
    """The prior of a series' effects on each scale, learned from all series (empirical Bayes). The
    regression's errors have the covariance of one `member` of the series' prior."""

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
        if design.sundays:
            effects.means[[Scale.PLAIN, Scale.LOG], -1], effects.variances[:, -1] = _AS_SUNDAY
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
        """Estimate each case's effects from the rows before its cut, on each suitable scale."""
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
        calendar, last, x = self.design.calendar(times := times.unique()), None, np.zeros(0)

        for series, cut, _ in batch.cases:
            if series is not last:
                own = self.design.columns(last := series, calendar[times.get_indexer(series.times)])
                # Series without inputs have the same columns.
                if not np.array_equal(own, x):
                    x, all_x = own, _whitened(inverse, own)
                scales = [scale for scale in Scale if scale.suits(series.y)]
                y = np.array([scale.of(series.y) for scale in scales]).T
                all_y = _whitened(inverse, y)
                older, first = self._older(structure, series, scales), 0
                if series.older:
                    first = np.searchsorted(series.places.real, series.older.places[-1].real)
            rows = slice(first, cut - 1)
            found = zip(scales, _products(all_x[rows], all_y[rows]), older, strict=True)
            yield x, {scale: reduce(Regression.plus, more, own) for scale, own, more in found}

    def _older(
        self, structure: Structure, series: Series, scales: list[Scale]
    ) -> list[list[Regression]]:
        """For each scale, the regression on the rows that thinning set aside. Stretches of them are
        taken as independent, as in a composite likelihood (Varin et al., 2011)."""
        found: list[list[Regression]] = [[] for _ in scales]
        if not (older := series.older):
            return found
        stretches = [older.take(rows) for rows in slices(older.seen, _STRETCH)]
        for batch in batches([Case.last(own) for own in stretches]):
            inverse = inverse_factor(batch.factor(structure, self.member))
            for own, _, _ in batch.cases:
                x = self.design.columns(series, self.design.calendar(own.times), own)
                y = np.array([scale.of(own.y, level(series.y)) for scale in scales]).T
                z, changes = (_whitened(inverse, values)[: own.seen - 1] for values in (x, y))
                for scale, each, regression in zip(
                    scales, found, _products(z, changes), strict=True
                ):
                    if scale.suits(own.y):
                        each.append(regression)
        return [[reduce(Regression.plus, each)] if each else [] for each in found]


def _whitened(inverse: Gram, values: Features) -> Features:
    rows = min(len(values) - 1, len(inverse))
    changes = np.zeros((values.shape[1], len(inverse)))
    changes[:, :rows] = (values[1 : rows + 1] - values[0]).T
    return whiten(inverse, changes).T


def _products(z: Features, changes: Features) -> list[Regression]:
    gram = z.T @ z
    return [Regression(gram, y @ z, y @ y, len(y)) for y in changes.T]


def _improved(
    regressions: list[Regression], mean: Vector, variance: Vector, groups: np.ndarray
) -> tuple[Vector, Vector]:
    """One step of evidence maximisation (MacKay, 1992). The mean moves only with several series."""
    solved = [regression.solve(mean, variance) for regression in regressions]
    moves = np.array([effects - mean for effects, *_ in solved])
    # The share of each effect's prior variance that each series' rows remove.
    settled = np.array([1 - squared_norms(factor) / variance for _, factor, _ in solved]).clip(1e-9)
    squares, weight = np.sum(moves**2, axis=0), settled.sum(axis=0)
    shared = (np.bincount(groups, squares) / np.bincount(groups, weight))[groups]
    learned = (squares + _GROUP_WEIGHT * shared) / (weight + _GROUP_WEIGHT)
    # An effect without data, such as that of a holiday yet to come, keeps its prior variance.
    variance = np.where(weight > _TRACE, learned, variance)
    if len(regressions) > 1:
        mean = (moves.sum(axis=0) + weight * mean) / (weight + 1)
    return mean, np.clip(variance, 1e-12, 1e4)
