"""The design matrix of the regression on what is known ahead: the inputs and the calendar."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sbnn.forecasting.calendars import (
    DAY,
    ITSELF,
    Flags,
    holiday_flags,
    holiday_rows,
    month_days,
    time_of_day,
    towards_sunday,
)
from sbnn.forecasting.history import History, Series
from sbnn.forecasting.scales import Scale
from sbnn.numerics.hats import Hats
from sbnn.shapes import Cells, Features, Mask, Positions, Vector

# An input's effect is a straight line plus a piecewise linear curve with this many knots.
_KNOTS = 6
# With steps under a day, inputs also enter as moving averages: they may act late, as heat does.
_HALF_LIVES = "3h", "24h"
_MONTHS_TO_SHOW_A_DAY = 4


@dataclass(frozen=True, eq=False)
class Design:
    """Inputs are centred on their mean in the series, and divided by `units`. A `relative` one,
    such as a price, is also divided by that mean. `flags` name the calendar's columns. With
    `sundays`, the last column is the difference between a usual Sunday and a holiday's weekday."""

    relative: Mask
    units: Vector
    hats: Hats
    holidays: str | None
    step: float
    month_days: bool
    flags: tuple[tuple[str, str], ...] = ()
    by_hour: bool = False
    sundays: bool = False

    @classmethod
    def learn(cls, history: History, some: list[Series], holidays: str | None) -> "Design":
        positive = np.all(np.nan_to_num(history.inputs, nan=1) > 0, axis=0)
        departures = np.concatenate([_departures(own, positive, own) for own in some])
        units = np.where(departures.any(axis=0), departures.std(axis=0), 1)
        hats = Hats.at_quantiles(departures / units, _KNOTS)
        curved = [len(np.unique(own[~np.isnan(own)])) > 2 for own in history.inputs.T]
        hats = hats._replace(height=hats.height * np.reshape(curved, (-1, 1)))
        step, dated = history.timeline.size, isinstance(history.times, pd.DatetimeIndex)
        days = max(own.span for own in some) * step / DAY
        by_day = dated and DAY <= step < 2 * DAY and days > 30 * _MONTHS_TO_SHOW_A_DAY
        design = cls(
            positive, units, hats, holidays, step, by_day, by_hour=dated and bool(step < DAY)
        )
        found = design._flags(history.times.unique())
        # A holiday that the history lacks keeps a column, to widen its forecast and for updates.
        flags = (key for key, rows in found.items() if rows.any() or key[0] == ITSELF)
        return replace(design, flags=tuple(flags), sundays=bool(holidays and step <= DAY))

    @property
    def groups(self) -> Positions:
        """For each column, the group whose effects share a prior variance."""
        curves = [f"curve {at}" for at in np.nonzero(self.hats.height)[0]]
        lines = [f"line {at}" for at in range(len(self.units))]
        shapes = [f"{form} {own}" for form in self._forms for own in (*lines, *curves)]
        calendar = [own for own, _ in self.flags] + ["as a Sunday"] * self.sundays
        return pd.factorize(np.array([*shapes, *calendar], str))[0]

    def sources(self, cells: list[str]) -> list[str]:
        """For each column, the input or the part of the calendar that it comes from."""
        curves = [cells[at] for at in np.nonzero(self.hats.height)[0]]
        flags = ["day of the month" if "month" in group else "holidays" for group, _ in self.flags]
        return [*cells, *curves] * len(self._forms) + flags + ["holidays"] * self.sundays

    def unseen_holidays(self, series: Series, cut: int) -> dict[str, Mask]:
        """The rows of each holiday that comes only after the `cut`."""
        if not self.holidays or self.step > 1.5 * DAY:
            return {}
        days = holiday_rows(series.times, self.holidays)
        return {name: rows for name, rows in days.items() if rows.any() and not rows[:cut].any()}

    def inputs(self, series: Series) -> Cells:
        return _departures(series, self.relative, series) / self.units

    def calendar(self, times: pd.Index) -> Features:
        found, none = self._flags(times), np.zeros(len(times), bool)
        return np.reshape([found.get(key, none) for key in self.flags], (-1, len(times))).T

    def columns(self, series: Series, calendar: Features, rows: Series | None = None) -> Features:
        """The design matrix for the series' own rows, or for other `rows` of the same series."""
        rows = rows or series
        inputs = _departures(series, self.relative, rows) / self.units
        shapes = [now := self._bent(inputs)]
        if self.by_hour and inputs.size:
            phase = 2 * np.pi * time_of_day(rows.times)
            shapes += [now * wave(phase)[:, None] for wave in (np.cos, np.sin)]
            for life in _HALF_LIVES:
                lagged = pd.DataFrame(inputs).ewm(halflife=life, times=rows.times).mean()
                shapes.append(self._bent(lagged.to_numpy()))
        if self.sundays and self.holidays:
            past = pd.Series(Scale.PLAIN.of(series.y), series.times[: series.seen])
            calendar = np.c_[calendar, towards_sunday(past, rows.times, self.holidays)]
        return np.hstack([*shapes, calendar])

    @property
    def _forms(self) -> tuple[str, ...]:
        return ("now", *("by hour", "by hour", *_HALF_LIVES) * self.by_hour)

    def _bent(self, inputs: Cells) -> Features:
        return np.c_[inputs, self.hats(inputs)[:, self.hats.height.ravel() > 0]]

    def _flags(self, times: pd.Index) -> dict[tuple[str, str], Mask]:
        flags: Flags = month_days(times) if self.month_days else {}
        flags |= holiday_flags(times, self.step, self.holidays) if self.holidays else {}
        return {(group, str(name)): rows for (group, name), rows in flags.items()}


def _departures(series: Series, relative: Mask, rows: Series) -> Cells:
    """The inputs of `rows`, centred on the series' mean. A gap takes the series' median."""
    if not rows.inputs.size:
        return rows.inputs
    past = np.ma.masked_invalid(series.inputs[: series.seen])
    inputs = np.where(np.isnan(rows.inputs), np.ma.median(past, axis=0).filled(np.nan), rows.inputs)
    mean = past.mean(axis=0).filled(np.nan)
    return np.nan_to_num((inputs - mean) / np.where(relative, mean, 1))
