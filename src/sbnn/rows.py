"""The one record in which rows travel, from the reader to the batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, UInt

from sbnn.numerics.replacing import replaceable
from sbnn.shapes import Array, Cells


class Rows(NamedTuple):
    """`x` is a typed table, then its cells, then features. `y` starts in the user's units.

    `known_error` is a standard deviation. `censoring` is -1 where the truth is at or below `y`,
    and 1 where it is at or above. Rows that share a `group` other than 0 share a `fold`. A target
    that was not measured is NaN, and a class is its position.

    Encoding them for a likelihood adds the `exposure`, and an `offset` to each latent function.
    """

    x: Any
    y: Float[Array, "rows targets"]
    known_error: Float[Array, "rows targets"]
    censoring: Int[Array, "rows targets"]
    weight: Float[Array, " rows"]
    group: UInt[Array, " rows"]
    fold: Int[Array, " rows"]
    exposure: Float[Array, " rows"] = None
    offset: Float[Array, "rows outputs"] = None

    @classmethod
    def of(cls, x: Any, y: Array, known_error: Array = 0.0, group: Array = 0) -> "Rows":
        """Uncensored rows of equal weight. A vector is taken as one target."""
        y, error = (a[:, None] if np.ndim(a) == 1 else a for a in (y, known_error))
        groups = np.zeros(len(y), np.uint64) + group
        uncensored, folds = np.zeros(y.shape, np.int8), np.zeros(len(y), np.int8)
        return cls(x, y, np.zeros(y.shape) + error, uncensored, np.ones(len(y)), groups, folds)

    @property
    def size(self) -> int:
        return len(self.y)

    @property
    def grouped(self) -> bool:
        return self.units.max() + 1 < self.size

    @property
    def units(self) -> Int[np.ndarray, " rows"]:
        """The groups, and the rows that have none, numbered in order of appearance."""
        return pd.factorize(np.where(self.group, self.group, np.arange(self.size, dtype="u8")))[0]

    def dealt(self, folds: int) -> "Rows":
        """Deal the groups to the folds in turn, so that adding rows moves no earlier one."""
        return self._replace(fold=(self.units % folds).astype(np.int8))

    def take(self, rows: Any) -> "Rows":
        x = self.x.iloc[rows] if isinstance(self.x, pd.DataFrame) else self.x[rows]
        return Rows(x, *(part if part is None else part[rows] for part in self[1:]))

    def output(self, at: int | slice) -> "Rows":
        at = at if isinstance(at, slice) else slice(at, at + 1)
        y, error, censoring = (part if part is None else part[:, at] for part in self[1:4])
        return self._replace(y=y, known_error=error, censoring=censoring)

    def as_sites(self, y: Array, variance: Array) -> "Rows":
        """Replace the targets by Gaussian pseudo-observations (sites) of the latent functions."""
        error, uncensored = np.sqrt(variance + 0 * y), np.zeros(y.shape, np.int8)
        return self._replace(y=y, known_error=error, censoring=uncensored)

    def less(self, known: Array) -> "Rows":
        """Take a `known` part of the latent functions out of encoded rows, leaving the rest."""
        if self.offset is None:
            return self._replace(y=self.y - known)
        return self._replace(offset=self.offset + known)

    def with_noise(self, variance: Array) -> "Rows":
        return self._replace(known_error=np.sqrt(self.known_error**2 + variance))

    @property
    def variance(self) -> Float[Array, "rows targets"]:
        """The noise variance of Gaussian rows, which a row's weight divides."""
        return self.known_error**2 / self.weight[:, None]


@replaceable
def row_keys(cells: Cells) -> UInt[np.ndarray, " rows"]:
    """A hash of each row, so that equal rows have equal keys."""
    return pd.util.hash_pandas_object(pd.DataFrame(cells.astype(float)), index=False).to_numpy()


def join(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    xs, *others = zip(*parts, strict=True)
    x = _join_tables(xs) if isinstance(xs[0], pd.DataFrame) else np.concatenate(xs)
    return Rows(x, *(None if other[0] is None else np.concatenate(other) for other in others))


def side_by_side(parts: Sequence[Rows]) -> Rows:
    """The same rows with several targets: the reverse of `output`."""
    y, error, censoring = (np.hstack(own) for own in list(zip(*parts, strict=True))[1:4])
    return parts[0]._replace(y=y, known_error=error, censoring=censoring)


def _join_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    labels = [name for name, dtype in tables[0].dtypes.items() if dtype == "category"]
    zones = {n: d for n, d in tables[-1].dtypes.items() if isinstance(d, pd.DatetimeTZDtype)}
    table = pd.concat([t.astype({n: d for n, d in zones.items() if t[n].dt.tz}) for t in tables])
    return table.astype(dict.fromkeys(labels, "category"))
