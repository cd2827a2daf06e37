"""Times as people write them in a column of numbers: 20240131, 202401, 20241 and 2024.083."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sbnn.encoding.columns import number_cells
from sbnn.errors import InputError
from sbnn.shapes import Vector

_YEARS = 1900, 2100
# Decimal years lie within this share of a month of a monthly grid, even if they were rounded to two
# decimals or counted in days.
_OFF_THE_GRID = 0.13


class Code(NamedTuple):
    """How numbers encode dates, if they do. Decimal years lie `offset` of the way into a month."""

    kind: str = ""
    offset: float = 0.0
    digits: int = 0

    @classmethod
    def find(cls, column: pd.Series) -> "Code":
        if column.dtype.kind not in "iuf":
            return cls()
        values = np.unique(number_cells(column))
        if np.any(values % 1):
            return _decimal_years(values)
        for kind, unit in {"day": 10_000, "month": 100, "week": 100, "quarter": 10}.items():
            years = values // unit
            # Plain integers could pass for weeks or quarters, so those must cross a new year.
            likely = kind in ("day", "month") or years[0] < years[-1]
            likely = likely and _YEARS[0] <= years[0] <= years[-1] <= _YEARS[1]
            if likely and cls(kind).dates(values).notna().all():
                return cls(kind)
        return cls()

    def read(self, column: pd.Series) -> pd.Index:
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if column.dtype.kind == "M":
            return pd.DatetimeIndex(column).as_unit("us")
        if column.dtype.kind not in "iuf":
            wanted = f"must hold dates or numbers, not {column.iloc[0]!r}"
            raise InputError(f"The time column {column.name!r} {wanted}.")
        if not self.kind:
            return pd.Index(number_cells(column))
        positions, distinct = pd.factorize(number_cells(column))
        return self.dates(distinct)[positions]

    def write(self, times: pd.Index) -> pd.Index:
        """Write times in the column's own code, except that days stay dates."""
        match self.kind:
            case "month":
                return (100 * times.year + times.month).astype(int)
            case "quarter":
                return (10 * times.year + times.quarter).astype(int)
            case "week":
                return times.strftime("%G%V").astype(int)
            case "decimal":
                years = times.year + (times.month - 1 + self.offset) / 12
                return pd.Index(np.round(years.to_numpy(), self.digits))
        return times

    def dates(self, values: Vector) -> pd.DatetimeIndex:
        form = "%G%V%u" if self.kind == "week" else "%Y%m%d"
        if self.kind == "decimal":
            years, months = np.divmod(np.rint(12 * values - self.offset), 12)
            values = 100 * years + months + 1
        elif self.kind == "quarter":
            values = 100 * (values // 10) + 3 * np.minimum(values % 10, 5) - 2
        ending = {"day": "", "week": "1"}.get(self.kind, "01")
        texts = [f"{value:.0f}{ending}" for value in values]
        return pd.to_datetime(texts, format=form, errors="coerce").as_unit("us")


def _decimal_years(values: Vector) -> Code:
    if not 1000 < values[0] < values[-1] < _YEARS[1]:
        return Code()
    turn = np.angle(np.exp(2j * np.pi * 12 * values).mean()) / (2 * np.pi)
    offset = 0.0 if abs(turn) < _OFF_THE_GRID else float(turn % 1)
    months = 12 * values - offset
    gaps = np.diff(np.rint(months))
    if abs(months - np.rint(months)).max() > _OFF_THE_GRID or gaps.min() not in (1, 3):
        return Code()
    digits = next((n for n in range(2, 10) if np.array_equal(values.round(n), values)), 10)
    return Code("decimal", offset, digits)
