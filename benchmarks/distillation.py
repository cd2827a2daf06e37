"""The compact model as it is saved, beside the exact posterior of the same fit.

    python -m benchmarks.distillation [SUITE or TABLE...]

Each fit has one core. On the first fold of a real table, predictions are timed beside CatBoost's.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import sbnn
from benchmarks import real_tables, targets
from benchmarks.records import recorded
from benchmarks.serving import median_seconds
from benchmarks.suite import Fold, folds
from sbnn.evaluation import uci
from sbnn.evaluation.splits import SHIFTS, named_split
from sbnn.model.model import Model
from sbnn.recipes import stages

SMALL_SPLITS, TIMED_ROWS = 5, 50_000


def cases() -> Iterator[tuple[str, str, int, Fold]]:
    """The suite, the table, a number for the split, and the rows."""
    for name in uci.SETS:
        X, y = uci.load_uci(name)
        for at in range(SMALL_SPLITS if name in uci.SMALL else 1):
            train, test = named_split(X, y, str(at))
            yield "uci", name, at, Fold(X[train], y[train], X[test], y[test])
        for shift in SHIFTS if name in uci.SMALL else ():
            train, test = named_split(X, y, shift)
            for seed in range(3):
                rows = np.random.default_rng(seed).permutation(train)
                yield "shifted", f"{name}, {shift}", seed, Fold(X[rows], y[rows], X[test], y[test])
    for name, table in real_tables.TABLES.items():
        yield from (("real", name, at, fold) for at, fold in folds(table))
    for name, table in targets.CLASSES.items():
        yield from (("classes", name, at, fold) for at, fold in islice(folds(table), 1))


def scores(model: Model, fold: Fold) -> dict[str, float]:
    predictive, y = model.predictive(model.schema.cells(fold.X_test)), np.asarray(fold.y_test)
    if classes := model.summary.classes:
        return {"ll": predictive.logpdf(pd.Index(classes).get_indexer(y)).mean()}
    predicted = predictive.mean(), predictive.ppf(real_tables.LEVELS[:, None])
    figures = real_tables.scores(fold._replace(y_test=pd.Series(y)), predicted)
    return figures | {"ll": predictive.logpdf(y).mean()}


def rate_over_cat_boosts(model: sbnn.SBNNRegressor, fold: Fold) -> float:
    """Its thousand trees take about as long to ask, however many rows they were fitted on."""
    from catboost import CatBoostRegressor

    def readable(X: pd.DataFrame) -> pd.DataFrame:
        X = X.astype(dict.fromkeys(X.select_dtypes("datetime"), "int64"))
        return X.astype(dict.fromkeys(words, str)).fillna(dict.fromkeys(words, ""))

    words = list(fold.X.select_dtypes(exclude=["number", "bool", "datetime"]))
    peer = CatBoostRegressor(verbose=False, allow_writing_files=False, thread_count=1)
    peer.fit(readable(fold.X[:2000]), fold.y[:2000], cat_features=words)
    ours = fold.X_test.sample(TIMED_ROWS, replace=True, random_state=0)
    theirs = readable(ours)
    works = lambda: peer.predict(theirs, thread_count=1), lambda: model.predict(ours, True)
    return float(np.divide(*median_seconds(*works, repeats=3)))


def run(suite: str, at: int, fold: Fold) -> dict[str, float]:
    kind = sbnn.SBNNClassifier if suite == "classes" else sbnn.SBNNRegressor
    model, times = kind(n_jobs=1, random_state=at * (suite == "shifted")), [time.process_time()]

    def compact(*arguments, stage=stages.compact):
        times.append(time.process_time())
        return stage(*arguments)

    with patch.object(stages, "compact", compact):
        model.fit(fold.X, fold.y)
    exact_seconds, seconds = np.diff([*times, time.process_time()])
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        loaded, megabytes = sbnn.load(path), path.stat().st_size / 1e6
    exact = scores(model.with_rows_.only, fold) | {"seconds": exact_seconds}
    figures = scores(loaded.model_, fold) | {"seconds": seconds, "megabytes": megabytes}
    if suite == "real" and not at:
        figures["rate"] = rate_over_cat_boosts(loaded, fold)
    return figures | {f"exact_{name}": value for name, value in exact.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for suite, name, at, fold in cases():
        if not sys.argv[1:] or {suite, name} & set(sys.argv):
            recorded(
                "distillation", {"suite": suite, "data": name, "split": at}, run, suite, at, fold
            )
