"""Time and memory for up to 10,000 daily series of two years, each in a process of its own.

python -m benchmarks.many_series [COUNT...]
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import sbnn
from benchmarks.records import recorded
from sbnn.shapes import Values

DAYS, HORIZON = 730, 28
STAGES = "fit", "update", "forecast", "sum"


def sales(count: int) -> Values:
    """Counts from a few a month to hundreds a day, with two seasons and a wandering level."""
    rng, days = np.random.default_rng(0), np.arange(DAYS + HORIZON)
    logs = rng.normal(1.5, 1.8, (count, 1)) + rng.normal(0, 0.01, (count, len(days))).cumsum(axis=1)
    for period in (7, 365.25):
        logs += rng.uniform(0, 0.4, (count, 1)) * np.sin(2 * np.pi * days / period)
    return rng.poisson(np.exp(logs) * rng.gamma(20, 1 / 20, logs.shape))


def measure(count: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    past, later = np.split(sales(count), [DAYS], axis=1)
    days = np.tile(pd.date_range("2023", periods=DAYS), count)
    table = pd.DataFrame({"id": np.repeat(np.arange(count), DAYS), "t": days, "y": past.ravel()})
    last_week, clock = table["t"] > table["t"].max() - pd.Timedelta(days=7), [time.perf_counter()]
    forecaster = sbnn.Forecaster("t", "y", by="id").fit(table[~last_week])
    clock.append(time.perf_counter())
    forecaster.update(table[last_week])
    clock.append(time.perf_counter())
    future, y = forecaster.predict(HORIZON), later.ravel()
    clock.append(time.perf_counter())
    forecaster.total(HORIZON, sum_by=[])
    clock.append(time.perf_counter())
    return {
        **dict(zip(STAGES, np.diff(clock).tolist(), strict=True)),
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "coverage": float(np.mean((future["y_lower"] <= y) & (y <= future["y_upper"]))),
    }


def in_new_process(count: int) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, count).result()


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (1000, 10_000)):
        recorded("many_series", {"series": count}, in_new_process, count)
