"""Forecasting the past from the times before it. Shuffled folds would leak on a series."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sbnn.forecasting.series import Series, Structure
from sbnn.predictive import Link, Predictive
from sbnn.predictive.distribution import concatenate
from sbnn.predictive.scores import Scores, score
from sbnn.shapes import Vector

_ORIGINS = 6
_FIT_ROWS = 400
# The prior's own variances count as this many backtests.
_PRIOR_WEIGHT = 2.0


class Backtest(NamedTuple):
    """`scores` are of intervals as the prior gave them; `widening` is what their variance lacked."""

    scores: dict[str, Scores]
    leads: Vector
    widening: float
    origins: int


def backtest(series: Series, structure: Structure, lead: float) -> Backtest:
    """From origins in the later half, up to `lead` steps ahead, with parameters from before all."""
    times = np.unique(series.time)
    period = max((season.period for season in structure.seasons), default=1.0)
    lead = min(lead, np.ptp(times) / 4)
    last = np.searchsorted(times, times[-1] - lead, side="right") - 1
    first = max(len(times) // 2, last - _ORIGINS * int(max(lead, 1.3 * period, 8)))
    origins = times[np.unique(np.linspace(min(first, last), last, _ORIGINS).astype(int))]
    if first < 4 or lead < 1:
        return Backtest({}, np.zeros(0), 1.0, 0)

    early = series.take(series.time <= origins[0]).thinned(_FIT_ROWS)
    blind = Structure.start(series, structure.link, structure.seasons).fitted(early, 30)
    ours, naive, observed, leads = [], [], [], []
    for origin in origins:
        past, reach = series.take(series.time <= origin), max(origin + lead, times[times > origin][0])
        future = series.take((series.time > origin) & (series.time <= reach)).thinned(2000)
        ours.append(blind.predict(past, future.places))
        naive.append(_seasonal_naive(past, future.time, period if period < np.ptp(past.time) else 1.0))
        observed.append(future.y)
        leads.append(future.time - origin)
    predictive, y = concatenate(ours), np.concatenate(observed)
    miss = structure.link.to_latent(y) - predictive.location
    excess = np.mean(np.minimum(miss**2 / (predictive.model_variance + predictive.variances[:, 0]), 25))
    # Windows that overlap are worth fewer independent tests.
    tests = min(len(origins), 1 + np.ptp(origins) / lead)
    widening = max(1.0, (tests * excess + _PRIOR_WEIGHT) / (tests + _PRIOR_WEIGHT))
    baseline = "seasonal naive" if structure.seasons else "naive"
    scores = {"sbnn": score(predictive, y), baseline: score(concatenate(naive), y)}
    return Backtest(scores, np.concatenate(leads), float(widening), len(origins))


def widened(predictive: Predictive, factor: float) -> Predictive:
    """The total variance times `factor`. What is added is the model's doubt, not noise."""
    variance = factor * predictive.model_variance + (factor - 1) * predictive.variances[:, 0]
    return replace(predictive, model_variance=variance)


def _seasonal_naive(past: Series, times: Vector, period: float) -> Predictive:
    """The value one period earlier, as a random walk from period to period."""
    periods_ahead = np.ceil((times - past.time[-1]) / period - 1e-9)
    later = past.time >= past.time[0] + period
    changes = past.y[later] - np.interp(past.time[later] - period, past.time, past.y)
    variance = periods_ahead[:, None] * max(np.mean(changes**2), 1e-30)
    mean, ones = np.interp(times - periods_ahead * period, past.time, past.y), np.ones_like(variance)
    return Predictive(mean, 0 * mean, ones, 0 * ones, variance, Link())
