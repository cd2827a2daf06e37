"""What a sceptical colleague would try instead, each with Gaussian intervals of one width."""

from collections.abc import Callable

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict

from sbnn.evaluation.splits import cross_validation
from sbnn.predictive import Link, Predictive, gaussians, linear_link
from sbnn.rows import Rows
from sbnn.shapes import Features

BASELINES: dict[str, Callable[[int], RegressorMixin]] = {
    "constant": lambda rows: DummyRegressor(),
    "linear": lambda rows: RidgeCV(np.logspace(-4, 4, 17)),
    "gradient boosting": lambda rows: HistGradientBoostingRegressor(
        min_samples_leaf=int(np.clip(rows // 50, 2, 20)), random_state=0
    ),
}


def predict_baseline(
    name: str, x: Features, train: Rows, new: Features, bounds: Link
) -> Predictive:
    """The width comes from a cross-validation inside the training rows, so that it is fair."""
    link = linear_link(train.y[:, 0], bounds.lower, bounds.upper)
    y, model = link.to_latent(train.y[:, 0]), BASELINES[name](train.size)
    groups = train.group if len(np.unique(train.group)) > 2 else None
    held_out = cross_val_predict(model, x, y, cv=cross_validation(len(y), 3, groups, 0))
    mean, variance = model.fit(x, y).predict(new), max(np.mean((y - held_out) ** 2), 1e-18)
    return gaussians(mean, np.zeros(len(mean)), variance, link)
