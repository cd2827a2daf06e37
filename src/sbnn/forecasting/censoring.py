"""Imputing censored values such as `>5`, as on a day that sold out."""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from sbnn.errors import warn
from sbnn.forecasting.cases import Batch, Case, batches
from sbnn.forecasting.history import History, Series
from sbnn.forecasting.samples import ParameterSamples
from sbnn.forecasting.search import calendar_seasons
from sbnn.forecasting.structure import Structure
from sbnn.numerics.linalg import inverse_factor
from sbnn.shapes import Gram, Vector

_MEMBERS, _ROUNDS, _SWEEPS = 32, 2, 10
_LATEST, _FEWEST_EXACT = 1000, 3


def imputed(history: History, bounds: tuple[float, float]) -> History:
    """Replace each censored value by a draw given the rest of its series (data augmentation: Tanner
    and Wong, 1987). Imputing the mean would understate the noise."""
    if history.sides is None:
        return history
    y, cycles, rng = history.y.copy(), history.timeline.cycles, np.random.default_rng(0)
    for at in np.unique(history.owners[history.sides != 0]):
        start, stop = history.starts[at : at + 2]
        if np.sum(history.sides[start:stop] == 0) < _FEWEST_EXACT:
            warn(f"Nearly all values of {history.name(at)} are limits, which are taken as exact.")
            continue
        for end in range(stop, start + 2, -_LATEST):
            rows = slice(max(end - _LATEST, start), end)
            times = history.times[rows]
            series = Series(times, history.places(times), y[rows], history.inputs[rows])
            structure = Structure(calendar_seasons(cycles, series.span), cycles.get("yearly", 1))
            y[rows] = _drawn(series, history.sides[rows], structure, rng)
    return replace(history, y=np.clip(y, *bounds), sides=None)


def _drawn(series: Series, sides: Vector, structure: Structure, rng: np.random.Generator) -> Vector:
    y, given = series.y.copy(), series.y
    # A limit such as `>5` is stored as the next float above 5, hence the tolerance.
    whole = np.allclose(given, np.rint(given), rtol=1e-12, atol=1e-12)
    bounds = np.where(sides > 0, np.ceil(given) - 0.5, np.floor(given) + 0.5) if whole else given
    samples, (batch,) = ParameterSamples.drawn(structure, 1, _MEMBERS), batches([Case.last(series)])
    for _ in range(_ROUNDS * sides.any()):
        precision = _precision(samples, batch, y)
        for _ in range(_SWEEPS):
            scale = np.sqrt(max(y @ precision @ y / len(y), 1e-12))
            for row in np.flatnonzero(sides):
                # A Gibbs step: draw the row from its Gaussian conditional, truncated at its bound.
                mean = y[row] - precision[row] @ y / precision[row, row]
                spread = sides[row] * scale / np.sqrt(precision[row, row])
                beyond = log_ndtr((mean - bounds[row]) / spread)
                y[row] = mean - spread * ndtri_exp(beyond - rng.exponential())
    if given.min() >= 0:
        y = np.where(y < 0, rng.uniform(size=len(y)) * bounds.clip(0), y)
    return np.rint(y) if whole else y


def _precision(samples: ParameterSamples, batch: Batch, y: Vector) -> Gram:
    """The rows' precision matrix, up to the scale, under the member with the highest evidence."""
    best = samples.evidence(batch, batch.changes([y])[None]).argmax()
    inverse = inverse_factor(batch.factor(samples.structure, samples.members[best]))
    # The factor is for differences from the first row, so add a column for that row.
    root = np.c_[-inverse.sum(axis=1), inverse]
    return root.T @ root
