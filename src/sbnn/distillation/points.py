"""Measurement points: where the compact model is taught, and where it is checked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from sbnn.encoding.categories import UNSEEN
from sbnn.encoding.schema import Schema
from sbnn.kernels.base import PerFeature
from sbnn.numerics.chunks import by_chunks
from sbnn.numerics.linalg import squared_distances
from sbnn.shapes import Cells, Features, Positions, Vector

# A row's neighbours are sought among `_SEARCHED` rows, or more while the pairs stay under `_PAIRS`.
_NEIGHBOURS, _SEARCHED, _PAIRS = 8, 2000, 10**8
# Past this many rows a network cannot memorise them, so half the near points are unchanged rows.
_MANY_ROWS = 3000
CHECKED = 600
# The share of points outside the rows that have a new level, or a gap.
_UNFAMILIAR = 0.1


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Draws points around some `rows`, with features weighted by their `relevance`. If the last
    `fresh` rows came from an update, half of the points start from those."""

    schema: Schema
    rows: Cells
    relevance: PerFeature
    fresh: int = 0

    def near(self, rng: np.random.Generator, count: int) -> Features:
        """Points like new rows, about as far from the old rows as those are from each other.

        Each point is a row with cells moved towards its neighbours': all cells, or those in which
        it differs from its nearest. A quarter move on a straight line to one neighbour, which keeps
        correlated columns in step.
        """
        many, columns = len(self.rows) > _MANY_ROWS, np.arange(self.rows.shape[1])
        at = self._with_fresh(rng, rng.integers(CHECKED * many, len(self.rows), size=count))
        cells, neighbours = self.rows[at], self._neighbours[at]
        straight, whole, everywhere = rng.random((3, count, 1)) < [[[0.25]], [[0.5]], [[0.5]]]
        turns = rng.integers(neighbours.shape[1], size=cells.shape)
        turns = np.where(straight, turns[:, :1], turns)
        others = self.rows[np.take_along_axis(neighbours, turns, 1), columns]
        shares = rng.uniform(-0.3, 1.3, cells.shape)
        moved = everywhere | (cells != self.rows[neighbours[:, 0]])
        shares = np.where(straight, shares[:, :1], moved * np.where(whole, 1, shares))
        if many:
            shares[::2] = 0
        x = self._moved(cells, others, shares)
        if whitening := self.schema.whitening:
            # Nearly collinear columns make sense only together, so they are a blend of whole rows.
            linked = self.features[:, whitening.at]
            first, second = (linked[rng.permuted(neighbours, axis=1)[:, 0]] for _ in range(2))
            towards = rng.uniform(-0.5, 1, (count, 2, 1))
            moves = np.stack([first, second], axis=1) - linked[at, None]
            x[:, whitening.at] = linked[at] + np.sum(towards * moves, axis=1)
        return x

    def untaught(self, rng: np.random.Generator) -> Features:
        """Points like new rows, for checking. In a large table they are rows that `near` skips."""
        many = len(self.rows) > _MANY_ROWS and not self.fresh
        return self.features[:CHECKED] if many else self.near(rng, CHECKED)

    def between(self, rng: np.random.Generator, count: int) -> Features:
        """Rows with cells moved towards any other row's, as an explanation or a what-if needs. Half
        move on a straight line, which crosses any empty region. They start from rows of rare levels
        as often as from those of common ones."""
        at = self._with_fresh(rng, rng.choice(len(self.rows), count, p=self._rarity))
        cells, others = self.rows[at], rng.choice(self.rows, count)
        moved = rng.random(cells.shape) < rng.random((count, 1))
        shares = moved * np.where(rng.random((count, 1)) < 0.5, 1, rng.random(cells.shape))
        shares[::2] = rng.random((count, 1))[::2]
        return self._moved(cells, others, shares)

    def outside(self, rng: np.random.Generator, count: int, reach: tuple[float, float]) -> Features:
        """Points beyond the rows, by a share of their range that is log-uniform over `reach`.

        Half leave the edge of a column with the correlated columns following, and half leave in one
        or a few columns alone. Some have a new level or a gap.
        """
        cells = rng.choice(self.rows, count)
        odd = rng.random(cells.shape) < _UNFAMILIAR / cells.shape[1]
        levels = np.array([column.kind == "category" for column in self.schema.columns])
        cells = np.where(odd, np.where(levels, UNSEEN, np.nan), cells)
        x, values = self.schema.features(cells), np.flatnonzero(self.schema.roles == "value")
        if not values.size:
            return x
        low, high = self.features.min(axis=0), self.features.max(axis=0)
        # New rows are sure to lie past the last date, so dates are chosen more often.
        chances = (self.relevance + 0.05 + self.schema.temporal * len(values) / 4)[values]
        leaving = rng.choice(values, count, p=chances / chances.sum())
        side = np.where(rng.random(count) < 0.5 + 0.4 * self.schema.temporal[leaving], 1, -1)
        distance = (
            np.exp(rng.uniform(np.log(reach[0]), np.log(reach[1]), count)) * (high - low)[leaving]
        )
        target = np.where(side > 0, high[leaving] + distance, low[leaving] - distance)

        rows = np.arange(count)
        together = rows % 2 == 0
        x[together] = self.features[self._outermost(rng, leaving[together], side[together])]
        along = self._regressions[np.searchsorted(values, leaving)] * rng.random((count, 1))
        x[:, values] += together[:, None] * along * (target - x[rows, leaving])[:, None]
        also = (rows % 4 == 1)[:, None] & (
            rng.random((count, len(values))) < rng.random((count, 1))
        )
        anywhere = (low + (high - low) * rng.uniform(-0.5, 1.5, x.shape))[:, values]
        x[:, values] = np.where(also, anywhere, x[:, values])
        x[rows, leaving] = target
        return x

    def _with_fresh(self, rng: np.random.Generator, at: Positions) -> Positions:
        if self.fresh:
            at[len(at) // 2 :] = -1 - rng.integers(self.fresh, size=len(at) - len(at) // 2)
        return at

    def _moved(self, cells: Cells, others: Cells, shares: Cells) -> Features:
        """Move cells by `shares` of the way to `others`. A level or a gap moves fully or not."""
        between = cells + shares * (others - cells)
        nearer = np.where(shares > 0.5, others, cells)
        return self.schema.features(np.where(self._numeric & ~np.isnan(between), between, nearer))

    def _outermost(
        self, rng: np.random.Generator, features: Positions, sides: Positions
    ) -> Positions:
        """For each feature, the furthest of a few rows to that side."""
        some = rng.integers(len(self.features), size=(len(features), _NEIGHBOURS))
        furthest = (sides[:, None] * self.features[some, features[:, None]]).argmax(axis=1)
        return some[np.arange(len(some)), furthest]

    @cached_property
    def _rarity(self) -> Vector:
        indicators = self.features[:, np.isin(self.schema.roles, ["level", "gap"])]
        rarity = indicators @ (1 / np.maximum(indicators.sum(axis=0), 1)) + 1 / len(self.rows)
        return rarity / rarity.sum()

    @cached_property
    def _numeric(self) -> Bool[np.ndarray, " columns"]:
        return np.array([column.kind != "category" for column in self.schema.columns])

    @cached_property
    def features(self) -> Features:
        return self.schema.features(self.rows)

    @cached_property
    def _regressions(self) -> Float[np.ndarray, "values values"]:
        """The regression slope of each numeric feature on each of the others."""
        values = self.features[:_SEARCHED, self.schema.roles == "value"]
        centred = values - values.mean(axis=0)
        scatter = centred.T @ centred
        return scatter / (scatter.diagonal()[:, None] + 1e-9)

    @cached_property
    def _neighbours(self) -> Positions:
        """The positions of each row's neighbours, the nearest first."""
        weighted = (self.features * self.relevance * (self.schema.roles != "code")).astype(
            np.float32
        )
        searched = max(_SEARCHED, _PAIRS // len(weighted))
        among = np.arange(0, len(weighted), 1 + len(weighted) // searched)
        count = min(1 + _NEIGHBOURS, len(among))

        def nearest(rows: slice) -> Positions:
            distances = squared_distances(weighted[rows], weighted[among])
            distances[np.arange(len(weighted))[rows, None] == among] = np.inf
            few = np.argpartition(distances, count - 1, axis=1)[:, :count]
            order = np.take_along_axis(distances, few, 1).argsort(axis=1)
            return among[np.take_along_axis(few, order, 1)[:, : max(count - 1, 1)]]

        return by_chunks(nearest, len(weighted), 256)
