"""Everything that a forecaster learns, and the distributions that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbnn.distributions import Predictive
from sbnn.forecasting.breaks import Break, find_breaks, mended
from sbnn.forecasting.cases import Case
from sbnn.forecasting.features import features
from sbnn.forecasting.history import Series
from sbnn.forecasting.kinds import KINDS, PastFacts
from sbnn.forecasting.prior import PriorForecast, SeriesPrior
from sbnn.forecasting.scales import Bounds, kind_of
from sbnn.forecasting.structure import Seasons
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.shapes import Cells, Positions, Vector

# A season of more rows than this is modelled by the prior alone, and not by simple forecasts.
_LONGEST_LAG = 168


class Mended(NamedTuple):
    """A series with its breaks removed. `shifts` are the sizes of the level shifts among them."""

    series: Series
    kind: str
    breaks: list[Break]
    shifts: Vector


class Forecasts(NamedTuple):
    """The forecasts for the series `at` these positions, which are all of one kind."""

    kind: str
    at: Positions
    cases: list[Case]
    prior_forecast: PriorForecast
    predictive: Predictive
    borrowed: bool = False


@dataclass(frozen=True, eq=False)
class Pool:
    """What backtests taught for one kind of series: `networks`, or with too little data a
    `widening` of the intervals. `leads` are quantiles of the backtests' leads. For real numbers,
    only the share `trust` of the networks' shift in the mean is applied."""

    networks: Joint | None
    widening: float
    leads: Vector
    trust: float = 1.0


@dataclass(frozen=True, eq=False)
class ForecastModel:
    """`seasons` are those that the user gave or the evidence supports. The prior may hold more."""

    prior: SeriesPrior
    seasons: Seasons
    bounds: Bounds
    pools: dict[str, Pool]

    @cached_property
    def lag(self) -> int:
        """The length in rows of the longest season that simple forecasts can repeat, or 1."""
        periods = (season.period for season in self.seasons if season.period <= _LONGEST_LAG)
        return round(max(periods, default=1))

    def forecast(self, pasts: list[Series], ahead: list[Series], doubts: Vector) -> list[Forecasts]:
        """A series with `doubts` above 0 is new, and its past is borrowed from other series."""
        every, found = mend(self.prior, pasts, self.bounds), []
        sorts = pd.Series([(own.kind, doubt > 0) for own, doubt in zip(every, doubts, strict=True)])
        for (name, new), at in sorts.groupby(sorts, sort=False).indices.items():
            cases = [Case.last(every[each].series.then(ahead[each])) for each in at]
            prior_forecast, facts, adjusted = self.look(cases, [every[each].shifts for each in at])
            kind, pool = KINDS[name], self.pool(name)
            if new:
                prior_forecast = prior_forecast.doubted(
                    doubts[at][prior_forecast.case], facts.lower
                )
            if pool.networks and not new:
                (model,) = pool.networks.models
                table = self.table(name, cases, prior_forecast, facts, adjusted)
                taught = model.predictive(_tested(model, table))
                predictive = kind.learned(prior_forecast, facts, taught, pool.trust)
            else:
                predictive = kind.alone(prior_forecast, facts, pool.widening)
            found.append(Forecasts(name, at, cases, prior_forecast, predictive, new))
        return found

    def pool(self, kind: str) -> Pool:
        return self.pools.get(kind, Pool(None, 1.0, np.zeros(0)))

    def look(
        self, cases: list[Case], shifts: list[Vector]
    ) -> tuple[PriorForecast, PastFacts, list[Vector]]:
        prior_forecast, adjusted = self.prior.prior_forecast(cases)
        return prior_forecast, PastFacts.of(cases, shifts, self.bounds, self.lag), adjusted

    def table(
        self,
        kind: str,
        cases: list[Case],
        prior_forecast: PriorForecast,
        facts: PastFacts,
        adjusted: list[Vector],
    ) -> pd.DataFrame:
        table = features(cases, prior_forecast, adjusted, self.prior.effects.design, self.lag)
        return table.assign(**KINDS[kind].network_setup(prior_forecast, facts).columns)


def mend(prior: SeriesPrior, pasts: list[Series], bounds: Bounds) -> list[Mended]:
    pasts, found = [past.thinned() for past in pasts], []
    every = find_breaks(prior.samples.structure, prior.effects, pasts)
    lags = [max(round(season.period), 1) for season in prior.samples.structure.seasons]
    for own, breaks in zip(pasts, every, strict=True):
        lasting = [each for each in breaks if each.lasts and each.row < own.seen - 1]
        shifts = np.array([own.y[each.row] - own.y[each.row - 1] for each in lasting])
        series = own._replace(y=mended(own.y, breaks)) if breaks else own
        found.append(Mended(series, kind_of(own.y, bounds, lags), breaks, shifts))
    return found


def _tested(model: Model, table: pd.DataFrame) -> Cells:
    """Clip each feature but the exposure to its range in training, so that the networks do not
    extrapolate. The prior's own spread allows for what lies beyond."""
    cells, novelty = model.schema.cells(table), model.novelty
    held = np.clip(cells, novelty.low, novelty.high)
    if (exposed := model.schema.exposed) is not None:
        held[:, exposed] = cells[:, exposed]
    return held
