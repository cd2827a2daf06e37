"""A campaign's inputs as the model's columns. Unlike a table's, they are known before any run."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sbnn.distributions import Link
from sbnn.encoding.categories import CategoryColumn
from sbnn.encoding.columns import QUANTILES, NumberColumn
from sbnn.encoding.schema import Column
from sbnn.experiments.inputs import Descriptors, Input
from sbnn.shapes import Features, Vector

# It standardises a value that is uniform from 0 to 1.
_UNIFORM = Link(center=0.5, scale=12**-0.5)


@dataclass(frozen=True, eq=False)
class DescribedColumn(CategoryColumn):
    """A category whose levels also have coordinates, `places`, from their descriptors. These get a
    length scale apart from the indicators', so that useless descriptors can be switched off."""

    places: Float[np.ndarray, "levels axes"]

    @property
    def roles(self) -> list[str]:
        return super().roles + ["descriptor"] * self.places.shape[1]

    def features(self, cells: Vector) -> Features:
        indicators = super().features(cells)[:, : -self.places.shape[1]]
        return np.c_[indicators, indicators[:, : len(self.levels)] @ self.places]


def column_of(varied: Input, x: Vector) -> Column:
    """The model's column for an input with the values `x`: level codes, or shares of its range."""
    gaps = int(np.isnan(x).sum())
    if not varied.levels:
        shares = varied.to_unit(x)
        if len(np.unique(shares[~np.isnan(x)])) > 1:
            return NumberColumn.learn(varied.name, shares, warp=False)
        return NumberColumn(varied.name, gaps, QUANTILES, 0.0, 1.0, _UNIFORM)
    count = len(varied.levels)
    column = CategoryColumn(
        varied.name, gaps, QUANTILES * count // 1, tuple(map(str, range(count)))
    )
    places = _places(varied.descriptors) if varied.descriptors is not None else np.zeros(0)
    return DescribedColumn(**vars(column), places=places) if places.size else column


def _places(descriptors: Descriptors) -> Float[np.ndarray, "levels axes"]:
    """The principal components, with levels as far apart on average as their indicators are."""
    departures = np.nan_to_num(descriptors - np.nanmean(descriptors, axis=0))
    varies = np.nanmax(descriptors, axis=0) > np.nanmin(descriptors, axis=0)
    scores = departures[:, varies] / np.linalg.norm(departures[:, varies], axis=0)
    axes, sizes, _ = np.linalg.svd(scores, full_matrices=False)
    return axes * sizes * np.sqrt((len(scores) - 1) / max(varies.sum(), 1))
