"""How the errors of several targets go together, from their held-out rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri

from sbnn.distributions import Predictive
from sbnn.distributions.scores import ranks
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.stacking import Stacked
from sbnn.model.model import Model
from sbnn.rows import Rows
from sbnn.shapes import Vector

Correlation = Float[np.ndarray, "targets targets"]
_FEWEST_ROWS = 4


def error_correlation(
    models: Sequence[Model], datasets: Sequence[Dataset], stacks: Sequence[Stacked]
) -> Correlation:
    if len(models) == 1:
        return np.ones((1, 1))
    return correlation_of(list(map(_held_out_scores, models, datasets, stacks)))


def correlation_of(each: Sequence[pd.Series]) -> Correlation:
    """The correlations of the targets' scores, each shrunk according to its sampling error."""
    scores = pd.concat(each, axis=1, ignore_index=True)
    found = scores.corr(min_periods=_FEWEST_ROWS).fillna(0).to_numpy()
    known = scores.notna().to_numpy(float)
    chance = (1 - found**2) ** 2 / np.maximum(known.T @ known - 2, 1)
    shrunk = found * np.maximum(1 - chance / (found**2 + 1e-12), 0)
    np.fill_diagonal(shrunk, 1)
    # Correlations from different sets of rows need not form a positive semidefinite matrix.
    values, vectors = np.linalg.eigh(shrunk)
    valid = vectors * np.maximum(values, 0) @ vectors.T
    return valid / np.sqrt(np.outer(valid.diagonal(), valid.diagonal()))


def normal_scores(predictive: Predictive, rows: Rows) -> Vector:
    """A row that spans a range of quantiles, as a count does, gets the mean score over it."""
    low, high = np.clip(ranks(predictive, rows), 1e-6, 1 - 1e-6)
    levels = low + (high - low) * (np.arange(8)[:, None] + 0.5) / 8
    return ndtri(levels).mean(axis=0)


def _held_out_scores(model: Model, data: Dataset, stacked: Stacked) -> pd.Series:
    """Each held-out row's normal score, indexed by its place in the sample."""
    rows, held_out = data.given.take(stacked.at), stacked.held_out
    predictive = model.noise.predictive(
        held_out.gaussians, held_out.sources, model.link, rows.exposure
    )
    return pd.Series(normal_scores(predictive, rows), np.flatnonzero(data.used)[stacked.at])
