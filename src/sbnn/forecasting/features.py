"""The networks' inputs for a forecast, none of which depends on a series' units."""

import numpy as np
import pandas as pd

from sbnn.forecasting.calendars import DAY
from sbnn.forecasting.cases import Case
from sbnn.forecasting.design import Design
from sbnn.forecasting.prior import PriorForecast
from sbnn.shapes import Vector

# Without a season, the recent level is the mean of this many rows.
_WINDOW = 4
_CYCLES = 3


def features(
    cases: list[Case], prior_forecast: PriorForecast, pasts: list[Vector], design: Design, lag: int
) -> pd.DataFrame:
    """The prior's forecast, how simpler ones differ from it, and how the past has moved. `pasts`
    have their effects subtracted, and `lag` is the main season's length in rows."""
    lines = [_of_past(case, past, lag) for case, past in zip(cases, pasts, strict=True)]
    rivals, sizes, traits = (np.concatenate(own) for own in zip(*lines, strict=True))
    centre, spread = (
        (prior_forecast.centre - prior_forecast.effect)[:, None],
        prior_forecast.spread[:, None],
    )
    columns = [
        np.arcsinh((rivals - centre) / spread),
        np.log(np.clip(sizes / spread, 1e-2, 1e3)),
        traits,
        np.c_[np.sqrt(prior_forecast.skew), prior_forecast.noise_share, prior_forecast.log_share],
        np.c_[
            np.arcsinh(prior_forecast.effect / prior_forecast.spread),
            np.clip(prior_forecast.chance, 0, 1),
        ],
        _of_steps(cases, design),
    ]
    return pd.DataFrame(np.hstack(columns)).add_prefix("x")


def _of_past(case: Case, y: Vector, lag: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    leads, window = case.leads, lag if lag > 1 else _WINDOW
    padded = np.r_[np.full(max(_CYCLES * window + 1 - len(y), 0), y[0]), y]
    cycles = padded[-_CYCLES * window :].reshape(_CYCLES, window)[::-1]
    levels, phases = cycles.mean(axis=1), (np.rint(leads).astype(int) - 1) % window
    pattern = (cycles - levels[:, None]).mean(axis=0) * (lag > 1)
    plain = padded - np.resize(pattern[::-1], len(padded))[::-1]
    season, drift = pattern[phases], (plain[-1] - plain[-len(y)]) / max(len(y) - 1, 1)
    slope = (levels[0] - levels[1]) / window
    starts = plain[-1], plain[-2], plain[-3:].mean(), *levels, y.mean()
    rivals = [start + season for start in starts]
    rivals += [plain[-1] + season + rate * leads for rate in (drift, slope)]
    if lag > 1:
        rivals += [levels[0] + 0 * leads, *(levels[0] + cycles[:, phases] - levels[:, None])]

    changes = np.diff(plain[-max(len(y), 3) :])
    yearly = y[lag:] - y[:-lag] if len(y) > lag else changes
    sizes = [abs(y).mean(), y.std(), abs(yearly).mean(), np.median(abs(changes))]
    sizes += abs(changes).mean(), abs(changes[-window:]).mean(), abs(changes).max()
    centred = changes - changes.mean()
    alike = centred[1:] @ centred[:-1] / (centred @ centred + 1e-300)
    # The length is capped, or it would reveal the date and so what all the series did next.
    traits = (
        np.log(min(len(y), 2 * window)),
        alike,
        np.sign(yearly).mean(),
        np.sign(yearly[-window:]).mean(),
    )
    shared = np.ones((len(leads), 1))
    return np.transpose(rivals), shared * sizes, np.c_[np.log(leads + 0.5), shared * traits]


def _of_steps(cases: list[Case], design: Design) -> np.ndarray:
    """The inputs and the calendar, so that the networks can learn effects that are not additive."""
    inputs = {id(case.series): case.series for case in cases}
    known = {key: design.inputs(series) for key, series in inputs.items()}
    columns = [np.concatenate([known[id(series)][ahead] for series, _, ahead in cases])]
    times = cases[0].series.times[:0].append([series.times[ahead] for series, _, ahead in cases])
    if isinstance(times, pd.DatetimeIndex) and design.step <= DAY:
        columns.append(np.c_[times.day_of_week, times.hour])
    if design.holidays:
        positions, distinct = pd.factorize(times)
        calendar, groups = design.calendar(distinct), [group for group, _ in design.flags]
        for nearness in ("on", "near"):
            own = [group.startswith(nearness) for group in groups]
            columns.append(calendar[:, own].max(axis=1, initial=0)[positions, None])
    return np.hstack(columns)
