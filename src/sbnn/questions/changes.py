"""What a change in the inputs would do: one that is chosen, or the scatter within tolerances."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import qmc

from sbnn.errors import InputError, check_coverage
from sbnn.estimators import Estimator
from sbnn.model.model import Model
from sbnn.numerics.chunks import by_chunks
from sbnn.shapes import Cells, Values, Vector

_DRAWS, _TOLERANCE_DRAWS = 2048, 256
# Kept small, since each chunk computes a full covariance although only pairs are needed.
_PAIRS_AT_ONCE = 64


def contrast(model: Estimator, X: Any, baseline: Any, coverage: float = 0.9) -> Any:
    """The expected target at `X` less that at `baseline`, which is one row or as many as `X`.

    A frame of `mean`, `lower`, `upper` and `chance_positive`, or a dict of them for several
    targets. Noise is left out. It is a causal effect only if the data allow that reading.
    """
    table = (joint := model.joint_).schema.select(X)
    cells, others = joint.schema.cells_of_typed(table), joint.schema.cells(baseline)
    if len(others) not in (1, len(cells)):
        raise InputError(f"The baseline needs 1 row or {len(cells):,}, not {len(others):,}.")
    others = np.broadcast_to(others, cells.shape)
    frames = [
        contrast_of(model, cells, others, coverage).set_axis(table.index) for model in joint.models
    ]
    return dict(zip(joint.targets, frames, strict=True)) if frames[1:] else frames[0]


def contrast_of(model: Model, cells: Cells, others: Cells, coverage: float) -> pd.DataFrame:
    model, tail = model.as_numbers(), (1 - check_coverage(coverage)) / 2

    def part(rows: slice) -> Values:
        draws = model.differences(cells[rows], others[rows], _DRAWS)
        return np.c_[np.quantile(draws, [tail, 1 - tail], axis=1).T, np.mean(draws > 0, axis=1)]

    figures = model.mean(cells) - model.mean(others), by_chunks(part, len(cells), _PAIRS_AT_ONCE)
    return pd.DataFrame(np.c_[figures], columns=["mean", "lower", "upper", "chance_positive"])


def chance_in_spec(
    model: Model, cells: Cells, low: float, high: float, tolerances: Mapping[str, float]
) -> Vector:
    """The probability that an observation lies from `low` to `high`, when inputs scatter normally
    about their settings with the `tolerances` as standard deviations."""
    if not low <= high:
        raise InputError(f"A specification's low of {low:g} is above its high of {high:g}.")
    model, schema = model.as_numbers(), model.schema
    errors = np.zeros((_TOLERANCE_DRAWS if tolerances else 1, cells.shape[1]))
    shares = qmc.Sobol(max(len(tolerances), 1), rng=0).random(_TOLERANCE_DRAWS)
    for (name, deviation), own in zip(tolerances.items(), shares.T, strict=False):
        if schema.columns[at := schema.position(name)].kind not in ("number", "exposure"):
            raise InputError(f"A tolerance is for a column of numbers, and {name!r} is not one.")
        if not 0 <= deviation < np.inf:
            raise InputError(f"The tolerance of {name!r} must be at least 0, not {deviation:g}.")
        errors[:, at] = deviation * ndtri(own)
    least = [0 if column.kind == "exposure" else -np.inf for column in schema.columns]

    def part(rows: slice) -> Vector:
        scattered = np.maximum(cells[rows, None] + errors, least).reshape(-1, cells.shape[1])
        predictive = model.predictive(scattered)
        chances = predictive.cdf(high) if high < np.inf else np.ones(len(scattered))
        chances -= predictive.cdf(np.nextafter(low, -np.inf)) if low > -np.inf else 0
        return chances.reshape(-1, len(errors)).mean(axis=1).clip(0, 1)

    return by_chunks(part, len(cells), 16384 // len(errors))
