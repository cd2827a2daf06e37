"""What a forecast found, in words; and where it cannot be trusted."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from sbnn.errors import warn
from sbnn.forecasting.cases import Case
from sbnn.forecasting.history import History, Series, some_of
from sbnn.forecasting.kinds import KINDS
from sbnn.forecasting.model import ForecastModel, Forecasts, Mended
from sbnn.forecasting.prior import PriorForecast
from sbnn.shapes import Vector

_SHORT_ROWS = 16
# The description says that changes grow with the values if the log scale has over this weight.
_CLEARLY = 0.8
_KINDS = {
    "count": "counts",
    "regular count": "regular counts",
    "hurdle": "amounts that are often zero",
}


def warn_of_ends(history: History, believed: History, calendar: str) -> None:
    end, lasts = history.times.max(), history.times[history.starts[1:] - 1]
    if len(believed.y) < len(history.y):
        warn(
            f"At {history.when(end)} most series are far lower than usual, as in a period that is "
            "not yet over. Those values are left out until a later period comes."
        )
    if calendar == "shared" and len(late := np.flatnonzero(lasts < end)):
        names = [f"{history.name(at)} at {history.when(lasts[at])}" for at in late]
        warn(
            f"Some series end early, and are forecast over the others' steps: {some_of(names)}. "
            "If one has stopped for good, leave it out of the future table."
        )


def warn_of_series(history: History, model: ForecastModel, every: Iterable[Mended]) -> None:
    def name(at: int) -> str:
        return f" in {history.name(at)}" * (len(history) > 1)

    strays: list[str] = []
    lasts: list[str] = []
    for at, (own, given) in enumerate(zip(every, history.series, strict=True)):
        for row, lasting, *_ in own.breaks:
            time = own.series.times[row]
            value = f"{given.thinned().y[row]:g} at {history.when(time)}{name(at)}"
            (lasts if row == own.series.seen - 1 else [] if lasting else strays).append(value)
    if strays:
        warn(f"Some values lie far from their series, and are left out: {some_of(strays)}.")
    if lasts:
        warn(f"A last value is far from the rest, and may be an error or a jump: {some_of(lasts)}.")
    if len(history) > 1:
        return
    if not np.ptp(history.y):
        warn(f"The target is constant: it is {history.y[0]:g} in every row.")
    if _too_short(history.series[0], model):
        cause = f"The series is too short to show a season: it has {len(history.y)} rows."
        warn(f"{cause} Its intervals are widened to allow for one.")


def describe(
    history: History,
    model: ForecastModel,
    ahead: list[Series],
    kinds: Counter[str],
    prior_forecast: PriorForecast,
) -> list[str]:
    """`kinds` counts the series of each kind. `prior_forecast` is used only for a single series."""
    alone, starts = len(history) == 1, [own.times[0] for own in ahead]
    sentences = [f"Step: {history.timeline.step}.", *([_trend(history.series[0])] if alone else [])]
    named = ((f"A {season.name}".strip(), season.period) for season in model.seasons)
    seasons = [f"{name} season of {period:.4g} steps." for name, period in named]
    sentences += seasons or ["No season."]
    if alone and prior_forecast.log_share[0] > _CLEARLY:
        sentences.append(
            f"The {'season grows' if seasons else 'changes grow'} with the size of the values."
        )
    for kind, count in kinds.items():
        pool, values = model.pool(kind), _KINDS.get(kind, "real numbers")
        how = "Networks learned across them." if pool.networks else "That is too few for networks."
        if not alone:
            how = how if KINDS[kind].teachable else "Each is forecast by the prior alone."
            sentences.append(f"{count:,} series of {values}. {how}")
        elif kind in _KINDS:
            sentences.append(f"The values are {values}.")
        if pool.widening > 1.05:
            sentences.append(f"Past errors widen the intervals by a factor of {pool.widening:.2f}.")
    first, last = history.when(min(starts)), history.when(max(starts))
    when = f"at {first}" if first == last else f"between {first} and {last}"
    return [*sentences, f"The forecast starts {when}, after the last row that has a value."]


def novelty(model: ForecastModel, found: Forecasts) -> tuple[Vector, np.ndarray]:
    """Each row's novelty and note. Novelty is 0.99 times the share of the fit's backtests that had
    a shorter lead, or 1 if the row has a note."""
    tested, leads = (
        model.pool(found.kind).leads,
        np.concatenate([case.leads for case in found.cases]),
    )
    beyond = leads > tested.max(initial=0) + 1e-6
    notes = np.where(beyond, "further ahead than the history could test", "").astype(object)
    reasons = np.concatenate([_unseen(model, case) for case in found.cases])
    notes = np.where(reasons != "", reasons, notes)
    notes = np.where(found.borrowed, "a new series, forecast from others like it", notes)
    nearer = np.searchsorted(tested, leads - 1e-6) / max(len(tested), 1)
    return np.where(notes != "", 1, 0.99 * nearer), notes


def _unseen(model: ForecastModel, case: Case) -> np.ndarray:
    (series, cut, ahead), notes = case, np.full(len(case.ahead), "", object)
    for season in model.seasons:
        bins = int(min(season.period, 24))
        phases = np.rint(season.along(series.places) / season.period * bins).astype(int) % bins
        unseen = np.bincount(phases[:cut], minlength=bins)[phases[ahead]] == 0
        notes[unseen] = f"no row falls at this point of the {season.name or 'seasonal'} cycle"
    for holiday, rows in model.prior.effects.design.unseen_holidays(series, cut).items():
        notes[rows[ahead]] = f"the history has no {holiday}"
    if series.inputs.size:
        past = series.inputs[:cut]
        low, high = np.fmin.reduce(past), np.fmax.reduce(past)
        margin = 0.1 * (high - low) + 1e-9 * abs(high)
        inside = (series.inputs[ahead] >= low - margin) & (series.inputs[ahead] <= high + margin)
        notes[~inside.all(axis=1)] = "an input lies outside the range of this series' history"
    return notes


def _too_short(series: Series, model: ForecastModel) -> bool:
    periods = [season.period for season in model.prior.samples.structure.seasons]
    return series.span < 2 * min(periods, default=_SHORT_ROWS / 2)


def _trend(series: Series) -> str:
    time, y = series.places.real, series.y
    line = np.polynomial.Polynomial.fit(time, y, 1)
    change = line(time[-1]) - line(time[0])
    if abs(change) <= 1.5 * np.std(y - line(time)) + 1e-9 * abs(y).max():
        return "No clear trend."
    direction = "rising" if change > 0 else "falling"
    return f"A {direction} trend, of {change / np.ptp(time):.3g} a step on average."
