"""The columns that `sbnn predict` and `sbnn forecast` write."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from sbnn.predictive import Predictive
from sbnn.shapes import Vector

SUFFIXES = ("mean", "std", "model_std", "noise_std", "lower", "upper", "novelty", "note")


def answer_columns(
    target: str,
    predictive: Predictive,
    interval: Float[np.ndarray, "rows 2"],
    novelty: Vector,
    notes: Sequence[str],
) -> dict[str, Vector | Sequence[str]]:
    spreads = predictive.std(), predictive.model_std(), predictive.noise_std()
    values = (predictive.mean(), *spreads, *interval.T, novelty, notes)
    return {f"{target}_{suffix}": column for suffix, column in zip(SUFFIXES, values, strict=True)}
