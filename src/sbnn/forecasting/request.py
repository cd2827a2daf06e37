"""Checking what a forecaster is given: the history, later rows and the seasons."""

from collections.abc import Sequence
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.errors import InputError, check_count, listed, warn
from sbnn.forecasting import checks, cleaning
from sbnn.forecasting.calendars import DAY, calendar_of
from sbnn.forecasting.censoring import imputed
from sbnn.forecasting.history import History, some_of
from sbnn.forecasting.reading import read_history, read_later, table_of
from sbnn.forecasting.structure import Season, Seasons
from sbnn.kernels.base import Length, magnitude
from sbnn.parsing.frames import refuse, warn_of_dropped
from sbnn.settings import bounds_of

_CHOICES = {"repeats": (None, "sum", "mean"), "calendar": ("shared", "own")}
Names = str | Sequence[str] | None
Periods = Length | Sequence[Length] | None


def names_of(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else [] if given is None else list(map(str, given))


def given_rows(data: Any, settings: dict[str, Any]) -> History:
    """Read and check the table, keeping blank targets. `settings` are a `Forecaster`'s."""
    (low, high), fill = bounds_of(settings["target_range"]), settings["fill"]
    if fill is not None and not (
        isinstance(fill, Real) and low <= float(fill) <= high and np.isfinite(float(fill))
    ):
        raise InputError(f"fill must be a number within target_range, not {fill!r}.")
    if settings["holidays"] is not None:
        calendar_of(settings["holidays"])
    for name, allowed in _CHOICES.items():
        if settings[name] not in allowed:
            raise InputError(f"{name} is one of {listed(allowed)}, not {settings[name]!r}.")
    table, roles = table_of(data, settings["time"]), (settings["time"], settings["target"])
    by, inputs = names_of(settings["by"]), names_of(settings["inputs"])
    history, rows = read_history(table, *roles, by, inputs, (low, high))
    columns, given = history.columns, ~np.isnan(history.y)
    if settings["holidays"] and not isinstance(history.times, pd.DatetimeIndex):
        raise InputError(f"Holidays need dates, and column {columns.time!r} has none.")

    unused = table.drop(columns=[columns.time, columns.target, *columns.by, *columns.inputs])
    valued = history if given.all() else history.take(given)
    if settings["repeats"] is None:
        checks.refuse_mixed_series(valued, unused.iloc[rows[given]])
    checks.refuse_other_steps(valued, fill is not None)
    if len(unused.columns):
        read = "the time, the target, by and inputs"
        warn(f"A forecast reads only {read}. Unused columns: {listed(unused.columns)}.")
    if fill is None and settings["repeats"] is None:
        cleaning.refuse_order_lines(valued)
    if fill is None:
        checks.warn_of_absent_steps(valued)
    return history.take(np.isin(history.owners, history.owners[given]))


def updated(history: History, data: Any, settings: dict[str, Any]) -> History:
    """Merge new rows into the history. They replace old ones of the same series and time."""
    rows, new = read_later(history, data, valued=True)
    if not (given := ~np.isnan(rows.y)).any():
        raise InputError(f"There are no rows with a value for {history.columns.target!r}.")
    low, high = bounds_of(settings["target_range"])
    values = pd.Series(rows.y, name=history.columns.target)
    refuse((rows.y < low) | (rows.y > high), values, "A target lies within target_range")
    if len(history) + len(new) > limits.SERIES:
        raise InputError(f"That makes too many series; the limit is {limits.SERIES:,}.")
    warn_of_dropped(int(np.sum(~given)), repr(history.columns.target))
    keys = history.keys + new
    if settings["fill"] is None and settings["repeats"] is None:
        cleaning.refuse_order_lines(rows.take(given).as_history(history.columns, keys)[0])
    old, later = (pd.MultiIndex.from_arrays([own.owners, own.times]) for own in (history, rows))
    # A blank changes no known value.
    kept = history.observations.take(~old.isin(later[given]))
    merged = kept.then(rows.take(given | ~later.isin(old))).as_history(history.columns, keys)[0]
    merged = merged.take(np.isin(merged.owners, merged.owners[~np.isnan(merged.y)]))
    checks.refuse_another_axis(history, merged)
    checks.refuse_other_steps(merged.take(~np.isnan(merged.y)), settings["fill"] is not None)
    if added := [merged.name(at) for at in range(len(history), len(merged))]:
        warn(f"These are new, and are forecast from now on: {some_of(added)}.")
    return merged


def cleaned(given: History, settings: dict[str, Any]) -> History:
    """Clean the rows, so that each has a known value. An update cleans all `given` rows anew."""
    repeats, fill = settings["repeats"], settings["fill"]
    history = cleaning.without_codes(given)
    adds_up = repeats == "sum" or (repeats is None and fill is not None)
    history = cleaning.summed(history) if adds_up else cleaning.without_copies(history)
    # Corrections are sought after summing, since a negative order line is a return.
    if settings["target_range"] is None:
        history = cleaning.without_corrections(history)
    if fill is not None:
        # A blank stays unknown, but its step has a row and is not filled.
        history = checks.filled(history, float(fill))
    known = ~np.isnan(history.y)
    return imputed(
        history if known.all() else history.take(known), bounds_of(settings["target_range"])
    )


def checked_horizon(horizon: int, most: int = limits.HORIZON) -> int:
    if check_count("horizon", horizon) > most:
        raise InputError(f"The horizon is {horizon:,} steps; the limit is {most:,}.")
    return int(horizon)


def seasons_of(period: Any, history: History) -> Seasons:
    timeline, dated, seasons = history.timeline, isinstance(history.times, pd.DatetimeIndex), []
    # A plain number is in steps if the times are dates, and otherwise in the column's own units.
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
