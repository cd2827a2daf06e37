"""Fit times beside the deep ensemble's, and the paper's step beside eager PyTorch's.

    python -m benchmarks.speed

Run it on a quiet machine. Both sides may use every core.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import pandas as pd

from benchmarks.records import recorded
from sbnn.evaluation import uci
from sbnn.evaluation.splits import standard_split
from sbnn.shapes import Features, Vector


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def training_rows(name: str) -> tuple[Features, Vector]:
    X, y = uci.load_uci(name)
    train = standard_split(len(y), 0).train
    return X[train], y[train]


def fit(method: str, name: str, max_steps: int | None = None, recipe: str = "default") -> None:
    X, y = training_rows(name)
    if method == "sbnn":
        from sbnn import SBNNRegressor

        SBNNRegressor(random_state=0, max_steps=max_steps, recipe=recipe).fit(X, y)
    else:
        from benchmarks.peers import deep_ensemble

        deep_ensemble.predict(pd.DataFrame(X), y, pd.DataFrame(X[:1]))


def compiled_fit(name: str) -> dict[str, float]:
    fit("sbnn", name, max_steps=1)
    return {method: seconds(partial(fit, method, name)) for method in ("sbnn", "peer")}


def first_fit(name: str) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.speed", name]
    return {
        m: seconds(partial(subprocess.run, [*command, m], check=True)) for m in ("sbnn", "peer")
    }


def paper_steps(name: str) -> dict[str, float]:
    """Seconds for a thousand steps, without the prior's fit or compilation."""
    import torch

    from benchmarks.peers import paper_step

    X, y = (torch.tensor((a - a.mean(0)) / a.std(0)).float() for a in training_rows(name))
    _, short, long = (
        seconds(partial(fit, "sbnn", name, steps, "paper")) for steps in (1, 1000, 11_000)
    )
    return {"sbnn": (long - short) / 10, "peer": seconds(partial(paper_step.train, X, y, 3000)) / 3}


if __name__ == "__main__":
    if sys.argv[1:]:
        fit(sys.argv[2], sys.argv[1])
    else:
        recorded("speed", {"work": "paper's step", "data": "boston"}, paper_steps, "boston")
        for name in ("yacht", "concrete", "power"):
            recorded("speed", {"work": "first fit", "data": name}, first_fit, name)
        for name in uci.SETS:
            recorded("speed", {"work": "compiled fit", "data": name}, compiled_fit, name)
