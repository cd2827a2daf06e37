"""Accuracy beside the peers, on the UCI sets.

    python -m benchmarks.side_by_side [METHOD...]

Each fit is kept in `results/`, so a run resumes. `benchmarks.tables` prints the outcome.
"""

import importlib
import sys
from collections.abc import Iterator

import pandas as pd

from benchmarks.records import RESULTS
from sbnn.evaluation import uci
from sbnn.evaluation.benchmark import Method, run_split
from sbnn.evaluation.splits import SHIFTS
from sbnn.shapes import Vector

PEERS = ("cat_boost", "ng_boost", "deep_ensemble", "gaussian_process")
SMALL_SPLITS = ("0", "1", "2", "3", "4")


def cases() -> Iterator[tuple[str, pd.DataFrame, Vector, tuple[str, ...]]]:
    for name in uci.SETS:
        X, y = uci.load_uci(name)
        yield name, pd.DataFrame(X), y, SMALL_SPLITS + SHIFTS if name in uci.SMALL else ("0",)


def method(name: str) -> Method:
    if name == "default":
        return importlib.import_module("sbnn.evaluation.benchmark").sbnn_method(name)
    return importlib.import_module(f"benchmarks.peers.{name}").predict


if __name__ == "__main__":
    for name, X, y, splits in cases():
        for chosen in sys.argv[1:] or ("default", *PEERS):
            for split in splits:
                print(run_split(RESULTS, chosen, method(chosen), name, X, y, split), flush=True)
