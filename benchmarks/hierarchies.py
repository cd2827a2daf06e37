"""Series, groups and totals of six real hierarchies, beside reconciled ETS and Chronos-2.

python -m benchmarks.hierarchies [METHOD...]
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.hierarchy_sets import QUANTILES, Hierarchy, cases, scores, summed
from benchmarks.records import recorded
from sbnn.shapes import Values

# For each level: the quantiles, by step, by series.
Quantiles = dict[str, Values]
_SEASONS = {"D": 7, "M": 12, "Q": 4}


def ours(hierarchy: Hierarchy, past: pd.DataFrame) -> Quantiles:
    from sbnn import Forecaster

    rows = past.melt(ignore_index=False, value_name="y").reset_index()
    drawn = Forecaster("t", "y", by=hierarchy.by).fit(rows).sample(hierarchy.horizon, 2000)
    paths = pd.DataFrame(drawn.reshape(past.shape[1], -1).T, columns=past.columns)
    sums = {name: summed(paths, keys).to_numpy() for name, keys in hierarchy.levels.items()}
    return {
        name: np.quantile(own.reshape(hierarchy.horizon, 2000, -1), QUANTILES, axis=1)
        for name, own in sums.items()
    }


def reconciled_ets(hierarchy: Hierarchy, past: pd.DataFrame) -> Quantiles:
    """MinT (Wickramasuriya et al., 2019), with a shrunk correlation between the misses."""
    from statsforecast.models import AutoETS

    identity = pd.DataFrame(np.eye(past.shape[1]), columns=past.columns)
    adders = {name: summed(identity, keys).to_numpy().T for name, keys in hierarchy.levels.items()}
    adding, season = np.vstack(list(adders.values())), _SEASONS[pd.infer_freq(past.index)[0]]
    nodes = adding @ past.to_numpy().T
    fits = [AutoETS(season).forecast(y, hierarchy.horizon, level=[90], fitted=True) for y in nodes]
    means = np.array([own["mean"] for own in fits])
    spreads = np.array([own["hi-90"] - own["mean"] for own in fits]) / ndtri(0.95)
    misses = nodes - np.array([own["fitted"] for own in fits])
    sizes = misses.std(axis=1) + 1e-9
    correlation = _shrunk_correlation((misses.T - misses.mean(axis=1)) / sizes)
    weighed = np.linalg.solve(correlation * np.outer(sizes, sizes), adding).T
    to_series = np.linalg.solve(weighed @ adding, weighed)

    def quantiles(adder: Values) -> Values:
        mixed = (adder @ to_series) * spreads.T[:, None]
        spread = np.sqrt(np.sum((mixed @ correlation) * mixed, axis=-1))
        return (adder @ to_series @ means).T + ndtri(QUANTILES)[:, None, None] * spread

    return {name: quantiles(adder) for name, adder in adders.items()}


def _shrunk_correlation(standard: Values) -> Values:
    rows, apart = len(standard), ~np.eye(standard.shape[1], dtype=bool)
    correlation = standard.T @ standard / rows
    doubt = (standard.T**2 @ standard**2 / rows - correlation**2) / (rows - 1)
    share = np.clip(doubt[apart].sum() / np.sum(correlation[apart] ** 2), 1e-6, 1)
    return np.where(apart, (1 - share) * correlation, 1)


def chronos(hierarchy: Hierarchy, past: pd.DataFrame) -> Quantiles:
    """Each level's own sums, which do not add up."""
    found = {}
    for name, keys in hierarchy.levels.items():
        series = list(summed(past, keys).to_numpy().T)
        each, _ = chronos_pipeline().predict_quantiles(
            series, hierarchy.horizon, QUANTILES.round(2).tolist()
        )
        found[name] = np.array([own[0].numpy() for own in each]).T
    return found


@cache
def chronos_pipeline() -> Any:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


METHODS: dict[str, Callable[[Hierarchy, pd.DataFrame], Quantiles]] = {
    "sbnn": ours,
    "Chronos-2": chronos,
    "reconciled ETS": reconciled_ets,
}


def measure(method: str, hierarchy: Hierarchy, back: int) -> dict[str, Any]:
    (past, future), started = hierarchy.cut(back), time.process_time()
    found = METHODS[method](hierarchy, past)
    levels = [
        {"level": name, **scores(found[name], summed(future, keys).to_numpy())}
        for name, keys in hierarchy.levels.items()
    ]
    return {"levels": levels, "seconds": time.process_time() - started}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for method in sys.argv[1:] or METHODS:
        for name, back, hierarchy in cases():
            case = {"method": method, "set": name, "back": back}
            recorded("hierarchies", case, measure, method, hierarchy, back)
