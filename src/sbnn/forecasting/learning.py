"""The stages of a forecaster's fit: the prior, and then networks trained on its backtests."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sbnn.distributions import Predictive
from sbnn.errors import muted
from sbnn.estimators.exact import ExactRegressor
from sbnn.forecasting.calendars import DAY
from sbnn.forecasting.cases import Case, spread
from sbnn.forecasting.design import Design
from sbnn.forecasting.effects import Effects
from sbnn.forecasting.history import History, Series
from sbnn.forecasting.kinds import KINDS
from sbnn.forecasting.model import ForecastModel, Mended, Pool, mend
from sbnn.forecasting.prior import SeriesPrior
from sbnn.forecasting.profiles import Profile
from sbnn.forecasting.samples import ParameterSamples
from sbnn.forecasting.scales import Bounds, level
from sbnn.forecasting.search import find_seasons, shown_seasons
from sbnn.forecasting.structure import Seasons, Structure
from sbnn.shapes import Vector

# The most series from which the effects are learned, and the seasons and hyperparameters.
_SOME_SERIES, _FEW_SERIES = 200, 16
_SEARCH_ROWS, _SEARCH_MEMBERS = 500, 32
# Times that are plain numbers define no year, so a series is taken to span about this many years.
_USUAL_YEARS = 40
# Backtests for the networks: the most series and origins, and the leads from each origin.
_POOLED_SERIES, _ORIGINS, _LEADS = 2500, 5000, 4
_LONG_ROWS = 400
# Networks need at least this many series and possible origins. With fewer, the prior does better.
_FEWEST_SERIES, _FEWEST_ROWS = 10, 1500
_ORIGINS_ALONE = 24
# Series move together, so part of what the networks learn holds only for that period. On held-back
# ends of series, taking this share of their shift in the mean gave 1.5% less error than all of it.
_TRUST = 0.6
# The widening of intervals is shrunk towards 1, with the weight of this many backtests.
_PRIOR_WEIGHT = 3.0


class ForecastSettings(NamedTuple):
    """`seasons` are those that the user has given, if any."""

    seasons: Seasons
    holidays: str | None
    bounds: Bounds
    seed: int


def learn(history: History, settings: ForecastSettings) -> ForecastModel:
    some = [own.thinned() for own in spread(history.series, _SOME_SERIES)]
    prior = first_prior(history, some, settings)
    some = [own.series for own in mend(prior, some, settings.bounds)]
    few = [own.thinned(_SEARCH_ROWS) for own in spread(some, _FEW_SERIES)]
    prior = _with_effects(prior, prior.effects.member, some)
    prior = replace(prior.adapted(few), robust=prior.effects.design.step == DAY)
    prior = _with_effects(prior, prior.samples.members[0], some)
    seasons = settings.seasons or shown_seasons(prior, few)
    if len(some) > 1:
        profiles = (Profile.learn(season, some) for season in seasons)
        prior = replace(prior, profiles=tuple(own for own in profiles if own.shares.any()))

    model = ForecastModel(prior, seasons, settings.bounds, {})
    every = mend(prior, spread(history.series, _POOLED_SERIES), settings.bounds)
    kinds = {kind: [own for own in every if own.kind == kind] for kind in KINDS}
    pools = {
        kind: _pool(model, own, len(own) / len(every), settings.seed)
        for kind, own in kinds.items()
        if own
    }
    return replace(model, pools=pools)


def first_prior(history: History, some: list[Series], settings: ForecastSettings) -> SeriesPrior:
    """A prior with its seasons and a first estimate of the effects, before adaptive sampling."""
    design, cycles = Design.learn(history, some, settings.holidays), history.timeline.cycles
    changes = [np.mean(abs(np.diff(own.y))) / level(own.y) for own in some if own.seen > 1]
    usual_change = float(np.median(changes or [1])) or 1e-3
    longest = sorted(some, key=lambda own: -own.seen)[: len(some) // 2 + 1]
    few = [own.thinned(_SEARCH_ROWS) for own in spread(longest, _FEW_SERIES)]

    def prior_with(seasons: Seasons, *members: int) -> SeriesPrior:
        undated = max(1, few[0].span / _USUAL_YEARS, *(season.period for season in seasons))
        structure = Structure(seasons, max(cycles.get("yearly", undated), 1))
        effects = Effects.learn(design, structure, structure.lenient, [])
        return SeriesPrior(ParameterSamples.drawn(structure, usual_change, *members), effects, ())

    def log_evidence(seasons: Seasons) -> float:
        return prior_with(seasons, _SEARCH_MEMBERS).log_evidence(few)

    prior = prior_with(settings.seasons or find_seasons(few, cycles, log_evidence))
    return _with_effects(prior, prior.effects.member, some)


def _with_effects(prior: SeriesPrior, member: np.ndarray, some: list[Series]) -> SeriesPrior:
    return replace(
        prior, effects=Effects.learn(prior.effects.design, prior.samples.structure, member, some)
    )


def _pool(model: ForecastModel, every: list[Mended], share: float, seed: int) -> Pool:
    """Learn networks or a widening from backtests of one kind of series, a `share` of them all."""
    name, rng = every[0].kind, np.random.default_rng(seed)
    rows = sum(own.series.seen - _first_cut(own.series) for own in every)
    many = KINDS[name].teachable and len(every) >= _FEWEST_SERIES and rows >= _FEWEST_ROWS
    origins = (
        round(_ORIGINS * share**0.5) if many else _ORIGINS_ALONE * min(len(every), _FEWEST_SERIES)
    )
    # An origin's cost is quadratic in its past, and nearby origins teach much the same. So long
    # series get a quarter of the origins and twice the leads. Half the origins scored no better.
    thrift = 1 + many * (np.median([own.series.seen for own in every]) > _LONG_ROWS)
    owners, cases = _backtests(every, origins // thrift**2, _reach(model), _LEADS * thrift, rng)
    if not cases:
        return model.pool(name)
    prior_forecast, facts, adjusted = model.look(cases, [every[at].shifts for at in owners])
    y = np.concatenate([case.series.y[case.ahead] for case in cases])
    leads = np.concatenate([case.leads for case in cases])
    reached, kind = np.quantile(leads, np.linspace(0, 1, 100)), KINDS[name]
    if not many:
        # Overlapping forecasts are correlated, so they count as fewer independent tests.
        tests = min(rows / leads.mean(), len(cases))
        return Pool(None, _widening(kind.alone(prior_forecast, facts, 1.0), y, tests), reached)
    table = model.table(name, cases, prior_forecast, facts, adjusted)
    networks = ExactRegressor(
        **kind.network_setup(prior_forecast, facts).settings, random_state=seed
    )
    # Warnings would be about sbnn's own features, which the user cannot change.
    with muted():
        networks.fit(
            table,
            pd.Series(kind.target(prior_forecast, facts, y)),
            groups=owners[prior_forecast.case],
        )
    return Pool(networks.joint_, 1.0, reached, _TRUST)


def _widening(predictive: Predictive, y: Vector, tests: float) -> float:
    """The factor, at least 1, by which 90% intervals must widen to cover `y`, shrunk towards 1."""
    below, at_most = predictive.cdf([np.nextafter(y, -np.inf), y])
    scores = abs(ndtri(np.clip(0.5, below, at_most).clip(1e-9, 1 - 1e-9)))
    needed = max(np.quantile(scores, 0.9) / ndtri(0.95), 1)
    return float((tests * needed + _PRIOR_WEIGHT) / (tests + _PRIOR_WEIGHT))


def _reach(model: ForecastModel) -> int:
    """The longest lead to backtest: two years or 56 steps, whichever is less, but at least a
    season, a week and eight steps."""
    structure = model.prior.samples.structure
    week = max((own.period for own in structure.seasons if own.name == "weekly"), default=0)
    return round(max(min(2 * structure.year, 56), model.lag, week, 8))


def _first_cut(series: Series) -> int:
    """The earliest origin. A past of only zeros has no scale, and its errors would swamp a fit."""
    started = int(np.argmax(series.y != 0)) + 1
    return min(max(series.seen // 3, series.seen - 700, 4, started), series.seen)


def _backtests(
    every: list[Mended], count: int, reach: int, leads: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[Case]]:
    """Draw `count` origins at random, and for each up to `leads` rows within `reach` of it."""
    cuts = [np.arange(_first_cut(own.series), own.series.seen) for own in every]
    owners, cases = np.repeat(np.arange(len(every)), list(map(len, cuts))), []
    chosen = np.sort(rng.permutation(len(owners))[:count])
    for at, cut in zip(owners[chosen], np.concatenate(cuts)[chosen], strict=True):
        later = np.arange(cut, min(cut + reach, every[at].series.seen))
        cases.append(Case(every[at].series, cut, np.sort(rng.permutation(later)[:leads])))
    return owners[chosen], cases
