"""Growth with the number of rows, beside CatBoost and GPyTorch's variational GP.

    python -m benchmarks.scale

Each case has a process of its own, so that its peak memory is its own. "sbnn fit" is the command
reading a file, and the others fit arrays. Run it on a quiet machine.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

import sbnn
from benchmarks.large_table import large_table
from benchmarks.records import recorded
from benchmarks.speed import seconds
from sbnn.shapes import Features, Vector

Predict = Callable[[Features], tuple[Vector, Vector]]
CASES = [
    *(("sbnn", rows) for rows in (5_000, 10_000, 100_000, 1_000_000)),
    ("CatBoost", 1_000_000),
    ("GPyTorch", 1_000_000),
    ("sbnn fit, sorted Parquet", 10_000_000),
    ("sbnn fit, CSV", 10_000_000),
]


def fit_arrays(method: str, X: Features, y: Vector) -> Predict:
    if method == "sbnn":
        model = sbnn.SBNNRegressor(random_state=0).fit(X, y)
        return lambda x: model.predict(x, return_std=True)
    if method == "CatBoost":
        from catboost import CatBoostRegressor

        boosted = CatBoostRegressor(
            loss_function="RMSEWithUncertainty", verbose=False, allow_writing_files=False
        ).fit(X, y)
        return lambda x: tuple(boosted.predict(x).T ** [[1], [0.5]])

    import torch

    from benchmarks.peers.gaussian_process import fit_variational

    def scaled(x: Features) -> torch.Tensor:
        return torch.tensor((x - 0.5) * 12**0.5).float()

    center, scale = y.mean(), y.std()
    process = fit_variational(scaled(X), torch.tensor((y - center) / scale).float())

    @torch.no_grad()
    def predict(x: Features) -> tuple[Vector, Vector]:
        parts = [process.likelihood(process(part)) for part in scaled(x).split(2048)]
        mean, std = (
            torch.cat([getattr(p, name) for p in parts]).numpy() for name in ("mean", "stddev")
        )
        return center + scale * mean, scale * std

    return predict


def fit_file(method: str, rows: int, folder: Path) -> tuple[Predict, float, int]:
    def frame(part: int) -> pd.DataFrame:
        X, y, _ = large_table(rows // 10, seed=10 + part)
        return pd.DataFrame(X).add_prefix("x").assign(y=y).round(5)

    path = folder / ("rows.csv" if "CSV" in method else "rows.parquet")
    # In a process of its own, since a child starts with its parent's peak memory.
    if not (writer := os.fork()):
        table = pd.concat(map(frame, range(10)))
        table = table.sort_values("y") if "sorted" in method else table
        (table.to_csv if "CSV" in method else table.to_parquet)(path, index=False)
        os._exit(0)
    os.waitpid(writer, 0)
    command = [sys.executable, "-m", "sbnn", "fit", path, "--target", "y", "-o", folder / "model"]
    started = timeit.default_timer()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise RuntimeError(f"sbnn fit ended with status {status}")
    elapsed, model = timeit.default_timer() - started, sbnn.load(folder / "model")
    return lambda x: model.predict(x, return_std=True), elapsed, usage.ru_maxrss


def measure(method: str, rows: int) -> dict[str, float]:
    if method.startswith("sbnn fit"):
        with tempfile.TemporaryDirectory() as folder:
            predict, elapsed, kilobytes = fit_file(method, rows, Path(folder))
    else:
        (X, y, _), started = large_table(rows, seed=0), timeit.default_timer()
        predict = fit_arrays(method, X, y)
        elapsed = timeit.default_timer() - started
        kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    X, y, truth = large_table(200_000, seed=1)
    return {
        "seconds": elapsed,
        "gigabytes": kilobytes * 1024 / 1e9,
        "ll": float(np.mean(norm(*predict(X)).logpdf(y))),
        "true_ll": float(truth.mean()),
        "rows_per_second": len(X) / seconds(lambda: predict(X)),
        "one_row_ms": 1000
        * float(np.median(timeit.repeat(lambda: predict(X[:1]), number=1, repeat=300))),
    }


def in_new_process(method: str, rows: int) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.scale", method, str(rows)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    else:
        for method, rows in CASES:
            recorded("scale", {"method": method, "rows": rows}, in_new_process, method, rows)
