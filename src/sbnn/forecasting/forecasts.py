"""From a table with a time column to a table of the times to come."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sbnn import limits
from sbnn.errors import InputError, check_count, check_coverage, listed, warn
from sbnn.fitting.outliers import believable
from sbnn.forecasting.backtest import Backtest, backtest, widened
from sbnn.forecasting.history import read_history
from sbnn.forecasting.search import find_structure
from sbnn.forecasting.series import Places, Season, Seasons, Series, Structure
from sbnn.forecasting.timeline import Timeline, find_timeline
from sbnn.kernels.base import Length, magnitude
from sbnn.model.answers import answer_columns
from sbnn.rows import Rows
from sbnn.shapes import Vector

_SHORT_ROWS = 16


def forecast(
    data: Any,
    time: str,
    target: str,
    horizon: int,
    *,
    period: Length | Sequence[Length] | None = None,
    coverage: float = 0.9,
) -> pd.DataFrame:
    """The next `horizon` times, with the columns that `sbnn predict` writes.

    Seasons are found from the series unless `period` gives them: in the column's units, or for
    dates in steps or as durations. The frame's `attrs` say in words what was found, under
    "description", and hold the "step", the "seasons" in steps, and the "backtest".
    """
    check_coverage(coverage)
    if check_count("horizon", horizon) > limits.HORIZON:
        raise InputError(f"The horizon is {horizon:,} steps; the limit is {limits.HORIZON:,}.")
    history, unused = read_history(data, time, target)
    if unused:
        warn(f"A forecast reads only the time and the target. Unused columns: {listed(unused)}.")
    if not np.ptp(history):
        warn(f"The target is constant: it is {history.iloc[0]:g} in every row.")
    timeline = find_timeline(history.index.unique())
    series = Series(_places(timeline, history.index), history.to_numpy())
    series = series.take(believable(series.schema, Rows.of(series.places, series.y), history.index))
    times = timeline.after(horizon)
    places = _places(timeline, times)
    leads = places[:, 0] - series.time[-1]

    with threadpool_limits(1, "blas"):
        given = _given_seasons(period, timeline, isinstance(times, pd.DatetimeIndex))
        structure = find_structure(series, timeline.cycles, given)
        tested = backtest(series, structure, leads[-1])
        # Parameters are less sure to hold, the further the lead goes beside the history.
        factor = tested.widening * (1 + leads / np.ptp(series.time))
        predictive = widened(structure.predict(series, places), factor)
    if _too_short(series, timeline, structure):
        cause = f"The series is too short to show a season: it has {len(series.y)} rows."
        warn(f"{cause} Its intervals are widened to allow for one.")
        # The latent variance of the series is 1, and an unseen season could be larger still.
        predictive = replace(predictive, model_variance=2 * predictive.model_variance + 1)

    novelty, notes = _novelty(series, structure, tested, places)
    name, interval = str(history.name), predictive.interval(coverage)
    columns = answer_columns(name, predictive, interval, novelty, notes)
    table = pd.DataFrame({history.index.name: times, **columns})
    table.attrs = {
        "step": timeline.step,
        "seasons": [float(season.period) for season in structure.seasons],
        "description": _describe(series, timeline, structure, tested),
        "backtest": {method: asdict(scores) for method, scores in tested.scores.items()},
        "coverage": coverage,
    }
    return table


def _places(timeline: Timeline, times: pd.Index) -> Places:
    return np.column_stack([timeline.place(times), (timeline.clock or timeline.place)(times)])


def _given_seasons(period: Any, timeline: Timeline, dated: bool) -> Seasons:
    seasons = []
    for each in period if isinstance(period, list | tuple) else [] if period is None else [period]:
        duration = isinstance(each, timedelta | np.timedelta64)
        if not (dated if duration else isinstance(each, int | float | np.number)):
            raise InputError(f"A period is a number, or for dates a duration, not {each!r}.")
        steps = magnitude(each) / (1 if dated and not duration else timeline.size)
        if not 2 <= steps < np.inf:
            least = f"at least 2 steps of {timeline.step}"
            raise InputError(f"A period must span {least}, not {each!r}.")
        name = next((n for n, own in timeline.cycles.items() if abs(steps / own - 1) < 1e-3), "")
        seasons.append(Season(timeline.cycles.get(name, steps), name))
    return tuple(seasons)


def _too_short(series: Series, timeline: Timeline, structure: Structure) -> bool:
    usual = [period for period in timeline.cycles.values() if 2 <= period <= 60]
    periods = [season.period for season in structure.seasons if season.known] or usual
    return bool(np.ptp(series.time) + 1 < 2 * min(periods, default=_SHORT_ROWS / 2))


def _novelty(
    series: Series, structure: Structure, tested: Backtest, places: Places
) -> tuple[Vector, list[str]]:
    """The share of backtested forecasts that were nearer, or 1 at a phase that no row has."""
    leads = places[:, 0] - series.time[-1]
    beyond = leads > tested.leads.max(initial=0) + 1e-6
    nearer = np.searchsorted(np.sort(tested.leads), leads) / max(len(tested.leads), 1)
    novelty = np.where(beyond, 1, 0.99 * nearer)
    notes = np.where(beyond, "further ahead than any backtest reached", "").astype(object)
    for season in structure.seasons:
        phases = (np.r_[series.places[:, 1], places[:, 1]] / season.period) % 1
        bins = int(min(season.period, 24))
        seen, coming = np.split(np.rint(phases * bins) % bins, [len(series.y)])
        unseen = ~np.isin(coming, seen)
        novelty[unseen] = 1
        notes[unseen] = f"no row falls at this point of the {season.name or 'seasonal'} cycle"
    return novelty, list(notes)


def _describe(
    series: Series, timeline: Timeline, structure: Structure, tested: Backtest
) -> list[str]:
    line = np.polynomial.Polynomial.fit(series.time, series.y, 1)
    change = line(series.time[-1]) - line(series.time[0])
    trend = "No clear trend."
    if abs(change) > 1.5 * np.std(series.y - line(series.time)) + 1e-9 * abs(series.y).max():
        direction = "rising" if change > 0 else "falling"
        trend = f"A {direction} trend, of {change / np.ptp(series.time):.3g} a step on average."
    named = ((f"A {season.name}".strip(), season.period) for season in structure.seasons)
    seasons = [f"{name} season of {period:.4g} steps." for name, period in named]
    sentences = [f"Step: {timeline.step}.", trend, *(seasons or ["No season."])]
    if structure.link.knee:
        sentences.append(f"The {'season grows' if seasons else 'changes grow'} with the level.")
    if tested.origins:
        ahead = f"up to {tested.leads.max():.0f} steps ahead"
        sentences.append(f"Backtested from {tested.origins} origins, {ahead}.")
    if abs(tested.widening - 1) > 0.1:
        factor = tested.widening**0.5
        sentences.append(f"The backtest scaled the model's uncertainty by {factor:.2f}.")
    return sentences
