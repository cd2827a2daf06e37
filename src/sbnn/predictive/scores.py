"""How well predictions met the observations."""

from dataclasses import dataclass

import numpy as np

from sbnn.predictive.distribution import Predictive
from sbnn.shapes import Vector

COVERAGE = 0.9


@dataclass(frozen=True)
class Scores:
    """In the target's units. `coverage` and `width` are those of the 90% intervals."""

    rmse: float
    ll: float
    crps: float
    coverage: float
    width: float


def row_scores(predictive: Predictive, y: Vector) -> dict[str, Vector]:
    """Each row's part in the scores, so that rows from several fits can be pooled."""
    lower, upper = predictive.interval(COVERAGE).T
    return {
        "squared_error": (y - predictive.mean()) ** 2,
        "ll": predictive.logpdf(y),
        "crps": predictive.crps(y),
        "coverage": (lower <= y) & (y <= upper),
        "width": upper - lower,
    }


def pooled(rows: dict[str, Vector]) -> Scores:
    means = {name: float(np.mean(rows[name])) for name in ("ll", "crps", "coverage", "width")}
    return Scores(float(np.sqrt(np.mean(rows["squared_error"]))), **means)


def score(predictive: Predictive, y: Vector) -> Scores:
    return pooled(row_scores(predictive, y))
