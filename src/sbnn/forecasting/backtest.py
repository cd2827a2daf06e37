"""Forecasting the past from the times before it. Shuffled folds would leak on a series."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sbnn.forecasting.series import Series, Structure
from sbnn.predictive import Link, Predictive, Scores, concatenate, gaussians, score
from sbnn.shapes import Vector

_ORIGINS = 6
_FIT_ROWS, _PAST_ROWS = 400, 1000
_RECENCY = 1.6
# The prior's own variances count as this many backtests.
_PRIOR_WEIGHT = 1.5


class Backtest(NamedTuple):
    """`scores` are of parameters fitted before the first origin.

    `widening` is the factor that the variance of the final parameters needs at the same origins.
    """

    scores: dict[str, Scores]
    leads: Vector
    widening: float
    origins: int


def backtest(series: Series, structure: Structure, lead: float) -> Backtest:
    """From origins in the later half, up to `lead` steps ahead."""
    times = np.unique(series.time)
    period = max((season.period for season in structure.seasons), default=1.0)
    lead = min(lead, np.ptp(times) / 4)
    last = np.searchsorted(times, times[-1] - lead, side="right") - 1
    first = max(len(times) // 2, last - _ORIGINS * int(max(lead, 1.3 * period, 8)))
    origins = times[np.unique(np.linspace(min(first, last), last, _ORIGINS).astype(int))]
    if first < 4 or lead < 1:
        return Backtest({}, np.zeros(0), 1.0, 0)

    start = Structure.start(series, structure.link, structure.seasons, structure.reverts)
    blind = start.fitted(series.take(series.time <= origins[0]).thinned(_FIT_ROWS), 30)
    pasts = [series.take(series.time <= origin).thinned(_PAST_ROWS) for origin in origins]
    futures = [_following(series, origin, lead) for origin in origins]
    cases = list(zip(pasts, futures, strict=True))
    y = np.concatenate([future.y for future in futures])
    ours = concatenate(blind.predict(past, future.places) for past, future in cases)
    final = concatenate(structure.predict(past, future.places) for past, future in cases)
    naive = concatenate(_seasonal_naive(past, future.time, period) for past, future in cases)
    rival = "seasonal naive" if structure.seasons else "naive"
    scores = {"sbnn": score(ours, y), rival: score(naive, y)}

    miss = structure.link.to_latent(y) - final.location
    squares = np.minimum(miss**2 / (final.model_variance + final.variances[:, 0]), 25)
    # Later origins say more about the time to come.
    recency = np.repeat(_RECENCY ** np.arange(len(origins)), [len(future.y) for future in futures])
    excess = np.average(squares, weights=recency)
    # Windows that overlap are worth fewer independent tests.
    tests = min(len(origins), 1 + np.ptp(origins) / lead)
    widening = (tests * excess + _PRIOR_WEIGHT) / (tests + _PRIOR_WEIGHT)
    leads = np.concatenate([future.time - past.time[-1] for past, future in cases])
    return Backtest(scores, leads, float(widening), len(origins))


def _following(series: Series, origin: float, lead: float) -> Series:
    later = series.take(series.time > origin)
    return later.take(later.time <= max(origin + lead, later.time[0])).thinned(_PAST_ROWS)


def widened(predictive: Predictive, factor: Vector) -> Predictive:
    """The variance times `factor`. The noise stays as it is, and the model's part changes."""
    from_noise = np.maximum(factor - 1, 0) * predictive.variances[:, 0]
    variance = factor * predictive.model_variance + from_noise
    return replace(predictive, model_variance=variance)


def _seasonal_naive(past: Series, times: Vector, period: float) -> Predictive:
    """The value one period earlier, as a random walk from period to period."""
    period = period if period < np.ptp(past.time) else 1.0
    periods_ahead = np.ceil((times - past.time[-1]) / period - 1e-9)
    later = past.time >= past.time[0] + period
    changes = past.y[later] - np.interp(past.time[later] - period, past.time, past.y)
    variance = periods_ahead * max(np.mean(changes**2), 1e-30)
    mean = np.interp(times - periods_ahead * period, past.time, past.y)
    return gaussians(mean, 0 * mean, variance, Link())
