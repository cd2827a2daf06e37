"""What is learned of one column: how its cells become numbers, and those become features."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from re import fullmatch

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn import limits
from sbnn.errors import InputError
from sbnn.predictive import Link
from sbnn.shapes import Features, Vector
from sbnn.tables.frames import refuse

UNSEEN = -1.0
TYPICAL_VALUES = 8
DAY = 86400.0
_CYCLES = (DAY, 7 * DAY, 365.25 * DAY)
_TRUTHS = {"true": ("1", "yes", "y", "t"), "false": ("0", "no", "n", "f")}
_QUANTILES = (np.arange(TYPICAL_VALUES) + 0.5) / TYPICAL_VALUES


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """`typical` values stand in for a gap. `link` standardises, and may tame a long tail."""

    name: str
    gaps: int
    typical: Float[np.ndarray, " typical"]
    low: float
    high: float
    link: Link
    kind = "number"

    @classmethod
    def learn(cls, name: str, cells: Vector, warp: bool) -> "NumberColumn":
        seen = cells[~np.isnan(cells)]
        typical = np.quantile(seen, _QUANTILES, method="nearest")
        low, high = float(seen.min()), float(seen.max())
        return cls(name, len(cells) - len(seen), typical, low, high, _scaling(seen, warp))

    @property
    def roles(self) -> list[str]:
        return ["value"] + ["gap"] * (self.gaps > 0)

    def cells(self, column: pd.Series) -> Vector:
        return number_cells(column)

    def features(self, cells: Vector) -> Features:
        gap = np.isnan(cells)
        value = self.link.to_latent(np.where(gap, self.typical[TYPICAL_VALUES // 2], cells))
        # Far enough for any kernel to have died out, near enough that squares stay finite.
        return np.column_stack([np.clip(value, -1e9, 1e9), *[gap] * (self.gaps > 0)])

    def values(self, cells: Vector) -> pd.Series:
        return pd.Series(cells)

    def show(self, cell: float) -> str:
        return f"{cell:.{6 if abs(self.high) < 1e4 * (self.high - self.low) else 12}g}"

    def describe(self) -> str:
        return f"{self.show(self.low)} to {self.show(self.high)}"


@dataclass(frozen=True, eq=False)
class ExposureColumn(NumberColumn):
    """The expected target is proportional to it, so the functions see only a constant."""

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

    def features(self, cells: Vector) -> Features:
        return np.zeros((len(cells), 1))


@dataclass(frozen=True, eq=False)
class DateColumn(NumberColumn):
    """Seconds since 1970, and the phase in each calendar cycle that the rows span twice."""

    zone: str | None = None
    cycles: tuple[float, ...] = ()
    kind = "date"

    @classmethod
    def learn_dates(cls, name: str, column: pd.Series) -> "DateColumn":
        cells, zone = date_cells(column, None), column.dt.tz
        plain = cls(**vars(NumberColumn.learn(name, cells, warp=False)))
        gaps = np.diff(np.unique(cells[~np.isnan(cells)]))
        step = np.median(gaps) if len(gaps) else 0
        cycles = tuple(c for c in _CYCLES if 2 * step < c <= (plain.high - plain.low) / 2)
        named = zone and (getattr(zone, "key", None) or getattr(zone, "zone", None))
        offset = zone and column.max().strftime("%z")
        zone = named or (offset and f"{offset[:3]}:{offset[3:5]}")
        return replace(plain, zone=zone, cycles=cycles)

    @property
    def roles(self) -> list[str]:
        return super().roles + [f"cycle {i}" for i in range(len(self.cycles)) for _ in "xy"]

    def cells(self, column: pd.Series) -> Vector:
        return date_cells(column, self.zone, wall_clock=self.zone is None)

    def features(self, cells: Vector) -> Features:
        phases = [2 * np.pi * cells / cycle for cycle in self.cycles]
        waves = [np.nan_to_num(wave(phase)) for phase in phases for wave in (np.cos, np.sin)]
        return np.column_stack([super().features(cells), *waves])

    def values(self, cells: Vector) -> pd.Series:
        times = pd.to_datetime(pd.Series(np.round(cells * 1e6)), unit="us", utc=True)
        return times.dt.tz_convert(self.zone)

    def show(self, cell: float) -> str:
        return f"{self.values(np.array([cell]))[0]:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """A cell is its level's position, or `UNSEEN`."""

    name: str
    gaps: int
    typical: Float[np.ndarray, " typical"]
    levels: tuple[str, ...]
    kind = "category"

    @classmethod
    def learn(cls, name: str, column: pd.Series) -> "CategoryColumn":
        keep_case = isinstance(column.dtype, pd.CategoricalDtype)
        spellings: dict[str, str] = {}
        for text in column.dropna().astype(str).value_counts().index:
            spellings.setdefault(_key(text) if keep_case else _key(text).casefold(), text)
        if len(spellings) > limits.LEVELS:
            raise InputError(
                f"Column {name!r} has over {limits.LEVELS:,} levels, the limit. Leave it out "
                "(--ignore), or group its rare levels."
            )
        levels = tuple(sorted(spellings.values(), key=lambda text: (_key(text).casefold(), text)))
        draft = cls(name, int(column.isna().sum()), np.zeros(0), levels)
        typical = np.nanquantile(draft.cells(column), _QUANTILES, method="nearest")
        return replace(draft, typical=typical)

    @property
    def roles(self) -> list[str]:
        return ["level"] * (len(self.levels) + (self.gaps > 0))

    def cells(self, column: pd.Series) -> Vector:
        positions, distinct = pd.factorize(column)
        keys = [_key(str(cell)) for cell in distinct]
        codes = [self._codes.get(key, self._codes.get(key.casefold(), UNSEEN)) for key in keys]
        return np.array([*codes, np.nan], float)[positions]

    def features(self, cells: Vector) -> Features:
        return np.nan_to_num(cells, nan=len(self.levels))[:, None] == np.arange(len(self.roles))

    def values(self, cells: Vector) -> pd.Series:
        codes = np.nan_to_num(cells, nan=UNSEEN).astype(int)
        return pd.Series(np.array([*self.levels, None], object)[codes], dtype=object)

    def show(self, cell: float) -> str:
        return repr(self.levels[int(cell)])

    def describe(self) -> str:
        more = ", ..." if len(self.levels) > 4 else ""
        first = ", ".join(text[:20] for text in self.levels[:4])
        return f"{len(self.levels)} levels: {first}{more}"

    @cached_property
    def _codes(self) -> dict[str, int]:
        exact = {_key(level): code for code, level in enumerate(self.levels)}
        folded = {key.casefold(): code for key, code in exact.items()}
        for truth, others in _TRUTHS.items():
            words = (truth, *others)
            if len(folded) <= 2 and (word := next((w for w in words if w in folded), None)):
                exact = dict.fromkeys(words, folded[word]) | exact
        return folded | exact


Column = NumberColumn | CategoryColumn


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


def _key(text: str) -> str:
    """One spelling for `1`, `1.0` and `01`."""
    text = " ".join(text.split())
    return f"{Decimal(text).normalize():f}" if fullmatch(r"-?\d{1,24}(\.0*)?", text) else text


def _scaling(values: Vector, warp: bool) -> Link:
    """Standardise, with the outermost 1% pulled in so that one wild cell does not set the scale."""
    inner = np.clip(values, *np.quantile(values, [0.01, 0.99], method="nearest"))
    inner = inner if np.ptp(inner) else values
    low, span = float(inner.min()), float(np.ptp(inner))
    if not span:
        return Link(low, abs(low) or 1.0)
    links = [Link(low, span)]
    if warp and len(np.unique(values)) > 5:
        links += [Link.logarithmic(low, share * span, low + span) for share in (0.1, 0.03, 0.01)]
    links = [link.standardising(inner) for link in links]
    skews = [abs(np.mean(link.to_latent(inner) ** 3)) for link in links]
    return links[0 if skews[0] < 1.5 else int(np.argmin(skews))]
