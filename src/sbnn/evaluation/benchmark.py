"""The standard protocol on the UCI sets."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sbnn.errors import InputError, listed
from sbnn.estimator import SBNNRegressor
from sbnn.evaluation.runs import Method, run_split, summarise
from sbnn.evaluation.splits import SHIFTS
from sbnn.evaluation.uci import SETS, SMALL, load_uci


def sbnn_method(recipe: Any, **settings: Any) -> Method:
    model = SBNNRegressor(recipe=recipe, random_state=0, **settings)
    return lambda X_train, y_train, X_test: model.fit(X_train, y_train).predict_dist(X_test)


def run_benchmark(
    names: Sequence[str],
    splits: Sequence[int] | None,
    shifted: bool,
    recipe: str,
    folder: Path,
    report: Callable[[str, float], None],
) -> pd.DataFrame:
    """Means and standard errors for each set. Splits already in `folder` are not run again."""
    chosen = [name.lower() for name in names] or list(SMALL if shifted else SETS)
    if unknown := [name for name in chosen if name not in SETS]:
        raise InputError(f"Unknown data set {listed(unknown)}. The sets are {listed(SETS)}.")
    cases = [
        (name, split) for name in dict.fromkeys(chosen) for split in _splits(name, splits, shifted)
    ]
    data, records = {name: load_uci(name) for name in chosen}, []
    for at, (name, split) in enumerate(cases):
        report(f"{name}, split {split}", at / len(cases))
        X, y = data[name]
        records.append(
            run_split(folder, recipe, sbnn_method(recipe), name, pd.DataFrame(X), y, split)
        )
    return summarise(records)


def _splits(name: str, splits: Sequence[int] | None, shifted: bool) -> list[str]:
    count = SETS[name].splits
    if splits and max(splits) >= count:
        raise InputError(f"{name} has the splits 0 to {count - 1}, and no split {max(splits)}.")
    standard = splits or ([] if shifted else range(count))
    return [*map(str, standard), *(SHIFTS if shifted else ())]
