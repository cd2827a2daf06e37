"""How unlike the training rows a row is, and why."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.encoding.categories import CategoryColumn
from sbnn.encoding.clusters import Clusters, divided
from sbnn.encoding.schema import Column, Schema
from sbnn.numerics.chunks import by_chunks
from sbnn.numerics.linalg import squared_norms
from sbnn.rows import row_keys
from sbnn.shapes import Cells, Features, Positions, Vector

FLAG = 0.99
# The most rows that are clustered, the most ranks that are kept, and the number of made-up rows.
_LEARNED_ROWS, _RANKS, _MADE_UP = 4000, 400, 2000
# Holding rows out leaves fewer clusters, which inflates distances, so use as many folds as time
# allows: up to `_FOLDS`, while folds times rows is at most `_FOLDED_ROWS`.
_FOLDS, _FOLDED_ROWS = 16, 16_000
# The share of a column's range by which a value may overshoot it before it stands out.
_OVERSHOOT = 0.1
# The least step of the grid to which an update rounds a novel row, in standard deviations.
_FINEST_GRID = 0.02
# The share of ordinary rows that each of `Novelty`'s three measures flags.
_FLAGGED = (1 - FLAG) * np.array([0.6, 0.2, 0.2])


@dataclass(frozen=True, eq=False)
class Novelty:
    """Scores a row by the rank, among training rows, of the largest of three oddities.

    These are the distance to the nearest of the `clusters`, relative to the distance to them all;
    the Mahalanobis distance, which sees a broken correlation; and the overshoot of a column's
    range. `usual` holds the median and the scale by which each is standardised. A training row's
    oddities leave that row out. Past the oddest training row, a score nears 1 at the rate
    `saturation`.
    """

    schema: Schema
    weights: Float[np.ndarray, " features"]
    clusters: Clusters
    low: Float[np.ndarray, " columns"]
    high: Float[np.ndarray, " columns"]
    center: Float[np.ndarray, " values"]
    whitening: Float[np.ndarray, "values values"]
    usual: Float[np.ndarray, "2 3"]
    ranked: Vector
    saturation: float = 3.0

    @staticmethod
    def learn(schema: Schema, cells: Cells, relevance: Vector, total: int) -> "Novelty":
        """Learn from `cells`, which are a sample from `total` training rows."""
        some = np.random.default_rng(0).permutation(cells)[:_LEARNED_ROWS]
        _, firsts, copies = np.unique(row_keys(some), return_index=True, return_counts=True)
        distinct, (low, high) = some[firsts], _ranges(cells)
        weights = np.sqrt(np.maximum(relevance / relevance.max(), 0.1)) * (schema.roles != "code")
        x = schema.features(distinct)
        # Each column counts by its range (Gower, 1971), or rare values would rule the distances.
        weights /= np.maximum(np.ptp(x, axis=0) / 2, 1)
        clusters = Clusters.learn(schema, distinct, copies * max(total / len(some), 1.0), weights)

        values = x[:, schema.roles == "value"]
        # With too few rows for the columns, new rows all break chance correlations, so use none.
        values = values[:, : values.shape[1] * (3 * values.shape[1] < min(len(x), 1000))]
        center = values.mean(axis=0)
        scatter = (values - center).T @ (values - center) / len(x)
        whitening = np.linalg.inv(np.linalg.cholesky(scatter + 1e-4 * np.eye(len(center))))
        squares = squared_norms((values - center) @ whitening.T)
        # Without a row, its squared distance would be d² / (1 - h), where h = (1 + d²) / n.
        leverage = np.minimum((1 + squares) / len(x), 1 - 1e-3)

        overshoot = _overshoot(distinct, *_ranges(cells, skip=1))
        own = np.c_[_held_out_distances(x * weights), np.sqrt(squares / (1 - leverage)), overshoot]
        middle, top = np.median(own, axis=0), np.quantile(own, 1 - _FLAGGED, axis=0).diagonal()
        usual = np.array([middle, np.maximum(top - middle, [1e-3, 1e-3, _OVERSHOOT])])
        count = min(len(x), _RANKS)
        levels = (1 + np.arange(count)) / (count + 1)
        ranked = np.quantile(((own - middle) / usual[1]).max(axis=1), levels, method="weibull")
        return Novelty(schema, weights, clusters, low, high, center, whitening, usual, ranked)

    def without_rows(self) -> "Novelty":
        """A version that holds no training rows. Only the subclass for old files holds any."""
        return self

    def including(self, cells: Cells) -> "Novelty":
        """Count more rows as seen, without changing the scale of the scores.

        A familiar row joins its nearest cluster. A novel one starts a cluster at the nearest node
        of a grid, which is as coarse as still leaves the row familiar. Its levels are not recorded.
        """
        low, high = self._ranges_with(cells)
        x = self.schema.features(cells) * (self.schema.roles != "code")
        novel = self._ranks(cells) > FLAG
        distance = self.usual[0, 0] * np.sqrt(self._weighted_means.var(axis=0).sum())
        step = 0.9 * distance / np.sqrt(x.shape[1]) / np.maximum(self.weights, 0.1)
        step = np.maximum(step, _FINEST_GRID)
        values = self.schema.roles == "value"
        nearest = self.clusters.nearest(x, self.weights)
        nodes = np.where(values, step * (np.floor(x / step) + 0.5), self.clusters.means[nearest])
        nodes, rows = np.unique(nodes[novel], axis=0, return_counts=True)
        clusters = self.clusters.counting(nearest[~novel])
        return replace(
            self, clusters=clusters.with_new(nodes, rows, self.weights), low=low, high=high
        )

    def _ranges_with(self, cells: Cells) -> tuple[Vector, Vector]:
        """Widen the ranges to hold `cells`. A new end is rounded outwards, to hide its row."""
        low, high = _ranges(np.vstack([cells, self.low, self.high]))
        unit = 10 ** np.floor(np.log10(np.where(high > low, high - low, 1)) - 1)
        low = np.where(low < self.low, unit * np.floor(low / unit), low)
        return low, np.where(high > self.high, unit * np.ceil(high / unit), high)

    @cached_property
    def made_up_rows(self) -> Cells:
        return self.clusters.draw(self.schema, self.low, self.high, _MADE_UP)

    def score(self, cells: Cells) -> Vector:
        ranks = by_chunks(lambda rows: self._ranks(cells[rows]), len(cells), 512)
        return np.where(self.unfamiliar(cells).any(axis=1), 1.0, ranks)

    def notes(self, table: pd.DataFrame, cells: Cells, scores: Vector) -> list[str]:
        """A reason in words for each flagged row, and an empty text for the others."""
        notes = [""] * len(cells)
        if not self.schema.has_users_columns:
            return ["it is unlike the training inputs" * bool(own > FLAG) for own in scores]
        odd = self.unfamiliar(cells) | (cells < self.low) | (cells > self.high)
        for row in np.flatnonzero(scores > FLAG).tolist():
            culprits = np.flatnonzero(odd[row]).tolist()
            culprits.sort(key=lambda column: self._rank(column, cells[row, column]))
            reasons = dict.fromkeys(self._reason(c, cells[row, c], table, row) for c in culprits)
            shown = list(reasons)[:3]
            if (gaps := int(np.isnan(cells[row]).sum())) > len(shown):
                shown.append(f"{gaps} of {cells.shape[1]} inputs are unknown")
            notes[row] = " | ".join(shown) or "no training row combines these values"
        return notes

    def _ranks(self, cells: Cells) -> Vector:
        x = self.schema.features(cells)
        distance = self._distances(x * self.weights)
        values = x[:, self._values]
        mahalanobis = np.sqrt(squared_norms((values - self.center) @ self.whitening.T))
        oddities = np.column_stack([distance, mahalanobis, _overshoot(cells, self.low, self.high)])
        distant, broken, outside = ((oddities - self.usual[0]) / self.usual[1]).T
        # A row that sits among training rows breaks no correlation that they keep.
        broken = np.where(distance < self.usual[0, 0] / 2, 0, broken)
        oddity = np.maximum(np.maximum(distant, broken), outside)
        # The score is (rank + 1 - exp(-saturation · excess)) / (n + 1).
        beyond = 1 - np.exp(-self.saturation * np.maximum(oddity - self.ranked[-1], 0))
        return (np.searchsorted(self.ranked, oddity - 1e-9) + beyond) / (len(self.ranked) + 1)

    def _distances(self, weighted: Features) -> Vector:
        return _to_nearest(weighted, self._weighted_means)

    @cached_property
    def _weighted_means(self) -> Features:
        return self.clusters.means * self.weights

    @cached_property
    def _values(self) -> Positions:
        return np.flatnonzero(self.schema.roles == "value")[: len(self.center)]

    def unfamiliar(self, cells: Cells) -> np.ndarray:
        """Cells of a sort that no training row had: a first gap, a new level, a moved constant."""
        moved = (self.low == self.high) & (abs(cells - self.low) > 1e-6 * abs(self.low))
        return self.schema.never_seen(cells) | moved

    def _rank(self, position: int, cell: float) -> float:
        """A sort key that puts first the cell that lies furthest outside its range."""
        low, high = self.low[position], self.high[position]
        if np.isnan(cell) or low == high:
            return -np.inf
        return -max(low - cell, cell - high) / (high - low)

    def _reason(self, position: int, cell: float, table: pd.DataFrame, row: int) -> str:
        column: Column = self.schema.columns[position]
        if np.isnan(cell):
            return f"{column.name} is missing; no training row lacks it"
        if isinstance(column, CategoryColumn):
            return f"{column.name} {str(table[column.name].iat[row])!r} was never seen"
        if column.kind == "text":
            return f"{column.name} is unlike the training rows' texts"
        low, high = column.show(self.low[position]), column.show(self.high[position])
        span = f"all have {low}" if low == high else f"span {low} to {high}"
        return f"{column.name} is {column.show(cell)}; the training rows {span}"


def _to_nearest(x: Features, means: Features) -> Vector:
    """The distance to the nearest mean, over the root mean square distance to them all. With many
    columns, a new kind of row is about as far from its nearest as from the others."""
    # ‖x - m‖² = ‖x‖² - 2 (x · m - ‖m‖² / 2), so the nearest mean has the greatest bracket.
    nearest = squared_norms(x) - 2 * (x @ means.T - squared_norms(means) / 2).max(axis=1)
    # The mean square is ‖x - centre‖² + spread. With few columns the first is erratic, so clip it.
    spread = means.var(axis=0).sum() or 1.0
    central = np.clip(squared_norms(x - means.mean(axis=0)), spread / 2, 2 * spread)
    return np.sqrt(np.maximum(nearest, 0) / (central + spread))


def _held_out_distances(x: Features) -> Vector:
    """Each row's distance to the clusters that are made from the other folds."""
    count = min(_FOLDS, len(x), _FOLDED_ROWS // len(x))
    distances, folds = np.zeros(len(x)), np.arange(len(x)) % count
    for fold in range(count if len(x) > 1 else 0):
        others = x[folds != fold]
        means = np.array([others[own].mean(axis=0) for own in divided(others)])
        distances[folds == fold] = _to_nearest(x[folds == fold], means)
    return distances


def _ranges(cells: Cells, skip: int = 0) -> tuple[Vector, Vector]:
    """Each column's least and greatest value, after the `skip` outermost on each side."""
    ordered = np.sort(cells, axis=0)
    last = np.count_nonzero(~np.isnan(cells), axis=0) - 1
    inward, columns = np.minimum(skip, last // 2), np.arange(cells.shape[1])
    return ordered[inward, columns], ordered[last - inward, columns]


def _overshoot(cells: Cells, low: Vector, high: Vector) -> Vector:
    outside = np.nan_to_num(np.maximum(low - cells, cells - high).clip(0))
    return (outside / np.where(high > low, high - low, np.inf)).max(axis=1)
