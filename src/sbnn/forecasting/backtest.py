"""Forecasting the past from the times before it, by a fit that has seen none of the later rows."""

from collections import defaultdict

import numpy as np
import pandas as pd

from sbnn.distributions import Link, Predictive, Scores, gaussians, pooled, row_scores
from sbnn.forecasting.cases import spread
from sbnn.forecasting.history import History, Series
from sbnn.forecasting.learning import ForecastSettings, learn
from sbnn.rows import Rows

_ORIGINS, _SCORED_SERIES, _SCORED_ROWS = 6, 200, 1000
_FEWEST_ROWS = 5


def backtest(history: History, settings: ForecastSettings, horizon: int) -> dict[str, Scores]:
    """Score forecasts from origins in the later half of the history. All series are cut equally far
    from their ends, so that those which end together cannot leak the future to each other."""
    span = np.median([own.span for own in history.series]) - 1
    lead = int(min(horizon, span / 4))
    earliest = int(min(span / 2, lead + _ORIGINS * max(lead, 8) / 2))
    backs = np.unique(np.linspace(lead, max(earliest, lead), _ORIGINS).astype(int))[::-1]
    ages = [own.places[-1].real - own.places.real for own in history.series]
    if lead < 1 or max(np.sum(age >= backs[0]) for age in ages) < _FEWEST_ROWS:
        return {}
    model = learn(history.earlier(np.concatenate(ages) >= backs[0]), settings)

    pasts, futures = [], []
    for series, age in spread(list(zip(history.series, ages, strict=True)), _SCORED_SERIES):
        for back in (back for back in backs if age[0] > back):
            later = np.flatnonzero(age < back)
            later = later[age[later] >= min(back - lead, age[later[0]])]
            pasts.append(series.take(age >= back))
            futures.append(series.take(later[:: 1 + len(later) // _SCORED_ROWS]))
    rival, parts = "seasonal naive" if model.lag > 1 else "naive", defaultdict(list)
    for _, at, _, _, predictive, _ in model.forecast(pasts, futures, np.zeros(len(pasts))):
        y = np.concatenate([futures[each].y for each in at])
        parts["sbnn"].append(row_scores(predictive, Rows.of(None, y)))
    for past, future in zip(pasts, futures, strict=True):
        parts[rival].append(
            row_scores(_seasonal_naive(past, future, model.lag), Rows.of(None, future.y))
        )
    return {
        name: pooled(dict(pd.concat(map(pd.DataFrame, own)).items())) for name, own in parts.items()
    }


def _seasonal_naive(past: Series, future: Series, period: float) -> Predictive:
    """Forecast the value one period earlier, with the variance of a seasonal random walk."""
    time, ahead = past.places.real, future.places.real
    period = period if period < np.ptp(time) else 1.0
    periods_ahead = np.ceil((ahead - time[-1]) / period - 1e-9)
    later = time >= min(time[0] + period, time[-1])
    changes = past.y[later] - np.interp(time[later] - period, time, past.y)
    variance = periods_ahead * max(np.mean(changes**2), 1e-30)
    mean = np.interp(ahead - periods_ahead * period, time, past.y)
    return gaussians(mean, 0 * mean, variance, Link())
