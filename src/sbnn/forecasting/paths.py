"""Sample paths: each step's own distribution, tied to the others by the prior's correlation."""

from collections.abc import Iterator

import numpy as np

from sbnn.forecasting.model import Forecasts
from sbnn.forecasting.prior import PriorForecast
from sbnn.forecasting.samples import ParameterSamples
from sbnn.numerics.linalg import cholesky
from sbnn.shapes import Draws, Gram, Positions

# Ranks among fewer draws would blur the correlation.
_FEWEST_DRAWS = 200
# Series of one length often share a covariance, and so many cells of those are kept.
_KEPT_CELLS = 10_000_000


def paths(
    samples: ParameterSamples, forecasts: Forecasts, count: int, rng: np.random.Generator
) -> Iterator[Draws]:
    """Each series' steps by draws. Draws of each step are put in the order of
    correlated Gaussians (the Schaake shuffle), which suits counts too."""
    steps, drawn = len(forecasts.cases[0].ahead), max(count, _FEWEST_DRAWS)
    known: dict[tuple[int, int, int], Gram] = {}
    for at, case in enumerate(forecasts.cases):
        rows = slice(at * steps, (at + 1) * steps)
        prior_forecast, predictive = forecasts.prior_forecast[rows], forecasts.predictive[rows]
        places = case.series.places - case.series.places[0]
        if (key := (prior_forecast.member[0], case.cut, hash(places.tobytes()))) not in known:
            known = known if len(known) * steps**2 < _KEPT_CELLS else {}
            known[key] = samples.covariance(key[0], places[: case.cut], places[case.cut :])
        scores = cholesky(_correlation(known[key], prior_forecast)) @ rng.standard_normal(
            (steps, drawn)
        )
        ranks: Positions = scores.argsort(axis=1).argsort(axis=1)
        yield np.take_along_axis(np.sort(predictive.sample(drawn, rng)), ranks, 1)[:, :count]


def _correlation(covariance: Gram, prior_forecast: PriorForecast) -> Gram:
    """Doubt about hyperparameters, and part of that about effects, is the same at every step."""
    own = np.sqrt((1 - prior_forecast.shared) / covariance.diagonal())
    return own[:, None] * covariance * own + np.sqrt(
        np.outer(prior_forecast.shared, prior_forecast.shared)
    )
