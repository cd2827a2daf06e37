"""The columns that `sbnn predict` and `sbnn forecast` write."""

from typing import Any

import numpy as np
import pandas as pd

from sbnn.distributions import Predictive
from sbnn.model.model import Model
from sbnn.shapes import Cells, Intervals, Vector

SUFFIXES = ("mean", "std", "model_std", "noise_std", "lower", "upper", "novelty", "note")


def answer_columns(
    target: str, predictive: Predictive, interval: Intervals, novelty: Vector, notes: list[str]
) -> dict[str, Any]:
    spreads = predictive.std(), predictive.model_std(), predictive.noise_std()
    values = (predictive.mean(), *spreads, *interval.T, novelty, notes)
    return {f"{target}_{suffix}": column for suffix, column in zip(SUFFIXES, values, strict=True)}


def answers(model: Model, table: pd.DataFrame, cells: Cells, coverage: float) -> dict[str, Any]:
    """The output columns for the rows of a typed table. The last column holds the notes."""
    target, classes = model.summary.target, model.summary.classes
    novelty = model.novelty.score(cells)
    notes = model.novelty.notes(table, cells, novelty)
    if not classes:
        predictive = model.predictive(cells)
        interval = model.interval(cells, predictive, coverage)
        return answer_columns(target, predictive, interval, novelty, notes)
    chances = model.chances(cells).mean()
    labels = np.array(classes, object if isinstance(classes[0], str) else None)
    columns = {f"{target}_class": labels[chances.argmax(axis=1)]}
    for name, chance in zip(classes, chances.T, strict=True):
        columns[f"{target}_chance_{name}"] = chance
    return columns | {f"{target}_novelty": novelty, f"{target}_note": notes}
