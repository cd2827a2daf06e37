"""Where the training rows lie, as the means of clusters that are too large to give a row away.

An update may add nodes of a coarse grid, each of which stands for as few as one row.
"""

import heapq
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from sbnn.encoding.categories import CategoryColumn, ManyLevelsColumn
from sbnn.encoding.schema import Column, Schema
from sbnn.numerics.linalg import squared_distances, squared_norms
from sbnn.shapes import Cells, Features, Positions, Vector

FEWEST_ROWS = 5
# The limits on the number of clusters, and on the count of numbers in all their means.
_MOST_CLUSTERS, _MOST_NUMBERS = 256, 50_000
_RANK = 32


@dataclass(frozen=True, eq=False)
class Clusters:
    """The `means` of features, and the number of `rows` behind each. Within clusters the values
    have the covariance `spread.T @ spread`. `discrete` columns keep to their typical values."""

    means: Float[np.ndarray, "clusters features"]
    rows: Float[np.ndarray, " clusters"]
    spread: Float[np.ndarray, "rank values"]
    discrete: Bool[np.ndarray, " columns"]

    @classmethod
    def learn(cls, schema: Schema, cells: Cells, rows: Vector, weights: Vector) -> "Clusters":
        """Cluster the distinct `cells`. `rows` says how many training rows each stands for."""
        x = schema.features(cells) * (schema.roles != "code")
        groups = divided(x * weights)
        means = np.array([np.average(x[group], axis=0, weights=rows[group]) for group in groups])
        within = np.vstack([x[own] - mean for own, mean in zip(groups, means, strict=True)])
        values = np.random.default_rng(0).permutation(within[:, schema.roles == "value"])[:1000]
        _, sizes, directions = np.linalg.svd(values / np.sqrt(len(values)), full_matrices=False)
        # With very few rows, more directions than this would nearly reveal the rows themselves.
        rank = min(_RANK, len(cells) // FEWEST_ROWS)
        spread = (sizes[:, None] * directions)[:rank]
        discrete = [_is_discrete(*pair) for pair in zip(schema.columns, cells.T, strict=True)]
        counts = np.array([rows[group].sum() for group in groups])
        return cls(means.astype(np.float32), counts, spread.astype(np.float32), np.array(discrete))

    def nearest(self, x: Features, weights: Vector) -> Positions:
        return squared_distances(x * weights, self.means * weights).argmin(axis=1)

    def counting(self, nearest: Positions) -> "Clusters":
        """Count new rows in their `nearest` clusters. Moving a mean would reveal the row."""
        return replace(self, rows=self.rows + np.bincount(nearest, minlength=len(self.rows)))

    def with_new(self, means: Features, rows: Vector, weights: Vector) -> "Clusters":
        """Add clusters. Beyond twice the limit for a fit, the nearest pairs are merged."""
        means, rows = np.vstack([self.means, means]), np.r_[self.rows, rows]
        while (excess := len(means) - 2 * _most(means.shape[1])) > 0:
            distances = squared_distances(means * weights, means * weights)
            np.fill_diagonal(distances, np.inf)
            at, other = np.arange(len(means)), distances.argmin(axis=1)
            mutual = np.flatnonzero((other[other] == at) & (at < other))
            ours = mutual[np.argsort(distances[mutual, other[mutual]])[:excess]]
            theirs = other[ours]
            rows[ours] += rows[theirs]
            means[ours] += (rows[theirs] / rows[ours])[:, None] * (means[theirs] - means[ours])
            means, rows = np.delete(means, theirs, axis=0), np.delete(rows, theirs)
        return replace(self, means=means.astype(np.float32), rows=rows)

    def draw(self, schema: Schema, low: Vector, high: Vector, count: int) -> Cells:
        """Made-up rows like the training rows, from `low` to `high`: the same ones each time."""
        rng = np.random.default_rng(0)
        shares = np.cumsum(self.rows) / self.rows.sum()
        x = self.means[np.searchsorted(shares, (np.arange(count) + 0.5) / count)].astype(float)
        x[:, schema.roles == "value"] += (
            rng.standard_normal((count, len(self.spread))) @ self.spread
        )
        x = rng.permutation(schema.whitening.undone(x) if schema.whitening else x)
        columns = []
        for at, column in enumerate(schema.columns):
            cells = _drawn(column, x[:, schema.owner == at], rng)
            if self.discrete[at]:
                values = _usual_values(column)
                cells = values[abs(cells[:, None] - values).argmin(axis=1)] + 0 * cells
            columns.append(cells if column.kind == "category" else cells.clip(low[at], high[at]))
        return np.column_stack(columns)


def divided(x: Features) -> list[Positions]:
    """Cluster the rows by repeatedly cutting the widest cluster in two across its principal
    direction (Boley, 1998)."""
    widest, done = [(0.0, 0, np.arange(len(x)))], list[Positions]()
    while widest and len(widest) + len(done) < _most(x.shape[1]):
        rows = heapq.heappop(widest)[2]
        if len(rows) < 2 * FEWEST_ROWS:
            done.append(rows)
            continue
        for half in _halves(x[rows]):
            own = rows[half]
            heapq.heappush(widest, (-x[own].var(axis=0).sum() * len(own), int(own[0]), own))
    return done + [rows for _, _, rows in widest]


def _halves(x: Features) -> list[Positions]:
    # Three steps of the power method find the principal direction.
    centred = x - x.mean(axis=0)
    along = centred @ centred[squared_norms(centred).argmax()]
    for _ in range(3):
        along = centred @ (along / (abs(along).max() + 1e-300) @ centred)
    order = np.argsort(along, kind="stable")
    # Cut where the variance between the halves is greatest, so that neither spans empty space. If
    # the first k of n scores sum to S, that variance is S² / (k (n - k)).
    sizes = np.arange(FEWEST_ROWS, len(x) - FEWEST_ROWS + 1)
    between = np.cumsum(along[order])[sizes - 1] ** 2 / (sizes * (len(x) - sizes))
    return np.split(order, [sizes[between.argmax()]])


def _most(features: int) -> int:
    return min(_MOST_CLUSTERS, max(_MOST_NUMBERS // features, 16))


def _drawn(column: Column, x: Features, rng: np.random.Generator) -> Vector:
    """Draw a column's cells, given the expected values `x` of its features."""
    if isinstance(column, CategoryColumn):
        if isinstance(column, ManyLevelsColumn):
            (counts,) = column.counts
            codes = rng.choice(len(counts), len(x), p=counts / counts.sum())
        else:
            codes = (x.cumsum(axis=1)[:, :-1] < rng.random((len(x), 1))).sum(axis=1)
        return np.where(codes < len(column.levels), codes, np.nan)
    if column.kind == "exposure":
        return rng.choice(column.typical, len(x))
    gap = rng.random(len(x)) < (x[:, 1] if "gap" in column.roles else 0)
    return np.where(gap, np.nan, column.link.to_target(x[:, 0]))


def _usual_values(column: Column) -> Vector:
    return np.unique(np.r_[column.typical, column.low, column.high])  # type: ignore[union-attr]


def _is_discrete(column: Column, cells: Vector) -> bool:
    if column.kind == "category":
        return False
    return bool(np.mean(np.isin(cells, _usual_values(column)) | np.isnan(cells)) > 0.9)
