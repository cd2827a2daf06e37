"""Linear models and boosted trees. Trees stop early on the last 15% of the rows, and are then
refitted on all."""

import os
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.suite import Fold
from sbnn.shapes import Vector

# Means, and the log-probability of each test row.
Counted = tuple[Vector, Vector]
# Means and, if the method has them, quantiles.
Predicted = tuple[Vector, Float[np.ndarray, "levels rows"] | None]
ClassProbabilities = Float[np.ndarray, "rows classes"]


def lightgbm(fold: Fold, exposure: str | None, objective: str) -> Counted:
    """Its log-probability is a Poisson's, as it fits no dispersion."""
    mean = _lightgbm(fold, exposure, objective=objective)
    return mean, stats.poisson.logpmf(fold.y_test, mean)


def lightgbm_quantiles(fold: Fold, levels: Vector) -> Predicted:
    quantiles = [_lightgbm(fold, None, objective="quantile", alpha=level) for level in levels]
    return _lightgbm(fold, None, objective="regression"), np.sort(quantiles, axis=0)


def cat_boost_means(fold: Fold, levels: Vector) -> Predicted:
    from catboost import CatBoostRegressor

    model, X_test = _cat_boost(CatBoostRegressor, fold)
    return model.predict(X_test), None


def ridge(fold: Fold, levels: Vector) -> Predicted:
    """With the penalty that cross-validates best."""
    X, X_test = map(_without_dates, fold[::2])
    search = GridSearchCV(Ridge(), {"alpha": np.logspace(-1, 3, 5)}, cv=5)
    return make_pipeline(_encoder(X, sparse=True), search).fit(X, fold.y).predict(X_test), None


def negative_binomial(fold: Fold, exposure: str | None) -> Counted:
    import statsmodels.api as sm

    sizes = [part[exposure].to_numpy(float) if exposure else None for part in fold[::2]]
    X, X_test = (part.drop(columns=exposure or []) for part in fold[::2])
    encoder, y = _encoder(X, "first").fit(X), fold.y.to_numpy(float)
    x, x_test = (
        sm.add_constant(encoder.transform(part), has_constant="add") for part in (X, X_test)
    )
    start = sm.GLM(y, x, sm.families.NegativeBinomial(alpha=1.0), exposure=sizes[0]).fit().params
    model = sm.NegativeBinomial(y, x, exposure=sizes[0]).fit(np.r_[start, 1], maxiter=500, disp=0)
    mean, shape = model.predict(x_test, exposure=sizes[1]), 1 / max(model.params[-1], 1e-8)
    return mean, stats.nbinom.logpmf(fold.y_test, shape, shape / (shape + mean))


def cat_boost(fold: Fold) -> ClassProbabilities:
    from catboost import CatBoostClassifier

    # With its defaults, one fold of 32 classes ran for over 20 minutes.
    coarse = {"border_count": 32, "one_hot_max_size": 16} if fold.y.nunique() > 10 else {}
    model, X_test = _cat_boost(CatBoostClassifier, fold, **coarse)
    return model.predict_proba(X_test)


def logistic_regression(fold: Fold) -> ClassProbabilities:
    """With the penalty that cross-validates best."""
    search = LogisticRegressionCV(Cs=np.logspace(-3, 3, 13), scoring="neg_log_loss", max_iter=500)
    return make_pipeline(_encoder(fold.X), search).fit(fold.X, fold.y).predict_proba(fold.X_test)


def _lightgbm(fold: Fold, exposure: str | None, **settings: Any) -> Vector:
    import lightgbm as lgb

    both = _without_dates(pd.concat([fold.X, fold.X_test]))
    sizes = both.pop(exposure).to_numpy(float) if exposure else np.ones(len(both))
    both = both.astype(dict.fromkeys(_words(both), "category"))
    both.columns = list(map(str, range(both.shape[1])))
    rows, cut = len(fold.y), int(0.85 * len(fold.y))
    rates = fold.y.to_numpy() / sizes[:rows]

    def some(at: slice) -> lgb.Dataset:
        return lgb.Dataset(both[at], rates[at], weight=sizes[at])

    settings |= {"learning_rate": 0.05, "verbose": -1, "seed": 0}
    settings["min_data_in_leaf"] = min(20, rows // 15)
    stopping: Any = [lgb.early_stopping(100, verbose=False)]
    checked = [some(slice(cut, rows))]
    pilot = lgb.train(settings, some(slice(cut)), 1500, checked, callbacks=stopping)
    model = lgb.train(settings, some(slice(rows)), pilot.best_iteration)
    return model.predict(both[rows:]) * sizes[rows:]


def _cat_boost(kind: Any, fold: Fold, **settings: Any) -> tuple[Any, pd.DataFrame]:
    """The fitted model, and the test rows as it reads them."""
    X, X_test = map(_without_dates, fold[::2])
    words, cut = _words(X), int(0.85 * len(X))
    X, X_test = (
        part.astype(dict.fromkeys(words, str)).fillna(dict.fromkeys(words, ""))
        for part in (X, X_test)
    )
    settings |= {"cat_features": words, "verbose": 0, "allow_writing_files": False}
    settings["learning_rate"] = 0.05 if len(X) < 5000 else 0.08
    settings["thread_count"] = len(os.sched_getaffinity(0))
    pilot = kind(2000, early_stopping_rounds=100, **settings)
    pilot.fit(X[:cut], fold.y[:cut], eval_set=(X[cut:], fold.y[cut:]))
    return kind(pilot.best_iteration_ + 1, **settings).fit(X, fold.y), X_test


def _without_dates(X: pd.DataFrame) -> pd.DataFrame:
    """Each becomes its days, its weekday and its day of the year."""
    for name, dates in X.select_dtypes("datetime").items():
        parts = {"": (dates - pd.Timestamp(0)).dt.days, " weekday": dates.dt.weekday}
        X = X.assign(**{name + n: own for n, own in (parts | {" day": dates.dt.dayofyear}).items()})
    return X


def _words(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes(exclude=["number", "bool"]))


def _encoder(X: pd.DataFrame, drop: str | None = None, sparse: bool = False) -> ColumnTransformer:
    levels = OneHotEncoder(drop=drop, handle_unknown="ignore", sparse_output=sparse)
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    return ColumnTransformer([("levels", levels, _words(X))], remainder=numbers)
