"""NGBoost with a normal distribution."""

import pandas as pd
from ngboost import NGBRegressor

from benchmarks.peers.common import Gaussians, Target, encode, hold_out, standardised


@standardised
def predict(X_train: pd.DataFrame, y_train: Target, X_test: pd.DataFrame) -> Gaussians:
    X, X_new = encode(X_train, X_test)
    settings = {"learning_rate": 0.02, "random_state": 0, "verbose": False}
    X_grow, X_check, y_grow, y_check = hold_out(X, y_train)
    pilot = NGBRegressor(n_estimators=2000, **settings)
    pilot.fit(X_grow, y_grow, X_check, y_check, early_stopping_rounds=50)
    model = NGBRegressor(n_estimators=pilot.best_val_loss_itr + 1, **settings)
    normal = model.fit(X, y_train).pred_dist(X_new)
    return normal.loc, normal.var
