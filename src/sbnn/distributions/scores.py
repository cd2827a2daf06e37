"""How well predictions met the observations."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sbnn.distributions.classes import ClassProbabilities
from sbnn.distributions.predictive import Predictive
from sbnn.rows import Rows
from sbnn.shapes import Vector

COVERAGE = 0.9


@dataclass(frozen=True)
class Scores:
    """Mean scores, in the target's units. `coverage` and `width` are those of the 90% intervals."""

    rmse: float
    ll: float
    crps: float
    coverage: float
    width: float


@dataclass(frozen=True)
class ClassScores(Scores):
    """`coverage` and `width` are those of the 90% sets. `crps` is the Brier score, from 0 to 1, and
    `rmse` is its root. With two classes they equal the MSE and RMSE of a target of 0 or 1."""

    log_loss: float
    accuracy: float


def row_scores(
    predictive: Predictive | ClassProbabilities,
    rows: Rows,
    whole: bool = False,
    mean: Vector | None = None,
) -> dict[str, Vector]:
    """Each row's term of every score, so that rows from several fits can be pooled.

    A censored row has no error and no CRPS. Its coverage is the chance that the interval holds it,
    given its limit. A `mean`, if given, replaces the distribution's own.
    """
    y, side = rows.y[:, 0], rows.censoring[:, 0]
    if isinstance(predictive, ClassProbabilities):
        return _class_scores(predictive, y) | {"weight": rows.weight}
    (lower, upper), known = predictive.interval(COVERAGE).T, np.where(side, np.nan, 1)
    coverage = ((lower <= y) & (y <= upper)).astype(float)
    if len(at := np.flatnonzero(side)):
        start, stop = ranks(predictive[at], rows.take(at))
        low, high = predictive[at].cdf([np.nextafter(lower[at], -np.inf), upper[at]])
        inside = np.minimum(stop, high) - np.maximum(start, low)
        coverage[at] = np.maximum(inside, 0) / (stop - start + 1e-300)
    mean = predictive.mean() if mean is None else mean
    return {
        "mean": mean,
        "lower": lower,
        "upper": upper,
        "squared_error": known * (y - mean) ** 2,
        "ll": log_chances(predictive, rows, whole),
        "crps": known * predictive.crps(y),
        "coverage": coverage,
        "width": upper - lower,
        "weight": rows.weight,
    }


def log_chances(predictive: Predictive, rows: Rows, whole: bool = False) -> Vector:
    """Each row's log density, or the log-probability of its censored range. With `whole`, a
    continuous distribution is scored like a count's: by the chance of rounding to the row's
    value."""
    y, side = rows.y[:, 0], rows.censoring[:, 0]
    if whole and not predictive.whole:
        y = np.where(side < 0, np.floor(y), np.ceil(y))
        one = np.ones(len(y))
        down = np.where(side > 0, 1, np.exp(predictive._log_tail(y + 0.5, -one)))
        up = np.where((side < 0) | (y <= 0), 1, np.exp(predictive._log_tail(y - 0.5, one)))
        # Far out in a tail that difference is lost to rounding, and the density stands in.
        found = np.log(np.maximum(chance := down + up - 1, 1e-12))
        return np.where(chance > 1e-12, found, predictive.logpdf(np.maximum(y, 0.5)))
    found = predictive.logpdf(y)
    if len(at := np.flatnonzero(side)):
        found[at] = predictive[at]._log_tail(y[at], side[at])
    return found


def ranks(predictive: Predictive, rows: Rows) -> tuple[Vector, Vector]:
    """The cdf just below and at each observation, which bound its probability integral transform.
    The two differ for a count, an exact zero, a bound and a censored row."""
    y, side = rows.y[:, 0], rows.censoring[:, 0]
    below, at_most = predictive.cdf([np.nextafter(y, -np.inf), y])
    return np.where(side < 0, 0, below), np.where(side > 0, 1, at_most)


def pooled(rows: Mapping[str, Vector]) -> Scores:
    def mean(name: str) -> float:
        weights = rows["weight"] * ~np.isnan(rows[name])
        total = np.sum(weights * np.where(weights, rows[name], 0))
        return float(total / weights.sum()) if weights.any() else np.nan

    figures = mean("squared_error") ** 0.5, *map(mean, ("ll", "crps", "coverage", "width"))
    if "correct" in rows:
        return ClassScores(*figures, log_loss=-mean("ll"), accuracy=mean("correct"))  # type: ignore[misc]
    return Scores(*figures)


def score(predictive: Predictive, y: Vector) -> Scores:
    return pooled(row_scores(predictive, Rows.of(None, np.asarray(y, float))))


def _class_scores(predictive: ClassProbabilities, codes: Vector) -> dict[str, Vector]:
    chances, sets = predictive.mean(), predictive.sets(COVERAGE)
    truth = codes[:, None] == np.arange(chances.shape[1])
    brier, predicted = np.sum((chances - truth) ** 2, axis=1) / 2, chances.argmax(axis=1)
    return {
        "predicted": predicted,
        "chance": chances.max(axis=1),
        "correct": (predicted == codes).astype(float),
        "squared_error": brier,
        "ll": predictive.logpdf(codes),
        "crps": brier,
        "coverage": sets[truth].astype(float),
        "width": sets.sum(axis=1).astype(float),
    }
