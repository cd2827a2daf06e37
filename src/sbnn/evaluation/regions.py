"""Which columns matter, and whether the intervals hold in each part of a column's range."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from sbnn.distributions import COVERAGE
from sbnn.model.model import Model
from sbnn.shapes import Cells

# The chance that any region is marked although the intervals hold.
_FALSE_ALARMS = 0.05
_MOST_COLUMNS, _MOST_RANKED = 6, 40


class Regions(NamedTuple):
    """Each column's `importance`, and the `parts` of those that matter most."""

    importance: pd.Series
    parts: dict[str, list[dict[str, Any]]]


def regions_of(model: Model, cells: Cells, ours: pd.DataFrame) -> Regions:
    """`ours` has sbnn's held-out predictions, whose "row" is a position in `cells`."""
    importance, ours = _importance(model, cells), ours.reset_index(drop=True)
    ordered = [name for name in importance.index if model.schema.inputs[name].kind != "text"]
    names, seen = ordered[:_MOST_COLUMNS], cells[ours["row"]]
    parts = [
        list(_regions(model, at, seen[:, at], ours)) for at in map(model.schema.position, names)
    ]
    return Regions(importance, dict(zip(names, _marked(parts), strict=True)))


def _importance(model: Model, cells: Cells) -> pd.Series:
    """How far predictions move, as a root mean square, when one column is shuffled."""
    rng, schema = np.random.default_rng(0), model.schema
    some = cells[rng.permutation(len(cells))[:300]]
    pull = np.bincount(schema.owner, model.novelty.weights) / np.bincount(schema.owner)
    pull[[each.kind == "exposure" for each in schema.columns]] = np.inf
    mean, moves = model.predictive(some).mean(), {}
    names = np.array([column.name for column in schema.columns], object)
    for name in pd.unique(names[np.argsort(-pull, kind="stable")])[:_MOST_RANKED]:
        if np.any((model.novelty.low < model.novelty.high)[own := names == name]):
            shuffled = some.copy()
            shuffled[:, own] = rng.permutation(some[:, own])
            moved = model.predictive(shuffled).mean() - mean
            moves[name] = np.sqrt(np.mean(moved**2))
    return pd.Series(moves, dtype=float).sort_values(ascending=False)


def _regions(
    model: Model, position: int, values: np.ndarray, ours: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """The coverage in each quartile of a column, or at its commonest levels, and in its gaps."""
    column, series = model.schema.columns[position], pd.Series(values)
    if column.kind == "category":
        keys = series.where(series.isin(series.value_counts().index[:6]))
    else:
        keys = series if series.nunique() <= 4 else pd.qcut(series, 4, False, duplicates="drop")
    for key, own in series.groupby(keys.fillna(np.inf)):
        ends = dict.fromkeys(map(column.show, [] if np.isinf(key) else [own.min(), own.max()]))
        coverage = ours["coverage"][own.index].mean()
        rest = "other or missing" if column.kind == "category" else "missing"
        name = " to ".join(ends) or rest
        yield {"name": name, "rows": len(own), "coverage": coverage}


def _marked(regions: list[list[dict[str, Any]]]) -> list[list[dict[str, Any]]]:
    for part in (parts := [part for region in regions for part in region]):
        chance = binom.cdf(round(part["coverage"] * part["rows"]), part["rows"], COVERAGE)
        part["short"] = bool(chance < _FALSE_ALARMS / len(parts))
    return regions
