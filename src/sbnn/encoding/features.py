"""From cells to features, for all plain columns at once."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from sbnn.distributions import Link
from sbnn.encoding.categories import CategoryColumn
from sbnn.encoding.columns import NumberColumn, bounded
from sbnn.shapes import Cells, Features, Positions


class CellEncoder:
    """Gives the same as each column's own `features`, but faster for a single row: all plain
    columns of numbers share one pass, and all one-hot columns another."""

    def __init__(
        self, columns: Sequence[NumberColumn | CategoryColumn], owner: Positions, roles: np.ndarray
    ) -> None:
        numbers = {at: each for at, each in enumerate(columns) if type(each) is NumberColumn}
        levels = {at: each for at, each in enumerate(columns) if type(each) is CategoryColumn}
        self.owner = owner
        self.others = {at: c for at, c in enumerate(columns) if at not in numbers | levels}
        self.fill = np.array([column.fill for column in columns], float)[:, None]

        self.values = np.flatnonzero(np.isin(owner, list(numbers)) & (roles == "value"))
        self.gaps = np.flatnonzero(np.isin(owner, list(numbers)) & (roles == "gap"))
        self.links = Link(*np.array([astuple(each.link) for each in numbers.values()]).T[..., None])
        self.levels = np.flatnonzero(np.isin(owner, list(levels)))
        self.codes = (self.levels - np.searchsorted(owner, owner[self.levels]))[:, None] * 1.0

    def __call__(self, cells: Cells) -> Features:
        # With the rows on the last axis, every pass runs over whole vectors of them.
        by_column = cells.T.astype(float, order="C")
        gap = np.isnan(by_column)
        filled = np.where(gap, self.fill, by_column)
        x = np.zeros((len(self.owner), len(cells)), like=filled)
        if self.values.size:
            x[self.values] = bounded(self.links.to_latent(filled[self.owner[self.values]]))
        if self.gaps.size:
            x[self.gaps] = gap[self.owner[self.gaps]]
        if self.levels.size:
            x[self.levels] = filled[self.owner[self.levels]] == self.codes
        for at, column in self.others.items():
            x[self.owner == at] = column.features(by_column[at]).T
        return x.T
