"""The time and target columns of a table, as a series in order."""

from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from sbnn.errors import InputError
from sbnn.tables.columns import number_cells
from sbnn.tables.frames import as_frame, find_columns, read_texts, warn_of_dropped
from sbnn.tables.spelling import Conventions, Spelling, infer_spellings

_FEWEST_TIMES = 3


def read_history(data: Any, time: str, target: str) -> tuple[pd.Series, list[str]]:
    """The target by time, oldest first, and the names of the other columns."""
    if isinstance(data, pd.DataFrame) and time == data.index.name and time not in data:
        data = data.reset_index()
    frame = as_frame(data)
    time, target = find_columns([time, target], frame.columns)
    if time == target:
        raise InputError("The time and the target must be different columns.")
    pair = frame[[time, target]]
    spellings = infer_spellings(pair, Conventions(strict=True), {target: Spelling("number")})
    pair = read_texts(pair, spellings)
    complete = pair.dropna()
    warn_of_dropped(len(pair) - len(complete), f"{time!r} or {target!r}")
    if (times := complete[time].nunique()) < _FEWEST_TIMES:
        raise InputError(f"A forecast needs values at {_FEWEST_TIMES} times or more, not {times}.")
    index = _times(complete[time]).rename(time)
    history = pd.Series(number_cells(complete[target]), index, name=target)
    # By value too, so that rows on one date give the same fit in any order.
    ordered = history.sort_values().sort_index(kind="stable")
    return ordered, [name for name in frame.columns if name not in (time, target)]


def in_zone(times: pd.Series, zone: str) -> pd.Series:
    """Times with offsets are converted. Others are taken as that zone's clock showed them."""
    if times.dtype.kind != "M":
        raise InputError(f"A time zone needs dates, and column {times.name!r} has none.")
    try:
        local = ZoneInfo(zone)
    except (KeyError, ValueError, OSError) as error:
        raise InputError(f"Unknown time zone {zone!r}. Name one such as Europe/Paris.") from error
    if times.dt.tz:
        return times.dt.tz_convert(local)
    # Of an hour that the clock shows twice, the one that came first is summer time.
    newest_first = times.dropna().is_monotonic_decreasing
    summer = ~times.duplicated(keep="last" if newest_first else "first").to_numpy()
    return times.dt.tz_localize(local, ambiguous=summer, nonexistent="shift_forward")


def _times(column: pd.Series) -> pd.Index:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column).as_unit("us")
    if column.dtype.kind not in "iuf":
        wanted = f"must hold dates or numbers, not {column.iloc[0]!r}"
        raise InputError(f"The time column {column.name!r} {wanted}.")
    values = number_cells(column)
    # Counting on from 20240131 in ones would give dates that do not exist.
    if np.all((values >= 19000101) & (values <= 21001231) & (values == np.rint(values))):
        dates = pd.to_datetime(values.astype(int).astype(str), format="%Y%m%d", errors="coerce")
        if dates.notna().all():
            return dates.as_unit("us")
    return pd.Index(values)
