"""Regression columns for public holidays, the days around them, and the day of the month."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import lru_cache

import holidays as library
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from sbnn.errors import InputError
from sbnn.shapes import Mask, Vector

DAY = 86400.0
# This many days on each side of a holiday get their own effects. With four, the error on a city's
# rail ridership over Christmas was 4% higher.
_AROUND = 7
# A regional holiday counts for the whole country if this share of its regions keep it.
_OF_THE_REGIONS = 0.25
# The width of the Gaussian filter that smooths a holiday's daily pattern, as a share of a day.
_SMOOTHED = 1 / 12
ITSELF = "on the day itself"
# Indicator columns, keyed by group and name. The effects in a group share a prior variance.
Flags = dict[tuple[str, Hashable], Mask]


def calendar_of(place: str, years: range = range(0)) -> library.HolidayBase:
    """`place` is a country's code, perhaps followed by a region's, as in "US-IL"."""
    country, _, region = str(place).strip().upper().partition("-")
    regions = library.list_supported_countries().get(country)
    if regions is None:
        raise InputError(
            f"Unknown country {place!r} for holidays. Give a code, such as US or DE-BY."
        )
    known = {region.upper(): region for region in regions}
    if region and region not in known:
        raise InputError(
            f"Unknown region in {place!r}. {country} has: {', '.join(regions) or 'none'}."
        )
    return library.country_holidays(country, known.get(region), years, language="en_US")


def month_days(times: pd.DatetimeIndex) -> Flags:
    flags: Flags = {("day of the month", day): times.day == day for day in range(1, 32)}
    return flags | {("month end", 0): times.is_month_end, ("month end", 1): times.day == 1}


def holiday_flags(times: pd.DatetimeIndex, step: float, place: str) -> Flags:
    """The indicator columns for the holidays of `place`. `step` is in seconds."""
    local = times.tz_localize(None)
    weekend, dates = _holidays(place, local.min().year - 1, local.max().year + 1)
    days = local.to_numpy().astype("datetime64[D]")
    if step > 27 * DAY:
        return _of_months(days, round(step / (30.4 * DAY)), local.day.min() > 20, dates)
    if step > 1.5 * DAY:
        return _of_spells(days, round(step / DAY), dates)
    flags: Flags = {}
    working = ~local.day_of_week.isin(weekend)
    for key, own in _special_days(place, local.min().year - 1, local.max().year + 1).items():
        flags[key] = np.isin(days, own)
    free = np.isin(days, np.concatenate([np.zeros(0, days.dtype), *dates.values()]))
    for name, own in dates.items():
        for offset in range(-_AROUND, _AROUND + 1):
            near = np.isin(days - offset, own) & (~free if offset else True)
            nearness = "near" if offset else "on"
            for kind, rows in (("weekday", near & working), ("weekend", near & ~working)):
                flags[f"{nearness} a holiday, {kind}", (name, offset)] = rows
                shared = f"{nearness} any holiday", (kind, offset)
                flags[shared] = flags.get(shared, False) | rows
    for hour in range(24 if step < DAY else 0):
        flags["hour of a holiday", hour] = free & working & (local.hour == hour)
    return flags


def holiday_rows(times: pd.DatetimeIndex, place: str) -> dict[str, Mask]:
    days = times.tz_localize(None).to_numpy().astype("datetime64[D]")
    first, last = days[[0, -1]].astype("datetime64[Y]").astype(int) + 1970
    return {
        name: np.isin(days, own) for name, own in _holidays(place, first - 1, last + 1)[1].items()
    }


def time_of_day(times: pd.DatetimeIndex) -> Vector:
    """The share of the day that has passed, by the local clock."""
    local = times.tz_localize(None)
    return ((local - local.normalize()) / pd.Timedelta(days=1)).to_numpy()


def towards_sunday(past: pd.Series, times: pd.DatetimeIndex, place: str) -> Vector:
    """A column that is 0 except on holidays. There it is the `past` median of the weekend's last
    day minus that of the holiday's day of the week, at the same time of day."""
    weekend, _ = _holidays(place, past.index[0].year - 1, past.index[-1].year + 1)
    usual = past.groupby([past.index.day_of_week, time_of_day(past.index)]).median()
    usual = usual.unstack().reindex(range(7))
    moves = (usual.loc[max(weekend, default=6)] - usual).fillna(0)
    # Unsmoothed, the column would be fitted to the noise, and its effect would shrink to nothing.
    smooth = gaussian_filter1d(moves.to_numpy(), moves.shape[1] * _SMOOTHED, mode="wrap")
    at = moves.columns.get_indexer(time_of_day(times), "nearest")
    return smooth[times.day_of_week, at] * np.any([*holiday_rows(times, place).values()], axis=0)


def _of_spells(days: np.ndarray, length: int, dates: dict[str, np.ndarray]) -> Flags:
    """Flags for steps of several days. A date may be either end of its step, so the steps around a
    holiday get columns too."""
    return {
        ("on a holiday", (name, move)): np.any((days[:, None] - own) // length == move, axis=1)
        for name, own in dates.items()
        for move in (-2, -1, 0, 1)
    }


def _of_months(days: np.ndarray, count: int, at_end: bool, dates: dict[str, np.ndarray]) -> Flags:
    """Flags for steps of months. A holiday that never changes month is left to the season."""
    first = days.astype("datetime64[M]") - (count - 1) * at_end
    flags: Flags = {}
    for name, own in dates.items():
        months = own.astype("datetime64[M]")
        if np.ptp(months.astype(int) % 12):
            flags["on a holiday", name] = np.any(
                (months - first[:, None]).astype(int) // count == 0, axis=1
            )
    return flags


@lru_cache(64)
def _holidays(place: str, first: int, last: int) -> tuple[list[int], dict[str, np.ndarray]]:
    """The days of the weekend, and each holiday's dates, including those observed in its place."""
    dates: dict[str, list[object]] = {}
    for date in (calendar := calendar_of(place, range(first, last + 1))):
        for name in calendar.get_list(date):
            dates.setdefault(name.partition(" (")[0], []).append(date)
    return sorted(calendar.weekend), {n: np.array(own, "datetime64[D]") for n, own in dates.items()}


@lru_cache(64)
def _special_days(place: str, first: int, last: int) -> dict[tuple[str, Hashable], np.ndarray]:
    """The dates of each holiday itself, when a shop may close though another day is observed; of
    regional holidays; and of days that are worked or free against the usual weekly pattern."""
    calendar, days = calendar_of(place, years := range(first, last + 1)), defaultdict(list)
    for date in calendar:
        for name in (name for name in calendar.get_list(date) if "observed" not in name):
            days[ITSELF, name.partition(" (")[0]].append(date)
    regions = () if calendar.subdiv else calendar.subdivisions
    kept = Counter(
        (date, name.partition(" (")[0])
        for region in regions
        for date, name in calendar_of(f"{calendar.country}-{region}", years).items()
        if date not in calendar
    )
    for (date, name), count in kept.items():
        if count >= _OF_THE_REGIONS * len(regions):
            days["on a regional holiday", name].append(date)
    for date in pd.date_range(f"{first}-01-01", f"{last}-12-31").date:
        usually_free = date.weekday() in calendar.weekend
        if date not in calendar and calendar.is_working_day(date) == usually_free:
            days["moved working day", date.weekday()].append(date)
    return {key: np.array(own, "datetime64[D]") for key, own in days.items()}
