"""What is to be forecast: which series, at which times, and with which inputs."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.errors import InputError, listed, warn
from sbnn.forecasting.cases import spread
from sbnn.forecasting.cleaning import believed
from sbnn.forecasting.history import History, Keys, Observations, Series, named, some_of
from sbnn.forecasting.reading import read_later
from sbnn.forecasting.request import checked_horizon
from sbnn.parsing.frames import label_of
from sbnn.shapes import Cells, Positions, Vector

# An input's usual value, and a series' size, are taken from this many of its latest rows.
_LATEST = 30
# The fewest and the most series from which a new series borrows its past.
_FEWEST_LENDERS, _MOST_LENDERS = 3, 50
# A new series' size is uncertain by at least this share, however alike those series are.
_LEAST_DOUBT = 0.3


class Plan(NamedTuple):
    """A new series has a borrowed past, and `doubts` has its size's standard deviation, else 0."""

    keys: Keys
    pasts: list[Series]
    ahead: list[Series]
    doubts: Vector

    @property
    def steps(self) -> int:
        return len(self.ahead[0].times)

    def take(self, at: Positions) -> "Plan":
        keys, pasts, ahead = ([own[each] for each in at] for own in self[:3])
        return Plan(tuple(keys), pasts, ahead, self.doubts[at])  # type: ignore[arg-type]


def plan_of(history: History, horizon: int, future: Any, calendar: str) -> Plan:
    if (rows := len(history) * checked_horizon(horizon)) > limits.FORECAST_ROWS:
        raise InputError(
            f"The forecast would have {rows:,} rows; the limit is {limits.FORECAST_ROWS:,}. "
            "Ask for a shorter horizon or fewer series."
        )
    end, coming = history.times.max(), {}
    lasts = history.times[history.starts[1:] - 1] if calendar == "own" else [end] * len(history)
    for last in {*lasts, end}:
        times = history.timeline.after(last, horizon)
        coming[last] = Series(times, history.places(times), np.zeros(0), np.zeros((horizon, 0)))
    ahead = [coming[last] for last in lasts]
    plan = Plan(history.keys, believed(history).series, ahead, np.zeros(len(history)))
    if future is None:
        if inputs := history.columns.inputs:
            where = f"{history.name(0)}, from {history.when(ahead[0].times[0])}"
            raise InputError(f"Give a future table with {listed(inputs)} for {where}.")
        return plan
    listed_rows, new = read_later(history, future, valued=False)
    ahead += [coming[end]] * len(new)
    return _as_planned(history, plan._replace(keys=history.keys + new), listed_rows)


def _as_planned(history: History, plan: Plan, rows: Observations) -> Plan:
    """Apply the future table. If it lists every step of most series, a series that it omits is
    dropped. Otherwise it is taken to list only the unusual steps, and all series are kept."""
    cells, present = _inputs(history, plan, rows)
    if not present.any():
        first = history.when(plan.ahead[0].times[0])
        raise InputError(f"The future table has none of the steps ahead, which start at {first}.")
    mentioned, known = present.any(axis=1), np.arange(len(present)) < len(history)
    wanted = mentioned | (known & (np.mean(present[known].all(axis=1)) <= 0.5))
    if len(absent := np.flatnonzero(known & ~wanted)):
        names = some_of([history.name(at) for at in absent])
        warn(f"The future table has no row for {names}, so no forecast is made there.")
    if unlisted := np.isnan(cells[wanted]).any(axis=2).sum():
        inputs = listed(history.columns.inputs)
        warn(
            f"The future table lacks {inputs} at {unlisted:,} of the steps, which take the usual "
            "value."
        )
    pasts, doubts = list(plan.pasts), list(plan.doubts)
    for at in range(len(history), len(plan.keys)):
        past, doubt = _borrowed(history, plan, plan.keys[at], cells[at])
        pasts.append(past)
        doubts.append(doubt)
    ahead = [
        own._replace(
            inputs=np.where(np.isnan(x), _usual(history, past), x) if np.isnan(x).any() else x
        )
        for own, past, x in zip(plan.ahead, pasts, cells, strict=True)
    ]
    return Plan(plan.keys, pasts, ahead, np.array(doubts)).take(np.flatnonzero(wanted))


def _inputs(history: History, plan: Plan, rows: Observations) -> tuple[np.ndarray, np.ndarray]:
    """By series and step: the inputs, NaN if not given, and whether the future table has a row."""
    index = pd.MultiIndex.from_arrays([rows.owners, history.places(rows.times).real])
    given = pd.DataFrame(rows.inputs, index)
    given = given[~given.reset_index(names=["series", "place"]).duplicated().to_numpy()]
    shape = len(plan.keys), plan.steps
    places = np.concatenate([own.places.real for own in plan.ahead])
    wanted = pd.MultiIndex.from_arrays([np.repeat(np.arange(shape[0]), plan.steps), places])
    for row in np.flatnonzero(wanted.isin(given.index[given.index.duplicated()])):
        at, step = divmod(int(row), plan.steps)
        series, when = named(history.columns.by, plan.keys[at]), plan.ahead[at].times[step]
        raise InputError(
            f"The future table has rows that differ for {series} at {history.when(when)}. Keep one."
        )
    cells = given[~given.index.duplicated()].reindex(wanted).to_numpy()
    return cells.reshape(*shape, given.shape[1]), wanted.isin(index).reshape(shape)


def _usual(history: History, past: Series) -> Vector:
    """Each input's usual value in the latest rows: its median, or its commonest label."""
    latest = [own[~np.isnan(own)][-_LATEST:] for own in past.inputs.T]
    usual = np.array(
        [np.quantile(own, 0.5, method="lower") if len(own) else np.nan for own in latest]
    )
    start = 0
    for name in history.columns.inputs:
        own = slice(start, start := start + len(history.columns.levels.get(name, [name])))
        if name in history.columns.levels:
            counts = np.array(list(map(np.sum, latest[own])))
            usual[own] = np.arange(len(counts)) == counts.argmax()
    return usual


def _borrowed(
    history: History, plan: Plan, key: tuple[Any, ...], inputs: Cells
) -> tuple[Series, float]:
    """Make a new series' past from the series that share most of its labels. Also return the
    standard deviation of its size."""
    labels = np.array([list(map(label_of, own)) for own in history.keys])
    alike = np.sum(labels == list(map(label_of, key)), axis=1)
    least = np.sort(alike)[-_FEWEST_LENDERS:][0]
    lenders = spread([plan.pasts[at] for at in np.flatnonzero(alike >= least)], _MOST_LENDERS)
    sizes = np.array([own.y[-_LATEST:].mean() for own in lenders])
    rows = pd.concat(pd.DataFrame(np.c_[own.y, own.inputs], own.times) for own in lenders)
    typical = rows.groupby(level=0).mean()
    y, x = typical[0].to_numpy(), typical.to_numpy()[:, 1:]
    # Rescale positive inputs, such as a price, so that the new series' own values count as usual.
    planned, theirs = pd.DataFrame(inputs).median().to_numpy(), typical.iloc[-_LATEST:, 1:].median()
    positive = (np.nan_to_num(history.inputs, nan=1).min(axis=0) > 0) & (planned > 0)
    x = x * np.divide(planned, theirs.to_numpy(), np.ones(len(planned)), where=positive)
    if sizes.min() > 0:
        y = y * np.median(sizes) / sizes.mean()
    apart = np.median(sizes) * np.log(sizes) if sizes.min() > 0 else sizes
    doubt = np.std(apart, ddof=len(sizes) > 1) * np.sqrt(1 + 1 / len(sizes))
    past = Series(typical.index, history.places(typical.index), y, x)
    return past, max(doubt, _LEAST_DOUBT * abs(np.median(sizes)), 1e-12)
