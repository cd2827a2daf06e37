"""How unlike the training rows a row is, and why."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.encoding.categories import CategoryColumn
from sbnn.encoding.schema import Column, Schema
from sbnn.numerics.chunks import by_chunks
from sbnn.numerics.linalg import squared_distances, squared_norms
from sbnn.shapes import Cells, Features, Vector

FLAG = 0.99
_REFERENCE_ROWS = 2000
# The share of a column's range by which a value may overshoot it before it stands out.
_OVERSHOOT = 0.1


@dataclass(frozen=True, eq=False)
class Novelty:
    """The rank, among training rows, of the largest of three oddities.

    They are the distance to the nearest training rows, the Mahalanobis distance, which sees a
    broken correlation, and the overshoot of a column's range. A training row's oddities leave
    that row out. Past the oddest of them, a score nears 1 at the rate `saturation`.
    """

    schema: Schema
    weights: Float[np.ndarray, " features"]
    reference: Cells
    low: Float[np.ndarray, " columns"]
    high: Float[np.ndarray, " columns"]
    center: Float[np.ndarray, " values"]
    whitening: Float[np.ndarray, "values values"]
    usual: Float[np.ndarray, "2 3"]
    ranked: Vector
    neighbours: int = 3
    saturation: float = 3.0

    @classmethod
    def learn(cls, schema: Schema, cells: Cells, relevance: Vector) -> "Novelty":
        some = np.random.default_rng(0).permutation(cells)[: 4 * _REFERENCE_ROWS]
        reference = pd.DataFrame(some).drop_duplicates().to_numpy()[:_REFERENCE_ROWS]
        rows, (low, high) = len(reference), _ranges(cells)
        # With about as many values as rows, every new row breaks some chance correlation.
        values = schema.features(reference)[:, schema.roles == "value"]
        values = values[:, : values.shape[1] * (3 * values.shape[1] < rows)]
        center = values.mean(axis=0)
        scatter = (values - center).T @ (values - center) / rows
        whitening = np.linalg.inv(np.linalg.cholesky(scatter + 1e-4 * np.eye(len(center))))
        weights = np.sqrt(np.maximum(relevance / relevance.max(), 0.1)) * (schema.roles != "code")
        draft = cls(schema, weights, reference, low, high, center, whitening, low[:0], low[:0])
        own = draft._oddities(reference, skip=1)
        leverage = np.minimum((1 + own[:, 1] ** 2) / rows, 1 - 1e-3)
        own[:, 1] /= np.sqrt(1 - leverage)
        own[:, 2] = _overshoot(reference, *_ranges(cells, skip=1))
        middle, top = np.quantile(own, [0.5, FLAG], axis=0)
        usual = np.array([middle, np.maximum(top - middle, [1e-3, 1e-3, _OVERSHOOT])])
        return replace(draft, usual=usual, ranked=np.sort(((own - middle) / usual[1]).max(axis=1)))

    def including(self, cells: Cells) -> "Novelty":
        """The same yardstick, with more rows counted as seen."""
        low, high = _ranges(np.vstack([cells, self.low, self.high]))
        # Repeated, so that a row just added is its own neighbourhood.
        reference = np.vstack([self.reference, np.repeat(cells, self.neighbours, axis=0)])
        return replace(self, reference=reference, low=low, high=high)

    def score(self, cells: Cells) -> Vector:
        return by_chunks(lambda rows: self._score(cells[rows]), len(cells))

    def notes(self, table: pd.DataFrame, cells: Cells, scores: Vector) -> list[str]:
        """A reason in words for each flagged row, and an empty text for the others."""
        notes = [""] * len(cells)
        odd = self.unfamiliar(cells) | (cells < self.low) | (cells > self.high)
        for row in np.flatnonzero(scores > FLAG).tolist():
            culprits = np.flatnonzero(odd[row]).tolist()
            culprits.sort(key=lambda column: self._rank(column, cells[row, column]))
            reasons = dict.fromkeys(self._reason(c, cells[row, c], table, row) for c in culprits)
            notes[row] = " | ".join(list(reasons)[:3]) or "no training row combines these values"
        return notes

    def _score(self, cells: Cells) -> Vector:
        oddities = self._oddities(cells)
        standardised = (oddities - self.usual[0]) / self.usual[1]
        # A row that sits among training rows breaks no correlation that they keep.
        standardised[oddities[:, 0] < self.usual[0, 0] / 2, 1] = 0
        oddity, rows = standardised.max(axis=1), len(self.ranked)
        beyond = np.maximum(oddity - self.ranked[-1], 0)
        rank = np.searchsorted(self.ranked, oddity - 1e-9) + 1 - np.exp(-self.saturation * beyond)
        return np.where(self.unfamiliar(cells).any(axis=1), 1.0, rank / (rows + 1))

    def _oddities(self, cells: Cells, skip: int = 0) -> Float[np.ndarray, "rows 3"]:
        features = self.schema.features(cells)
        distances = squared_distances(features * self.weights, self._weighted_reference)
        count = min(self.neighbours + skip, distances.shape[1])
        nearest = np.sort(np.partition(distances, count - 1, axis=1)[:, :count], axis=1)
        values = features[:, self.schema.roles == "value"][:, : len(self.center)]
        distance = np.sqrt(nearest[:, min(skip, count - 1) :]).mean(axis=1)
        mahalanobis = np.sqrt(squared_norms((values - self.center) @ self.whitening.T))
        return np.c_[distance, mahalanobis, _overshoot(cells, self.low, self.high)]

    @cached_property
    def _weighted_reference(self) -> Features:
        return self.schema.features(self.reference) * self.weights

    def unfamiliar(self, cells: Cells) -> np.ndarray:
        """Cells of a sort that no training row had: a first gap, a new level, a moved constant."""
        moved = (self.low == self.high) & (abs(cells - self.low) > 1e-6 * abs(self.low))
        return self.schema.never_seen(cells) | moved

    def _rank(self, position: int, cell: float) -> float:
        """Sorts the cell that is furthest out first."""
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


def _ranges(cells: Cells, skip: int = 0) -> tuple[Vector, Vector]:
    """Each column's least and greatest value, after the `skip` outermost on each side."""
    ordered = np.sort(cells, axis=0)
    last = np.count_nonzero(~np.isnan(cells), axis=0) - 1
    inward, columns = np.minimum(skip, last // 2), np.arange(cells.shape[1])
    return ordered[inward, columns], ordered[last - inward, columns]


def _overshoot(cells: Cells, low: Vector, high: Vector) -> Vector:
    outside = np.nan_to_num(np.maximum(low - cells, cells - high).clip(0))
    return (outside / np.where(high > low, high - low, np.inf)).max(axis=1)
