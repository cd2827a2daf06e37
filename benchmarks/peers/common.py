"""What the peers share: the encoding of a table, and the form of an answer."""

from collections.abc import Callable
from functools import wraps

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sbnn.distributions import Link, Predictive

Rows = Float[np.ndarray, "rows features"]
Target = Float[np.ndarray, " rows"]
Gaussians = tuple[Float[np.ndarray, "rows members"], Float[np.ndarray, "rows members"]]
Peer = Callable[[pd.DataFrame, Target, pd.DataFrame], Predictive]


def standardised(fit: Callable[[pd.DataFrame, Target, pd.DataFrame], Gaussians]) -> Peer:
    """Give `fit` a standardised target, and read its means and variances as an even mixture."""

    @wraps(fit)
    def predict(X_train: pd.DataFrame, y_train: Target, X_test: pd.DataFrame) -> Predictive:
        link = Link(float(y_train.mean()), float(y_train.std()))
        answer = fit(X_train, link.to_latent(y_train), X_test)
        means, variances = (np.asarray(part, float).reshape(len(X_test), -1) for part in answer)
        location = means.mean(axis=1)
        weights = np.full(means.shape, 1 / means.shape[1])
        offsets = means - location[:, None]
        return Predictive(location, np.zeros_like(location), weights, offsets, variances, link)

    return predict


def encode(X_train: pd.DataFrame, X_test: pd.DataFrame) -> tuple[Rows, Rows]:
    """Numbers standardised, with a median and an indicator for gaps; text one-hot."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (levels, make_column_selector(dtype_exclude="number")),
    )
    return encoder.fit_transform(X_train), encoder.transform(X_test)


def hold_out(X: Rows | pd.DataFrame, y: Target) -> list:
    """The rows on which a booster grows, and the 15% on which it picks its number of trees."""
    return train_test_split(X, y, test_size=0.15, random_state=0)
