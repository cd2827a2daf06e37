"""What each part of a forecaster's prior is worth, with the networks switched off.

python -m benchmarks.forecast_ablation [VARIANT...]
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import sbnn
from benchmarks.competitions import COMPETITIONS, contests
from benchmarks.hierarchy_sets import HIERARCHIES, QUANTILES
from benchmarks.records import recorded
from sbnn.forecasting import learning, model, prior, samples
from sbnn.forecasting.prior import SeriesPrior
from sbnn.shapes import Values

EVERY, FOR_EVER = 6, (1e9,)
# In horizons before the end.
DAILY = {"departures": (3, 9, 15), "stations": (2, 6)}
Patch = tuple[Any, str, Any]


def starting_from(change: Callable[[SeriesPrior], SeriesPrior]) -> Patch:
    first = learning.first_prior
    return learning, "first_prior", lambda *arguments: change(first(*arguments))


def with_prior(**fields: Any) -> Patch:
    return starting_from(lambda own: replace(own, **fields))


def with_samples(**fields: Any) -> Patch:
    return starting_from(lambda own: replace(own, samples=replace(own.samples, **fields)))


def without_simple_cases(own: SeriesPrior) -> SeriesPrior:
    structure = replace(own.samples.structure, spikes=(0.0,) * 5)
    return replace(own, samples=replace(own.samples, structure=structure))


VARIANTS: dict[str, list[Patch]] = {
    "whole": [],
    "twice the samples": [(samples, "KEPT", 2 * samples.KEPT)],
    "half the samples": [(samples, "KEPT", samples.KEPT // 2)],
    "no adaptive sampling": [(samples, "_ROUNDS", 0)],
    "no simple cases": [starting_from(without_simple_cases)],
    "old rows count fully for the samples": [with_samples(evidence_life=FOR_EVER)],
    "old rows count fully for the scale": [with_samples(scale_life=FOR_EVER)],
    "no log scale": [with_prior(log_odds=-1e6)],
    "even odds for the log scale": [with_prior(log_odds=0.0)],
    "full evidence for the log scale": [with_prior(scale_temper=1.0)],
    "no ceiling on growth": [with_prior(ceiling=1e6)],
    "no doubt that grows with the lead": [with_prior(doubt=0.0)],
    "no cut misses": [(prior, "winsorised", lambda _, own: own), (prior, "KEPT_VARIANCE", 1.0)],
    "no breaks": [(model, "find_breaks", lambda _, __, series: [[] for _ in series])],
}


def cases() -> Iterator[tuple[str, str, pd.DataFrame, Values]]:
    """The kind of step, a name, the pasts as a long table, and each series' future."""
    for name, competition in COMPETITIONS.items():
        for contest in (own.every(EVERY) for own in contests(competition)):
            yield contest.step, name, contest.table(), contest.futures
    for name, origins in DAILY.items():
        hierarchy = HIERARCHIES[name]()
        for past, future in map(hierarchy.cut, origins):
            numbered = past.set_axis(pd.RangeIndex(past.shape[1], name="id"), axis=1)
            rows = numbered.melt(ignore_index=False, value_name="y").reset_index()
            yield "daily", f"{name} {future.index[0].date()}", rows, future.to_numpy().T


def run(variant: str, rows: pd.DataFrame, futures: Values) -> dict[str, float]:
    """Each series' pinball loss is taken over its mean absolute change."""
    quantiles = np.zeros((len(QUANTILES), *futures.shape))
    with ExitStack() as stack:
        for change in [(learning, "_FEWEST_SERIES", np.inf), *VARIANTS[variant]]:
            stack.enter_context(patch.object(*change))
        forecaster = sbnn.Forecaster("t", "y", by="id", calendar="own").fit(rows)
        for found in forecaster.answers(futures.shape[1]).forecasts():
            own = found.predictive.ppf(QUANTILES[:, None])
            quantiles[:, found.at] = own.reshape(len(QUANTILES), len(found.at), -1)
    scales = rows.groupby("id")["y"].agg(lambda y: y.diff().abs().mean()).to_numpy()
    misses = futures - quantiles
    losses = np.mean(misses * (QUANTILES[:, None, None] - (misses < 0)), axis=(0, 2))
    covered = (quantiles[0] <= futures) & (futures <= quantiles[-1])
    return {"pinball": np.mean(losses[scales > 0] / scales[scales > 0]), "coverage": covered.mean()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    every = list(cases())
    for variant in sys.argv[1:] or VARIANTS:
        for step, name, rows, futures in every:
            case = {"variant": variant, "step": step, "data": name}
            recorded("forecast_ablation", case, run, variant, rows, futures)
