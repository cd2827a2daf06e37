"""Sample paths: each step's own distribution, tied to the others by the prior's correlation."""

from collections.abc import Iterator

import numpy as np

from sbnn.forecasting.bank import Bank
from sbnn.forecasting.model import Forecasts
from sbnn.forecasting.prior import Outlook
from sbnn.numerics.linalg import cholesky
from sbnn.shapes import Draws, Gram, Positions

# Ranks among fewer draws would blur the correlation.
_FEWEST_DRAWS = 200
# Series of one length often share a covariance, and so many cells of those are kept.
_KEPT_CELLS = 10_000_000


def paths(
    bank: Bank, forecasts: Forecasts, count: int, rng: np.random.Generator
) -> Iterator[Draws]:
    """Each series' steps by draws. Draws of each step are put in the order of
    correlated Gaussians (the Schaake shuffle), which suits counts too."""
    steps, drawn = len(forecasts.cases[0].ahead), max(count, _FEWEST_DRAWS)
    known: dict[tuple[int, int, int], Gram] = {}
    for at, case in enumerate(forecasts.cases):
        rows = slice(at * steps, (at + 1) * steps)
        outlook, predictive = forecasts.outlook[rows], forecasts.predictive[rows]
        places = case.series.places - case.series.places[0]
        if (key := (outlook.member[0], case.cut, hash(places.tobytes()))) not in known:
            known = known if len(known) * steps**2 < _KEPT_CELLS else {}
            known[key] = bank.covariance(key[0], places[: case.cut], places[case.cut :])
        scores = cholesky(_correlation(known[key], outlook)) @ rng.standard_normal((steps, drawn))
        ranks: Positions = scores.argsort(axis=1).argsort(axis=1)
        yield np.take_along_axis(np.sort(predictive.sample(drawn, rng)), ranks, 1)[:, :count]


def _correlation(covariance: Gram, outlook: Outlook) -> Gram:
    """Doubt about hyperparameters, and part of that about effects, is the same at every step."""
    own = np.sqrt((1 - outlook.shared) / covariance.diagonal())
    return own[:, None] * covariance * own + np.sqrt(np.outer(outlook.shared, outlook.shared))
