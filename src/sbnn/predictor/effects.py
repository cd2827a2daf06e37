"""Random effects: of columns with many levels, and of levels that an update has added."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sbnn.encoding.categories import UNSEEN
from sbnn.likelihoods import Gaussians
from sbnn.numerics.arrays import lookup
from sbnn.shapes import Cells, Features, Mask, Outputs, Positions, Vector


class Effect(NamedTuple):
    """One column's effect at each row. Rows with the same key share it."""

    keys: Vector
    mean: Outputs
    variance: Outputs


@dataclass(frozen=True, eq=False)
class Effects:
    """The random effects of the columns whose levels' codes are the features at `coded`. All their
    levels share one table, in which each column's begin at one of `starts`. The entry before that
    is for a new level, which has a mean of 0 and the variance between levels."""

    coded: Int[np.ndarray, " coded"]
    starts: Int[np.ndarray, " coded"]
    means: Float[np.ndarray, "levels outputs"]
    variances: Float[np.ndarray, "levels outputs"]

    def places(self, codes: Float[np.ndarray, "rows coded"]) -> Int[np.ndarray, "rows coded"]:
        return self.starts + np.maximum(codes, UNSEEN).astype(int)

    def at(self, codes: Float[np.ndarray, "rows coded"]) -> Gaussians:
        """The sum of all columns' effects."""
        places = self.places(codes)
        return Gaussians(*(lookup(own, places).sum(axis=1) for own in (self.means, self.variances)))

    def by_column(self, x: Features) -> list[Effect]:
        codes = x[:, self.coded]
        places = self.places(codes)
        means, variances = lookup(self.means, places), lookup(self.variances, places)
        return [
            Effect(codes[:, at], means[:, at], variances[:, at]) for at in range(len(self.coded))
        ]


@dataclass(frozen=True, eq=False)
class AddedLevels:
    """The effects of the levels of one `column` that the fit never saw, by sorted `codes`.

    Row 0 holds zeros, for the levels of the fit. Row 1 is for any level that is still unseen.
    """

    column: int
    codes: Float[np.ndarray, " levels"]
    means: Float[np.ndarray, "2+levels outputs"]
    variances: Float[np.ndarray, "2+levels outputs"]

    def has(self, cells: Cells) -> Mask:
        return np.isin(cells[:, self.column], self.codes)

    def places(self, cells: Cells) -> Positions:
        codes = cells[:, self.column]
        return np.where(self.has(cells), 2 + np.searchsorted(self.codes, codes), codes <= UNSEEN)

    def at(self, cells: Cells) -> Effect:
        places = self.places(cells)
        return Effect(cells[:, self.column], self.means[places], self.variances[places])
