"""Scoring methods split by split, with a record on disk that lets a run resume."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from sbnn.errors import InputError
from sbnn.evaluation.splits import SHIFTS, named_split
from sbnn.files import atomic_path
from sbnn.predictive import Predictive
from sbnn.predictive.scores import score
from sbnn.shapes import Vector

Method = Callable[[pd.DataFrame, Vector, pd.DataFrame], Predictive]
FIGURES = ["rmse", "ll", "crps", "coverage", "seconds"]


def run_split(
    folder: Path,
    method_name: str,
    method: Method,
    name: str,
    X: pd.DataFrame,
    y: Vector,
    split: str,
) -> dict[str, Any]:
    """The scores of one fit, read from `folder` if an earlier run got that far."""
    path = folder / f"{method_name}.{name}.{split}.json"
    if not path.exists():
        train, test = named_split(X.select_dtypes("number").to_numpy(float), y, split)
        started = time.perf_counter()
        predictive = method(X.iloc[train], y[train], X.iloc[test])
        seconds = time.perf_counter() - started
        case = {"method": method_name, "data": name, "split": split, "seconds": seconds}
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps(case | asdict(score(predictive, y[test]))))
    try:
        return json.loads(path.read_text())
    except ValueError as error:
        raise InputError(f"{path} is damaged. Delete it to run that split again.") from error


def summarise(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Means and standard errors over the standard splits; each shifted split stands alone."""
    runs = pd.DataFrame(records)
    runs["kind"] = runs["split"].where(runs["split"].isin(SHIFTS), "standard")
    cases = runs.groupby(["data", "kind", "method"], sort=False)[FIGURES]
    parts = [cases.size().rename("splits"), cases.mean(), cases.sem().add_suffix("_se")]
    return pd.concat(parts, axis=1).reset_index()
