"""What a forecaster is asked for, checked: the history, the seasons and the steps ahead."""

from collections.abc import Sequence
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.errors import InputError, check_count, listed, warn
from sbnn.forecasting import checks
from sbnn.forecasting.calendars import DAY, calendar_of
from sbnn.forecasting.history import History, Series
from sbnn.forecasting.reading import read_history, table_of, with_inputs
from sbnn.forecasting.structure import Season, Seasons
from sbnn.kernels.base import Length, magnitude
from sbnn.settings import bounds_of

Names = str | Sequence[str] | None
Periods = Length | Sequence[Length] | None


def _names_of(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else [] if given is None else list(map(str, given))


def history_of(data: Any, settings: dict[str, Any]) -> History:
    """`settings` are a `Forecaster`'s."""
    (low, high), fill = bounds_of(settings["target_range"]), settings["fill"]
    if fill is not None and not (
        isinstance(fill, Real) and low <= float(fill) <= high and np.isfinite(float(fill))
    ):
        raise InputError(f"fill must be a number within target_range, not {fill!r}.")
    if settings["holidays"] is not None:
        calendar_of(settings["holidays"])
    table, roles = table_of(data, settings["time"]), (settings["time"], settings["target"])
    by, inputs = _names_of(settings["by"]), _names_of(settings["inputs"])
    history, rows = read_history(table, *roles, by, inputs, (low, high))
    columns, given = history.columns, ~np.isnan(history.y)
    if settings["holidays"] and not isinstance(history.times, pd.DatetimeIndex):
        raise InputError(f"Holidays need dates, and column {columns.time!r} has none.")

    unused = table.drop(columns=[columns.time, columns.target, *columns.by, *columns.inputs])
    valued = history if given.all() else history.take(given)
    checks.refuse_mixed_series(valued, unused.iloc[rows[given]])
    checks.refuse_other_steps(valued, fill is not None)
    if len(unused.columns):
        read = "the time, the target, by and inputs"
        warn(f"A forecast reads only {read}. Unused columns: {listed(unused.columns)}.")
    if fill is None:
        checks.warn_of_absent_steps(valued)
        return valued
    # A blank stays unknown, but its step has a row and is not filled.
    history = checks.filled(
        history.take(np.isin(history.owners, history.owners[given])), float(fill)
    )
    return history.take(~np.isnan(history.y))


def checked_horizon(horizon: int) -> int:
    if check_count("horizon", horizon) > limits.HORIZON:
        raise InputError(f"The horizon is {horizon:,} steps; the limit is {limits.HORIZON:,}.")
    return int(horizon)


def steps_ahead(history: History, horizon: int, future: Any) -> list[Series]:
    if (rows := len(history) * checked_horizon(horizon)) > limits.FORECAST_ROWS:
        raise InputError(f"That is {rows:,} rows ahead; the limit is {limits.FORECAST_ROWS:,}.")
    coming, lasts = {}, history.times[history.starts[1:] - 1]
    for last in lasts.unique():
        times = history.timeline.after(last, horizon)
        coming[last] = Series(times, history.places(times), np.zeros(0), np.zeros((horizon, 0)))
    return with_inputs(history, [coming[last] for last in lasts], future)


def seasons_of(period: Any, history: History) -> Seasons:
    timeline, dated, seasons = history.timeline, isinstance(history.times, pd.DatetimeIndex), []
    # A plain number counts steps of dates, and otherwise the column's own units.
    step = 1.0 if dated else timeline.size
    step = timeline.size / (365.25 * DAY) if history.columns.code.kind == "decimal" else step
    for each in period if isinstance(period, list | tuple) else [] if period is None else [period]:
        duration = isinstance(each, timedelta | np.timedelta64)
        if not (dated if duration else isinstance(each, int | float | np.number)):
            raise InputError(f"A period is a number, or for dates a duration, not {each!r}.")
        steps = magnitude(each) / (timeline.size if duration else step)
        if not 2 <= steps < np.inf:
            least = f"at least 2 steps of {timeline.step}"
            raise InputError(f"A period must span {least}, not {each!r}.")
        name = next((n for n, own in timeline.cycles.items() if abs(steps / own - 1) < 1e-3), "")
        seasons.append(Season(timeline.cycles.get(name, steps), name))
    return tuple(seasons)
