"""A million rows on whatever device JAX finds, at the default batch size and at a large one.

python -m benchmarks.device
JAX_PLATFORMS=cpu python -m benchmarks.device
"""

import time

import numpy as np

from benchmarks.large_table import large_table
from benchmarks.records import recorded
from sbnn import SBNNRegressor
from sbnn.training.devices import describe


def run(settings: dict[str, int]) -> dict[str, float]:
    (X, y, _), (X_test, y_test, truth) = (
        large_table(1_000_000, seed=0),
        large_table(100_000, seed=1),
    )
    SBNNRegressor(random_state=0, **settings | {"max_steps": 1}).fit(X, y)
    started = time.perf_counter()
    model = SBNNRegressor(random_state=0, **settings).fit(X, y)
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "below_truth": np.mean(truth - model.predict_dist(X_test).logpdf(y_test)),
    }


if __name__ == "__main__":
    for name, settings in {
        "default": {},
        "batch 8192, 2000 steps": {"batch_size": 8192, "max_steps": 2000},
    }.items():
        recorded("device", {"device": describe(), "settings": name}, run, settings)
