"""Warnings about columns that make a model look better than it is."""

import numpy as np
import pandas as pd

from sbnn.encoding.schema import Schema
from sbnn.errors import SbnnWarning, warn
from sbnn.shapes import Cells, Vector

_FEWEST_ROWS = 20
_MOST_ROWS = 5000


class LeakWarning(SbnnWarning):
    """A column seems to give the target away."""


def warn_of_leaks(schema: Schema, cells: Cells, y: Vector, total: int) -> None:
    """Check a sample from a table of `total` rows. A table's only input is never suspected."""
    if len(y) < _FEWEST_ROWS or len(schema.columns) == 1:
        return
    for at, (column, values) in enumerate(zip(schema.columns, cells.T, strict=True)):
        if column.kind != "number":
            continue
        if _follows(values[:_MOST_ROWS], y[:_MOST_ROWS]):
            warn(
                f"Column {column.name!r} follows the target exactly, like a copy of it. If it is "
                "not known before the target is, leave it out (--ignore).",
                LeakWarning,
            )
        elif _counts_rows(values, total) and at != schema.time:
            warn(
                f"Column {column.name!r} looks like a row number or an identifier. Unless it "
                "carries meaning, such as time, leave it out (--ignore)."
            )


def _follows(values: Vector, y: Vector) -> bool:
    seen = ~np.isnan(values)
    if seen.sum() < _FEWEST_ROWS or not np.ptp(values[seen]) or not np.ptp(y[seen]):
        return False
    return bool(abs(np.corrcoef(pd.DataFrame(np.c_[values, y][seen]).rank().T)[0, 1]) > 0.9999)


def _counts_rows(values: Vector, total: int) -> bool:
    """Whether the values are distinct whole numbers, packed closely or evenly spaced."""
    if not np.all(values == np.round(values)) or len(np.unique(values)) < len(values):
        return False
    return bool(np.ptp(values) < 2 * total or not np.ptp(np.diff(np.sort(values))))
