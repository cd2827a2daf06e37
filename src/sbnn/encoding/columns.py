"""What is learned of a column of numbers or dates, and how its cells become features."""

import math
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from sbnn.distributions import Link
from sbnn.encoding.scaling import scaling
from sbnn.errors import InputError
from sbnn.numerics.arrays import lookup
from sbnn.numerics.replacing import replaceable
from sbnn.parsing.dates import zone_name
from sbnn.parsing.frames import refuse
from sbnn.shapes import Features, Vector

TYPICAL_VALUES = 8
DAY = 86400.0
_CYCLES = (DAY, 7 * DAY, 365.25 * DAY)
_CLOCK_YEARS = "1970", "2100"
_PLACES = 12 * 5 * 7
_ISO = re.compile(r"(19|20)\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
QUANTILES = (np.arange(TYPICAL_VALUES) + 0.5) / TYPICAL_VALUES


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """A column of numbers. `typical` holds quantiles that stand in for a gap, `link` standardises
    and may tame a long tail, and `codes` are numbers that are read as gaps."""

    name: str
    gaps: int
    typical: Float[np.ndarray, " typical"]
    low: float
    high: float
    link: Link
    codes: tuple[float, ...] = ()
    kind = "number"

    @classmethod
    def learn(cls, name: str, cells: Vector, warp: bool, codes: tuple[float, ...] = ()) -> Self:
        seen = cells[~np.isnan(cells) & ~np.isin(cells, codes)]
        typical = np.quantile(seen, QUANTILES, method="nearest")
        low, high = float(seen.min()), float(seen.max())
        return cls(name, len(cells) - len(seen), typical, low, high, scaling(seen, warp), codes)

    @property
    def roles(self) -> list[str]:
        return ["value"] + ["gap"] * (self.gaps > 0)

    @property
    def fill(self) -> float:
        """What a gap is read as."""
        return self.typical[TYPICAL_VALUES // 2]

    def cells(self, column: pd.Series) -> Vector:
        cells = number_cells(column)
        return np.where(np.isin(cells, self.codes), np.nan, cells) if self.codes else cells

    def plain_cell(self, value: object) -> float | None:
        """The cell for a value that needs no parsing, as `cells` would give it; else None."""
        if is_gap(value):
            return np.nan
        if not isinstance(value, int | float) or abs(value) > sys.float_info.max:
            return None
        return np.nan if value in self.codes else value

    def features(self, cells: Vector) -> Features:
        gap = np.isnan(cells)
        value = bounded(self.link.to_latent(np.where(gap, self.fill, cells)))
        return np.column_stack([value, gap]) if self.gaps else value[:, None]

    def values(self, cells: Vector) -> pd.Series:
        return pd.Series(cells)

    def show(self, cell: float) -> str:
        return f"{cell:.{6 if abs(self.high) < 1e4 * (self.high - self.low) else 12}g}"

    def describe(self) -> str:
        return f"{self.show(self.low)} to {self.show(self.high)}"


@dataclass(frozen=True, eq=False)
class ConstantColumn(NumberColumn):
    """A column that never varied. No row shows its effect, so all values get the same feature."""

    def features(self, cells: Vector) -> Features:
        return super().features(np.where(np.isnan(cells), np.nan, self.low))


@dataclass(frozen=True, eq=False)
class ExposureColumn(NumberColumn):
    """The column to which the expected target is proportional. Its feature is always 0."""

    kind = "exposure"

    @classmethod
    def learn_exposure(cls, name: str, column: pd.Series) -> "ExposureColumn":
        cells = exposure_cells(column)
        plain = cls(**vars(NumberColumn.learn(name, cells, warp=False)))
        return replace(plain, link=Link(unit=float(cells.mean())))

    @property
    def roles(self) -> list[str]:
        return ["exposure"]

    def cells(self, column: pd.Series) -> Vector:
        return exposure_cells(column)

    def plain_cell(self, value: object) -> float | None:
        cell = super().plain_cell(value)
        return cell if cell is not None and cell >= 0 else None

    def features(self, cells: Vector) -> Features:
        return np.zeros((len(cells), 1))


@dataclass(frozen=True, eq=False)
class DateColumn(NumberColumn):
    """Dates, as seconds since 1970 and as the phase in each cycle that the rows span twice.

    With years of daily rows, a day's `places` in the calendar are levels too, and `counts` has the
    rows at each. Phases follow the local clock: `utc_offsets[i]` is how far that is ahead of UTC up
    to the time `clock_changes[i]`.
    """

    zone: str | None = None
    cycles: tuple[float, ...] = ()
    counts: tuple[Vector, ...] = ()
    clock_changes: Vector = field(default_factory=lambda: np.zeros(0))
    utc_offsets: Vector = field(default_factory=lambda: np.zeros(1))
    kind = "date"

    @classmethod
    def learn_dates(cls, name: str, column: pd.Series, calendar: bool) -> "DateColumn":
        cells, zone = date_cells(column, None), zone_name(pd.DatetimeIndex(column))
        plain = cls(**vars(NumberColumn.learn(name, cells, warp=False)))
        gaps = np.diff(np.unique(cells[~np.isnan(cells)]))
        step = np.median(gaps) if len(gaps) else 0
        cycles = tuple(c for c in _CYCLES if 2 * step < c <= (plain.high - plain.low) / 2)
        dates = replace(plain, zone=zone, cycles=cycles)
        if zone and cycles:
            changes, offsets = _local_clock(zone)
            dates = replace(dates, clock_changes=changes, utc_offsets=offsets)
        if not calendar or _CYCLES[-1] not in cycles or step > DAY:
            return dates
        places = dates.places(cells[~np.isnan(cells)]).T
        return replace(dates, counts=tuple(np.bincount(own, minlength=_PLACES) for own in places))

    @property
    def roles(self) -> list[str]:
        cycles = [f"cycle {i}" for i in range(len(self.cycles)) for _ in "xy"]
        return super().roles + cycles + ["code"] * len(self.counts)

    def cells(self, column: pd.Series) -> Vector:
        return date_cells(column, self.zone, wall_clock=self.zone is None)

    def plain_cell(self, value: object) -> float | None:
        if is_gap(value):
            return np.nan
        if isinstance(value, str) and _ISO.fullmatch(value):
            with suppress(ValueError):
                value = datetime.fromisoformat(value)
        if not isinstance(value, datetime) or (value.tzinfo is None) != (self.zone is None):
            return None
        return (value if self.zone else value.replace(tzinfo=UTC)).timestamp()

    def features(self, cells: Vector) -> Features:
        local = cells + lookup(self.utc_offsets, np.searchsorted(self.clock_changes, cells))
        phases = [2 * np.pi * local / cycle for cycle in self.cycles]
        waves = [np.nan_to_num(wave(phase)) for phase in phases for wave in (np.cos, np.sin)]
        places = self.places(np.nan_to_num(cells, nan=self.low)).T if self.counts else ()
        return np.column_stack([super().features(cells), *waves, *places])

    @replaceable
    def places(self, cells: Vector) -> Int[np.ndarray, "rows 3"]:
        """Three codes for each day, in the ways that holidays are fixed: by its date (4 July), and
        by its weekday's turn in the month from the start (first Monday) and from the end."""
        local = self.values(cells).dt.tz_localize(None).to_numpy() if self.zone else None
        days = (np.floor(cells / DAY) if local is None else local).astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        day, left = (days - months).astype(int), (months + 1 - days).astype(int) - 1
        # 1970 began on a Thursday.
        weekday = (days.astype(int) + 3) % 7
        within = day, 7 * (day // 7) + weekday, 7 * (left // 7) + weekday
        return np.column_stack(within) + _PLACES // 12 * (months.astype(int) % 12)[:, None]

    def values(self, cells: Vector) -> pd.Series:
        times = pd.to_datetime(pd.Series(np.round(cells * 1e6)), unit="us", utc=True)
        return times.dt.tz_convert(self.zone)

    def show(self, cell: float) -> str:
        return f"{self.values(np.array([cell]))[0]:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def _local_clock(zone: str) -> tuple[Vector, Vector]:
    """The last second before each change of the clocks, and the offsets from UTC around those."""
    times = pd.date_range(*_CLOCK_YEARS, freq="30min", unit="s")
    offsets = times.tz_localize("UTC").tz_convert(zone).tz_localize(None).asi8 - times.asi8
    firsts = 1 + np.flatnonzero(np.diff(offsets))
    return times.asi8[firsts] - 1.0, offsets[np.r_[0, firsts]].astype(float)


def bounded(values: Vector) -> Vector:
    """Clip features far beyond any kernel's reach, so that their squares stay finite."""
    return np.minimum(np.maximum(values, -1e9), 1e9)


def is_gap(value: object) -> bool:
    return value is None or value is pd.NaT or (isinstance(value, float) and math.isnan(value))


def number_cells(column: pd.Series) -> Vector:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "Mc":
        raise InputError(f"Column {column.name!r} must hold real numbers, not {column.dtype}.")
    cells = column.to_numpy(float, na_value=np.nan)
    if np.isinf(cells).any():
        row = column.index[np.isinf(cells).argmax()]
        raise InputError(
            f"Column {column.name!r} has an infinite value in row {row}. Correct it, or leave "
            "the cell empty."
        )
    return cells


def exposure_cells(column: pd.Series) -> Vector:
    if column.dtype.kind not in "iufm" and column.notna().any():
        raise InputError(f"The exposure {column.name!r} must hold numbers.")
    cells = number_cells(column)
    refuse(~(cells >= 0), column, "An exposure is a number of at least 0")
    return cells


def date_cells(column: pd.Series, zone: str | None, wall_clock: bool = False) -> Vector:
    """Seconds since 1970. Times without a zone are taken to be in `zone`."""
    if column.isna().all():
        return np.full(len(column), np.nan)
    if column.dtype.kind != "M":
        raise InputError(f"Column {column.name!r} held dates at the fit, but is {column.dtype}.")
    if zone and column.dt.tz is None:
        summer = np.ones(len(column), bool)
        column = column.dt.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
    if column.dt.tz is not None:
        column = column.dt.tz_localize(None) if wall_clock else column.dt.tz_convert(None)
    since = column.to_numpy("datetime64[us]") - np.datetime64(0, "us")
    return since / np.timedelta64(1, "s")
