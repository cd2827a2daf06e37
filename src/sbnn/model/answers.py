"""The columns that `sbnn predict` and `sbnn forecast` write."""

from sbnn.predictive import Predictive
from sbnn.shapes import Intervals, Vector

SUFFIXES = ("mean", "std", "model_std", "noise_std", "lower", "upper", "novelty", "note")


def answer_columns(
    target: str, predictive: Predictive, interval: Intervals, novelty: Vector, notes: list[str]
) -> dict[str, Vector | list[str]]:
    spreads = predictive.std(), predictive.model_std(), predictive.noise_std()
    values = (predictive.mean(), *spreads, *interval.T, novelty, notes)
    return {f"{target}_{suffix}": column for suffix, column in zip(SUFFIXES, values, strict=True)}
