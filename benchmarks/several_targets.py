"""One joint model beside a model for each target, and a censored target beside the same uncensored.

python -m benchmarks.several_targets
"""

import time
import warnings
from typing import Any

import numpy as np

from benchmarks.records import recorded
from benchmarks.suite import Fold, Table, folds
from sbnn import SBNNRegressor

TABLES = {
    "meats": Table("modeldata", "meats", "water protein fat"),
    "cars": Table("ggplot2", "mpg", "cty hwy"),
}
CENSORED_SEEDS = 10


def timed(X: Any, y: Any) -> tuple[SBNNRegressor, float]:
    started = time.perf_counter()
    return SBNNRegressor(random_state=0).fit(X, y), time.perf_counter() - started


def compared(fold: Fold) -> dict[str, Any]:
    """Mean squared errors by target. *Hidden* keeps the last target in every tenth row alone."""
    X, y, X_test, y_test = fold
    last, kept = y.columns[-1], np.arange(len(y)) % 10 == 0
    hidden = timed(X, y.assign(**{last: y[last].where(kept)}))[0].predict(X_test)[:, -1]
    few = timed(X[kept], y[last][kept])[0].predict(X_test)
    # The fits above have compiled both programs.
    (joint, seconds), alone = timed(X, y), [timed(X, y[name]) for name in y]
    joint_means = np.c_[joint.predict(X_test), hidden]
    own_means = np.column_stack([*(model.predict(X_test) for model, _ in alone), few])
    truth = np.c_[y_test, y_test[last]]
    return {
        "targets": [*y.columns, f"{last}, nine tenths hidden"],
        "joint": np.mean((joint_means - truth) ** 2, axis=0).tolist(),
        "alone": np.mean((own_means - truth) ** 2, axis=0).tolist(),
        "time": seconds / np.mean([own for _, own in alone]),
    }


def censored(seed: int, hide: bool) -> dict[str, float]:
    """500 rows of a known function, of which half lie under a limit of their own."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (3500, 3))
    truth = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2
    y, limit = truth + 0.3 * rng.standard_normal(3500), rng.normal(0, 0.7, 500)
    under = hide & (y[:500] < limit)
    model = SBNNRegressor(random_state=0)
    model.fit(X[:500], np.where(under, limit, y[:500]), censored=-1 * under)
    errors, (lower, upper) = model.predict(X[500:]) - truth[500:], model.predict_interval(X[500:]).T
    coverage = np.mean((lower <= y[500:]) & (y[500:] <= upper))
    return {"bias": errors.mean(), "rmse": np.sqrt(np.mean(errors**2)), "coverage": coverage}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, table in TABLES.items():
        for k, fold in folds(table):
            recorded("several", {"data": name, "fold": k}, compared, fold)
    for seed in range(CENSORED_SEEDS):
        for hide in (False, True):
            recorded("censored", {"seed": seed, "censored": hide}, censored, seed, hide)
