"""What a table may mean other than it seems to: several series, other steps, or absent zeros."""

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.errors import InputError, listed, warn
from sbnn.forecasting.codes import Code
from sbnn.forecasting.history import History, Observations
from sbnn.shapes import Positions

# Numbers are labels of series if they explain this share of the scatter among repeats.
_EXPLAINED = 0.5
# Labels part repeated times if they leave under this share of the repeats.
_LEFT_OVER = 0.1
_FEWEST_GAPS = 3
# From this share of absent steps, amounts that vary by so much may be a list of sales.
_ABSENT, _VARIED = 0.1, 0.3


def refuse_mixed_series(history: History, unused: pd.DataFrame) -> None:
    """`unused` has the table's other columns, for the rows of the `history`."""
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
    # A price may part them too. The column with fewest labels is likeliest to be their name.
    for name in sorted(labels, key=lambda name: labels[name].max(), reverse=True):
        others = [other for other in parting if other != name]
        parting = others if left(others) <= _LEFT_OVER * repeats else parting
    by = [*history.columns.by, *parting]
    when = history.when(history.times[pd.Series(moments).duplicated().argmax()])
    raise InputError(
        f"The table seems to hold several series: {listed(parting)} tells apart its rows at "
        f"{when}. Forecast each with {' '.join(f'--by {name}' for name in by)} (in Python, "
        f"by={by}). If they are lines of one order book, give --repeats sum, and if they are "
        "repeated measurements of one thing, --repeats mean."
    )


def refuse_other_steps(history: History, filled: bool) -> None:
    for at, series in enumerate(history.series if len(history) > 1 else []):
        distinct = series.times.unique()
        gaps = np.diff(history.timeline.place(distinct))
        if len(gaps) < _FEWEST_GAPS:
            continue
        # Months differ in length by a tenth. Where absent steps are filled, any may be absent.
        longer = 1.5 < gaps.min() > gaps.max() / 1.15 and not (filled and gaps.min() < 28)
        if longer or np.median(gaps) < 0.5:
            first, second = map(history.when, distinct[:2])
            raise InputError(
                f"The series have different steps. The table's is: {history.timeline.step}. But "
                f"{history.name(at)} goes from {first} to {second}. Forecast each step apart."
            )


def refuse_another_axis(before: History, after: History) -> None:
    """Later rows may open a day of the week, but must keep to the step and to its code."""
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
    """With a row at each step that had none, from a series' start to the table's last value."""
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
