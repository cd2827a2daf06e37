"""Sample paths. Each step has its own distribution, and Gaussian scores tie the steps and the
series together (a Gaussian copula)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.forecasting.cases import Batch
from sbnn.forecasting.history import Series
from sbnn.forecasting.model import Forecasts
from sbnn.forecasting.prior import SeriesPrior
from sbnn.forecasting.samples import ParameterSamples
from sbnn.forecasting.structure import Places
from sbnn.numerics.chunks import slices
from sbnn.shapes import Draws, Gram, Positions

Loadings = Float[np.ndarray, "series factors"]
# Ranks among fewer draws would blur the correlation.
FEWEST_DRAWS = 200
# The correlation between series is that of their last `_TIMES` innovations. Each is summed over
# `_SUMMED` steps, since lasting changes are more often shared than noise is. With single steps, the
# coverage of sums of series was 2 points lower.
_TIMES, _SUMMED = 100, 4
# Standardised innovations are clipped at this size.
_FURTHEST = 4.0
_FACTOR_CELLS, _KEPT_CELLS = 20_000_000, 10_000_000
# Steps are drawn in blocks, each given the latest rows and some earlier ones (Vecchia, 1988).
_BLOCK, _GIVEN = 500, 1500


def recent_misses(prior: SeriesPrior, pasts: list[Series], places: np.ndarray) -> pd.DataFrame:
    """Each series' running sums of innovations at the `places`, with NaN where it has no row."""
    table, columns = np.full((len(pasts), len(places)), np.nan), pd.Index(places)
    for row, past, misses in zip(table, pasts, prior.innovations(pasts), strict=True):
        at = columns.get_indexer(np.rint(past.places[1:].real))
        summed = np.convolve(np.r_[misses, 0], np.ones(_SUMMED))[: len(misses)]
        row[at[at >= 0]] = summed[at >= 0]
    return pd.DataFrame(table)


def latest_places(pasts: list[Series]) -> np.ndarray:
    return np.unique(np.rint(np.concatenate([own.places[1:][-_TIMES:].real for own in pasts])))[
        -_TIMES:
    ]


def loadings(misses: pd.DataFrame, groups: Positions) -> Loadings:
    """L such that L Lᵀ is the correlation between series, the strongest factor first. A missing
    innovation takes its group's mean, so that a new series moves with similar ones."""
    scores = misses.div(np.sqrt((misses**2).mean(axis=1)), axis=0).clip(-_FURTHEST, _FURTHEST)
    scores = scores.div(np.sqrt((scores**2).mean(axis=1)), axis=0)
    scores = scores.fillna(scores.groupby(groups).transform("mean")).fillna(scores.mean())
    rows = scores.fillna(0).to_numpy() / np.sqrt(max(scores.shape[1], 1))
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    left, sizes, _ = np.linalg.svd(rows, full_matrices=False)
    return left * sizes


class Shocks:
    """Standard normal scores for each series, step and draw, which are correlated across series."""

    def __init__(self, loadings: Loadings, steps: int, count: int, seed: int) -> None:
        self.seed, self.shape = seed, (steps + 1, count)
        self.loadings = loadings[:, : max(_FACTOR_CELLS // (steps * count), 1)].astype(np.float32)
        size = self.loadings.shape[1], *self.shape
        self.factors = np.random.default_rng(seed).standard_normal(size, np.float32)

    def of(self, series: int) -> tuple[Draws, np.random.Generator]:
        """A series' scores, with an extra first row for the error that all steps share, and its own
        random generator, which makes its draws independent of the order of the series."""
        own, rng = self.loadings[series], np.random.default_rng([self.seed, 1, series])
        alone = np.sqrt(max(1 - own @ own, 0)) * rng.standard_normal(self.shape, np.float32)
        return np.tensordot(own, self.factors, 1) + alone, rng


def paths(samples: ParameterSamples, forecasts: Forecasts, shocks: Shocks) -> Iterator[Draws]:
    """Yield each series' paths, as steps by draws. A step's draws are ranked as the Gaussian scores
    are (the Schaake shuffle), which suits counts too."""
    steps = len(forecasts.cases[0].ahead)
    known: dict[tuple[int, int, int], tuple[Gram, Gram]] = {}
    for at, (case, series) in enumerate(zip(forecasts.cases, forecasts.at, strict=True)):
        rows = slice(at * steps, (at + 1) * steps)
        prior_forecast, predictive = forecasts.prior_forecast[rows], forecasts.predictive[rows]
        (normals, rng), member = shocks.of(series), prior_forecast.member[0]
        places, errors = (
            case.series.places - case.series.places[0],
            np.zeros((steps, shocks.shape[1])),
        )
        for block in slices(steps, _BLOCK):
            given = _given(case.cut + block.start)
            both, drawn = np.r_[places[given], places[case.cut :][block]], given[given >= case.cut]
            if (key := (member, len(given), hash(both.tobytes()))) not in known:
                known = known if len(known) * steps * _BLOCK < _KEPT_CELLS else {}
                known[key] = _conditional(samples, member, both, len(given), len(drawn))
            weights, root = known[key]
            errors[block] = weights @ errors[drawn - case.cut] + root @ normals[1:][block]
        # Error in the hyperparameters, and part of that in the effects, is shared by all steps.
        shared = prior_forecast.shared[:, None]
        errors *= np.sqrt(1 - shared) / errors.std(axis=1, keepdims=True)
        order = np.argsort(errors + np.sqrt(shared) * normals[0])
        np.put_along_axis(errors, order, np.sort(predictive.sample(shocks.shape[1], rng)), 1)
        yield errors


def _given(rows: int) -> Positions:
    spaced = np.linspace(0, max(rows - _GIVEN // 2, 0), _GIVEN // 2, dtype=int)
    return np.unique(np.r_[spaced, np.arange(rows)[-_GIVEN // 2 :]])


def _conditional(
    samples: ParameterSamples, member: int, places: Places, given: int, drawn: int
) -> tuple[Gram, Gram]:
    """For the rows after the first `given`: their weights on the last `drawn` of those, and a root
    of their conditional covariance. From the Cholesky factor L, these are L₂₁ L₁₁⁻¹ and L₂₂."""
    factor = Batch([], np.zeros(0, int), places[1:]).factor(
        samples.structure, samples.members[member]
    )
    before, after = slice(given - 1 - drawn, given - 1), slice(given - 1, None)
    weights = np.linalg.solve(factor[before, before].T, factor[after, before].T).T
    return weights, factor[after, after].copy()
