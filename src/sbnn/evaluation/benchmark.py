"""The standard protocol on the UCI sets, with a record on disk that lets a run resume."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from sbnn.distributions import Predictive, score
from sbnn.errors import InputError, listed
from sbnn.estimators import SBNNRegressor
from sbnn.evaluation.splits import SHIFTS, named_split
from sbnn.evaluation.uci import SETS, SMALL, load_uci
from sbnn.files import atomic_path
from sbnn.settings import Report
from sbnn.shapes import Vector

Method = Callable[[pd.DataFrame, Vector, pd.DataFrame], Predictive]
FIGURES = ["rmse", "ll", "crps", "coverage", "seconds"]
Splits = Sequence[int] | None


def sbnn_method(recipe: str) -> Method:
    model = SBNNRegressor(recipe=recipe, random_state=0)
    return lambda X_train, y_train, X_test: model.fit(X_train, y_train).predict_dist(X_test)


def run_benchmark(
    names: list[str], splits: Splits, shifted: bool, recipe: str, folder: Path, report: Report
) -> pd.DataFrame:
    """Means and standard errors for each set. Splits already in `folder` are not run again."""
    chosen = [name.lower() for name in names] or list(SMALL if shifted else SETS)
    if unknown := [name for name in chosen if name not in SETS]:
        raise InputError(f"Unknown data set {listed(unknown)}. The sets are {listed(SETS)}.")
    cases = [(n, split) for n in dict.fromkeys(chosen) for split in _splits(n, splits, shifted)]
    data, method, records = {name: load_uci(name) for name in chosen}, sbnn_method(recipe), []
    for at, (name, split) in enumerate(cases):
        report(f"{name}, split {split}", at / len(cases))
        X, y = data[name]
        records.append(run_split(folder, recipe, method, name, pd.DataFrame(X), y, split))
    return summarise(records)


def _splits(name: str, splits: Splits, shifted: bool) -> list[str]:
    count = 5 if name == "protein" else 20
    if splits and max(splits) >= count:
        raise InputError(f"{name} has the splits 0 to {count - 1}, and no split {max(splits)}.")
    standard = splits or ([] if shifted else range(count))
    return [*map(str, standard), *(SHIFTS if shifted else ())]


def run_split(
    folder: Path, label: str, method: Method, name: str, X: pd.DataFrame, y: Vector, split: str
) -> dict[str, Any]:
    """The scores of one fit, read from `folder` if an earlier run got that far."""
    path = folder / f"{label}.{name}.{split}.json"
    if not path.exists():
        train, test = named_split(X.select_dtypes("number").to_numpy(float), y, split)
        started = time.perf_counter()
        predictive = method(X.iloc[train], y[train], X.iloc[test])
        seconds = time.perf_counter() - started
        case = {"method": label, "data": name, "split": split, "seconds": seconds}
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
