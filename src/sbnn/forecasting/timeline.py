"""The time axis of a series: its step, where each row lies on it, and the times to come."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sbnn.errors import InputError
from sbnn.shapes import Positions, Vector

_DAY = pd.Timedelta(days=1)
_YEAR_DAYS = 365.25
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class Timeline:
    """`place` counts steps from the first row, and `after(time, n)` gives the next `n` times.

    `size` is a step in seconds, or in the column's units. `cycles` has the calendar's periods in
    steps. `clock` is like `place` but by the local clock, which differs across daylight saving.
    """

    step: str
    size: float
    place: Callable[[pd.Index], Vector]
    after: Callable[[Any, int], pd.Index]
    cycles: dict[str, float] = field(default_factory=dict)
    clock: Callable[[pd.Index], Vector] | None = None


def common_timeline(times: pd.Index, starts: Positions) -> Timeline:
    """The timeline of series whose sorted times begin at `starts`. If they are out of phase, as
    weeks that end on different days are, the longest series decides it."""
    together = find_timeline(times.unique().sort_values())
    if len(starts) == 2:
        return together
    positions, distinct = pd.factorize(times)
    places = np.split(together.place(distinct)[positions], starts[1:-1])
    gaps = [np.diff(np.unique(own)) for own in places]
    longest = int(np.argmax(list(map(len, gaps))))
    if len(gaps[longest]) < 2 or np.median([gap.min() for gap in gaps if len(gap)]) < 1.5:
        return together
    return find_timeline(times[starts[longest] : starts[longest + 1]].unique())


def find_timeline(times: pd.Index) -> Timeline:
    """The `times` must be sorted and distinct."""
    if not isinstance(times, pd.DatetimeIndex):
        return _numbers(times)
    local = times.tz_localize(None)
    gap = _usual_gap(local.asi8) * pd.Timedelta(1, local.unit)
    if gap >= 27 * _DAY and (monthly := _months(times, local, gap)):
        return monthly
    if gap >= _DAY and gap % _DAY == pd.Timedelta(0):
        return _days(times, local, gap.days)
    return _durations(times, local, _usual_gap(times.asi8) * pd.Timedelta(1, times.unit))


def _usual_gap(values: np.ndarray) -> float:
    """The spacing of a grid that may have holes, or the median gap if the times are irregular."""
    gaps = np.diff(values).astype(float)
    least = np.quantile(gaps[gaps > 0], 0.1, method="lower")
    on_grid = np.mean(abs(gaps / least - np.rint(gaps / least)) < 1e-3) > 0.9
    return float(least if on_grid else np.quantile(gaps, 0.5, method="lower"))


def _numbers(times: pd.Index) -> Timeline:
    values = times.to_numpy(float)
    size = float(f"{_usual_gap(values):.9g}")
    whole = bool(np.all(values == np.rint(values)))

    def after(last: float, count: int) -> pd.Index:
        coming = last + size * np.arange(1, count + 1)
        return pd.Index(coming.astype(np.int64) if whole else [float(f"{v:.15g}") for v in coming])

    return Timeline(f"{size:.9g}", size, lambda t: (t.to_numpy(float) - values[0]) / size, after)


def _months(times: pd.DatetimeIndex, local: pd.DatetimeIndex, gap: pd.Timedelta) -> Timeline | None:
    count = round(gap / _DAY / (_YEAR_DAYS / 12))
    days = local.normalize()
    anchors = {
        "start": pd.offsets.MonthBegin,
        "end": pd.offsets.MonthEnd,
        "first weekday": pd.offsets.BMonthBegin,
        "last weekday": pd.offsets.BMonthEnd,
    }
    fitting = (name for name, kind in anchors.items() if all(map(kind().is_on_offset, days)))
    anchor = next(fitting, "")
    if not anchor and np.ptp(local.day) > 4:
        return None

    def after(last: pd.Timestamp, steps: int) -> pd.Index:
        last = last.tz_localize(None)
        day = {"day": int(local.day.max() if local.day.min() >= 28 else last.day)}
        move = anchors[anchor] if anchor else lambda months: pd.DateOffset(months=months, **day)
        coming = [last + move(count * k) for k in range(1, steps + 1)]
        return _in_zone(pd.DatetimeIndex(coming), times)

    def place(t: pd.Index) -> Vector:
        return np.asarray(12 * (t.year - local[0].year) + t.month - local[0].month, float) / count

    name = {1: "month", 3: "quarter", 12: "year"}.get(count, f"{count} months")
    size = count * _YEAR_DAYS / 12 * _DAY.total_seconds()
    return Timeline(f"{name} {anchor}".strip(), size, place, after, {"yearly": 12 / count})


def _days(times: pd.DatetimeIndex, local: pd.DatetimeIndex, count: int) -> Timeline:
    open_days = _open_days(local) if count == 1 else np.ones(7, bool)
    first = np.datetime64(local[0], "D")

    def place(t: pd.Index) -> Vector:
        days = t.tz_localize(None).to_numpy().astype("datetime64[D]")
        return np.busday_count(first, days, weekmask=open_days) / count

    def after(last: pd.Timestamp, steps: int) -> pd.Index:
        last, leads = last.tz_localize(None), count * np.arange(1, steps + 1)
        days = np.busday_offset(np.datetime64(last, "D"), leads, "backward", open_days)
        return _in_zone(pd.DatetimeIndex(days) + (last - last.normalize()), times)

    week = open_days.sum() / count
    name = {1: "day", 7: "week"}.get(count, f"{count} days")
    weekdays = open_days.tolist() == [True] * 5 + [False] * 2
    name = "weekday" if weekdays else name + _skipping(open_days)
    cycles = {"weekly": week, "yearly": week * _YEAR_DAYS / 7}
    return Timeline(name, 7 * _DAY.total_seconds() / week, place, after, cycles)


def _durations(times: pd.DatetimeIndex, local: pd.DatetimeIndex, gap: pd.Timedelta) -> Timeline:
    # The step is rounded, so that irregular or jittered times continue at round intervals.
    gap = gap.round("h" if gap > _DAY / 2 else "min") if gap > _DAY / 144 else gap
    open_days = _open_days(local) if gap < _DAY else np.ones(7, bool)

    def after(last: pd.Timestamp, steps: int) -> pd.Index:
        spare = 0 if open_days.all() else 7 * steps + int(min(7 * _DAY / gap, 1e6))
        step = pd.tseries.frequencies.to_offset(gap)
        coming = pd.date_range(last + gap, periods=steps + spare, freq=step)
        return coming[open_days[coming.day_of_week]][:steps]

    def clock(t: pd.Index) -> Vector:
        return np.asarray((t.tz_localize(None) - local[0]) / gap)

    seconds = gap.total_seconds()
    sizes = ("hour", 3600), ("minute", 60)
    unit, size = next(((u, s) for u, s in sizes if seconds % s == 0), ("second", 1))
    name = unit if seconds == size else f"{seconds / size:g} {unit}s"
    cycles = {"daily": _DAY / gap, "weekly": 7 * _DAY / gap, "yearly": _YEAR_DAYS * _DAY / gap}
    name += _skipping(open_days)
    return Timeline(name, seconds, lambda t: np.asarray((t - times[0]) / gap), after, cycles, clock)


def _open_days(local: pd.DatetimeIndex) -> np.ndarray:
    """Mark the open days of the week. One is closed if it never occurs and the others mostly do."""
    days = local.normalize().unique()
    seen = np.isin(np.arange(7), days.day_of_week)
    weeks = (days[-1] - days[0]).days / 7
    return seen if weeks >= 1.5 and len(days) >= 0.7 * weeks * seen.sum() else np.ones(7, bool)


def _skipping(open_days: np.ndarray) -> str:
    closed = [name for name, is_open in zip(_WEEKDAYS, open_days, strict=True) if not is_open]
    return f", skipping {' and '.join(closed)}" if closed else ""


def _in_zone(local: pd.DatetimeIndex, like: pd.DatetimeIndex) -> pd.DatetimeIndex:
    if local.year.max() > 9999:
        raise InputError("The horizon runs past the year 9999.")
    summer = np.ones(len(local), bool)
    return local.tz_localize(like.tz, ambiguous=summer, nonexistent="shift_forward")
