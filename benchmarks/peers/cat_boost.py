"""CatBoost with `RMSEWithUncertainty`, reading text columns and gaps in its own way."""

import pandas as pd
from catboost import CatBoostRegressor

from benchmarks.peers.common import Gaussians, Target, hold_out, standardised


@standardised
def predict(X_train: pd.DataFrame, y_train: Target, X_test: pd.DataFrame) -> Gaussians:
    text = list(X_train.select_dtypes(exclude="number"))
    X, X_new = (table.fillna(dict.fromkeys(text, "")) for table in (X_train, X_test))
    settings = {
        "loss_function": "RMSEWithUncertainty",
        "learning_rate": 0.03,
        "cat_features": text,
        "thread_count": 1,
        "random_seed": 0,
        "verbose": False,
        "allow_writing_files": False,
    }
    X_grow, X_check, y_grow, y_check = hold_out(X, y_train)
    pilot = CatBoostRegressor(iterations=3000, early_stopping_rounds=100, **settings)
    pilot.fit(X_grow, y_grow, eval_set=(X_check, y_check))
    model = CatBoostRegressor(iterations=pilot.get_best_iteration() + 1, **settings)
    mean, variance = model.fit(X, y_train).predict(X_new).T
    return mean, variance
