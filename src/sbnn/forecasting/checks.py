"""Checks for a table that is easy to misread: mixed series, mixed steps, or omitted zeros."""

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.errors import InputError, listed, warn
from sbnn.forecasting.codes import Code
from sbnn.forecasting.history import History, Observations
from sbnn.shapes import Positions

# A numeric column may name series if it explains this share of the variance among rows of one time.
_EXPLAINED = 0.5
# Columns tell series apart if at most this share of the repeated times is left within their groups.
_LEFT_OVER = 0.1
_FEWEST_GAPS = 3
# Positive amounts may be a list of sales that omits its zeros if this share of the steps has no
# row, and their coefficient of variation is above `_VARIED`.
_ABSENT, _VARIED = 0.1, 0.3


def refuse_mixed_series(history: History, unused: pd.DataFrame) -> None:
    """Refuse repeated times that are told apart by the table's `unused` columns."""
    moments = history.moments
    if not (repeats := len(moments) - moments.max() - 1):
        return
    scatter = history.y - pd.Series(history.y).groupby(moments).transform("mean").to_numpy()
    labels = {}
    for name, column in unused.items():
        codes = pd.factorize(column.astype(str) if column.dtype == object else column)[0]
        if 0 < codes.max() < len(codes) / _FEWEST_GAPS and column.dtype.kind != "M":
            means = pd.Series(scatter).groupby(codes).transform("mean").to_numpy()
            numbers = pd.to_numeric(column.dropna().iloc[:1000], errors="coerce").notna().all()
            if not numbers or means @ means > _EXPLAINED * (scatter @ scatter):
                labels[name] = codes

    def left(names: list[str]) -> int:
        return pd.MultiIndex.from_arrays([moments, *map(labels.get, names)]).duplicated().sum()

    parting = list(labels)
    if left(parting) > _LEFT_OVER * repeats:
        return
    # Drop needless columns, most labels first: a price may tell series apart, but not name them.
    for name in sorted(labels, key=lambda name: labels[name].max(), reverse=True):
        others = [other for other in parting if other != name]
        parting = others if left(others) <= _LEFT_OVER * repeats else parting
    by = [*history.columns.by, *parting]
    when = history.when(history.times[pd.Series(moments).duplicated().argmax()])
    raise InputError(
        f"The table seems to hold several series: {listed(parting)} tells apart its rows at "
        f"{when}. Forecast each with {' '.join(f'--by {name}' for name in by)} (in Python, "
        f"by={by}). If the rows add up, as sales do, give --repeats sum, and if they are "
        "repeated measurements of one thing, --repeats mean."
    )


def refuse_other_steps(history: History, filled: bool) -> None:
    for at, series in enumerate(history.series if len(history) > 1 else []):
        distinct = series.times.unique()
        gaps = np.diff(history.timeline.place(distinct))
        if len(gaps) < _FEWEST_GAPS:
            continue
        # Months differ in length by a tenth. With `fill`, even gaps under 28 steps may be chance.
        longer = 1.5 < gaps.min() > gaps.max() / 1.15 and not (filled and gaps.min() < 28)
        if longer or np.median(gaps) < 0.5:
            first, second = map(history.when, distinct[:2])
            raise InputError(
                f"The series have different steps. The table's is: {history.timeline.step}. But "
                f"{history.name(at)} goes from {first} to {second}. Forecast it separately."
            )


def refuse_another_axis(before: History, after: History) -> None:
    """An update may add a day of the week, but must keep the step and the way times are written."""
    old, new = (
        own.timeline.step.replace("weekday", "day").split(",")[0] for own in (before, after)
    )
    code, times = before.columns.code, after.times.unique().sort_values()
    recoded = (
        not isinstance(times, pd.DatetimeIndex) and Code.find(pd.Series(times)).kind != code.kind
    )
    on_grid = not np.any(before.places(before.times.unique()).real % 1)
    if (old != new and on_grid) or recoded:
        raise InputError(
            f"The new rows' {before.columns.time!r} does not go on in the history's steps of "
            f"{before.timeline.step}. Write it as before, or fit anew on the whole table."
        )


def warn_of_absent_steps(history: History) -> None:
    y, dated = history.y, isinstance(history.times, pd.DatetimeIndex)
    if y.min() <= 0 or not (np.all(y % 1 == 0) or (dated and y.std() > _VARIED * y.mean())):
        return
    offsets = np.concatenate([own.places.real - own.places[0].real for own in history.series])
    steps = sum(own.span for own in history.series)
    absent = 1 - len(pd.unique(history.owners + 1j * offsets)) / steps
    if absent > _ABSENT and np.mean(offsets % 1 == 0) > 0.9:
        warn(
            f"{absent:.0%} of the steps have no row, and are taken as unknown. If nothing happened "
            "then, as in a list of sales, say so with --fill 0 (in Python, fill=0)."
        )


def filled(history: History, value: float) -> History:
    """Add a row of `value` at each absent step, from a series' start to the table's last value."""
    end, grids, added = history.times[~np.isnan(history.y)].max(), {}, []
    last = history.places(pd.Index([end]))[0].real
    if (rows := sum(last - own.places[0].real for own in history.series)) > limits.FILLED_ROWS:
        limit = f"the limit is {limits.FILLED_ROWS:,}"
        raise InputError(
            f"Filling each step ({history.timeline.step}) gives {rows:,.0f} rows; {limit}."
        )
    for own in history.series:
        if (first := own.times[0]) not in grids:
            times = history.timeline.after(first, int(last - own.places[0].real) + 1)
            grids[first] = times[times <= end], history.places(times[times <= end]).real
        times, places = grids[first]
        added.append(times[~np.isin(np.rint(places), np.rint(own.places.real))])
    counts: Positions = np.array(list(map(len, added)))
    owners, times = np.repeat(np.arange(len(history)), counts), history.times[:0].append(added)
    y, inputs = np.full(len(owners), value), np.full((len(owners), history.inputs.shape[1]), np.nan)
    rows = history.observations.then(Observations(owners, times, y, inputs, np.zeros(len(owners))))
    return rows.as_history(history.columns, history.keys)[0]
