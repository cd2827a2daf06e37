"""A table at each stated limit, and a million rows with many levels beside CatBoost.

    python -m benchmarks.limits [CASE...]

Each case has a process of its own. sbnn may allocate at most `CAP` bytes, under which CatBoost
aborts.
"""

import json
import os
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import sbnn
from benchmarks.large_table import large_table
from benchmarks.records import recorded
from sbnn import limits
from sbnn.encoding.categories import ONE_HOT_LEVELS

CAP, TESTED = 6 * 10**9, 1000
Made = tuple[pd.DataFrame, np.ndarray]


def plain(rows: int) -> Made:
    X, y, _ = large_table(rows + TESTED, seed=0)
    return pd.DataFrame(X).add_prefix("x"), y


def levels(rows: int, count: int, columns: int = 1) -> Made:
    """The first column's levels have effects of spread 2."""
    (X, y), rng = plain(rows), np.random.default_rng(1)
    codes = rng.integers(count, size=(columns, len(y)))
    names = [f"k{level}" for level in range(count)]
    made = {f"c{at}": pd.Categorical.from_codes(own, names) for at, own in enumerate(codes)}
    return X.assign(**made), y + rng.normal(0, 2, count)[codes[0]]


def columns() -> Made:
    X, y = plain(2000)
    noise = np.random.default_rng(1).random((len(y), limits.COLUMNS - X.shape[1]))
    return X.join(pd.DataFrame(noise).add_prefix("n")), y


def targets() -> Made:
    X, y = plain(2000)
    return X, y[:, None] + X.to_numpy() @ np.random.default_rng(1).normal(
        0, 5, (10, limits.TARGETS)
    )


def classes() -> Made:
    X, y = plain(5000)
    return X, pd.qcut(y, limits.CLASSES, labels=False)


def cat_boost() -> Any:
    from catboost import CatBoostRegressor

    return CatBoostRegressor(
        cat_features=["c0"],
        thread_count=len(os.sched_getaffinity(0)),
        verbose=False,
        allow_writing_files=False,
    )


regressor = partial(sbnn.SBNNRegressor, random_state=0)
CASES: dict[str, tuple[Callable[[], Made], Callable[[], Any]]] = {
    "100,000 levels": (partial(levels, 10**6, 10**5), regressor),
    "100,000 levels, CatBoost": (partial(levels, 10**6, 10**5), cat_boost),
    "a million levels": (partial(levels, 3 * 10**6, limits.LEVELS), regressor),
    "5,000 columns": (columns, regressor),
    "20,000 columns and levels": (partial(levels, 10_000, ONE_HOT_LEVELS, 49), regressor),
    "32 targets": (targets, regressor),
    "100 classes": (classes, partial(sbnn.SBNNClassifier, random_state=0)),
}


def measure(case: str) -> dict[str, float]:
    if CASES[case][1] is not cat_boost:
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    warnings.simplefilter("ignore")
    (X, y), model = (make() for make in CASES[case])
    started = time.perf_counter()
    model.fit(X[:-TESTED], y[:-TESTED])
    figures = {
        "rows": len(y) - TESTED,
        "seconds": time.perf_counter() - started,
        "rmse": float(np.sqrt(np.mean((model.predict(X[-TESTED:]) - y[-TESTED:]) ** 2))),
        "spread": float(y.std(axis=0).mean()),
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }
    if isinstance(model, sbnn.SBNNRegressor):
        lower, upper = np.moveaxis(model.predict_interval(X[-TESTED:]), -1, 0)
        figures["coverage"] = float(np.mean((lower <= y[-TESTED:]) & (y[-TESTED:] <= upper)))
    return figures


def in_new_process(case: str) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.limits", "--measure", case]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2])))
    else:
        for case in sys.argv[1:] or CASES:
            recorded("limits", {"case": case}, in_new_process, case)
