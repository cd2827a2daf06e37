"""The baselines: a constant, a linear model and gradient boosting. In regression each has Gaussian
noise of one variance, and treats a censored value as exact."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import TargetEncoder

from sbnn.distributions import ClassProbabilities, Predictive, gaussians, linear_link
from sbnn.distributions.predictive import proportional
from sbnn.evaluation.splits import cross_validation
from sbnn.model.model import Model
from sbnn.rows import Rows
from sbnn.shapes import Vector


def _leaves(rows: int) -> dict[str, int]:
    return {"min_samples_leaf": int(np.clip(rows // 50, 2, 20)), "random_state": 0}


# Each gives a regressor and a classifier for a number of training rows.
BASELINES: dict[str, Callable[[int], tuple[Any, Any]]] = {
    "constant": lambda rows: (DummyRegressor(), DummyClassifier()),
    "linear": lambda rows: (RidgeCV(np.logspace(-4, 4, 17)), LogisticRegression(max_iter=1000)),
    "gradient boosting": lambda rows: (
        HistGradientBoostingRegressor(**_leaves(rows)),
        # The default learning rate is overconfident, and early stopping needs two rows per class.
        HistGradientBoostingClassifier(
            learning_rate=0.04,
            max_depth=6,
            l2_regularization=1.0,
            early_stopping=False,
            **_leaves(rows),
        ),
    ),
}


def predict_baseline(
    name: str, model: Model, train: Rows, test: Rows
) -> tuple[Predictive | ClassProbabilities, Vector | None]:
    """Fits a baseline on the features and within the bounds of sbnn's `model`. The point prediction
    is returned too, since cutting the noise off at a bound would shift the mean."""
    schema, (regressor, classifier) = model.schema, BASELINES[name](train.size)
    x, new = schema.features(train.x), schema.features(test.x)
    if (coded := schema.coded).size and np.ptp(train.y):
        # Columns with many levels are target-encoded, with a class's position as its value.
        encoder, y = TargetEncoder(target_type="continuous"), train.y[:, 0]
        x[:, coded], new[:, coded] = (
            encoder.fit_transform(x[:, coded], y),
            encoder.transform(new[:, coded]),
        )
    weight = train.weight / train.weight.mean()
    if classes := model.summary.classes:
        # Half a row for each class, so that one that the fold lacks is not impossible.
        chances = np.full((test.size, len(classes)), 0.5 / train.size)
        codes = train.y[:, 0].astype(int)
        fitted = (classifier if np.ptp(codes) else DummyClassifier()).fit(
            x, codes, sample_weight=weight
        )
        chances[:, fitted.classes_] = fitted.predict_proba(new) + 1e-12
        return ClassProbabilities(
            np.log(chances / chances.sum(axis=1, keepdims=True)), 0 * chances
        ), None

    exposure, weight = schema.exposure(test.x), weight * schema.exposure(train.x)
    link = linear_link(
        rates := train.y[:, 0] / schema.exposure(train.x), model.link.lower, model.link.upper
    )
    y, groups = link.to_latent(rates), train.group if len(np.unique(train.group)) > 2 else None
    # The width comes from a cross-validation inside the training rows, so that it is fair.
    folds = cross_validation(len(y), 3, groups, 0)
    held_out = cross_val_predict(regressor, x, y, cv=folds, params={"sample_weight": weight})
    variance = max(np.average((y - held_out) ** 2, weights=weight), 1e-18)
    mean = regressor.fit(x, y, sample_weight=weight).predict(new)
    return proportional(
        gaussians(mean, 0 * mean, variance, link), exposure
    ), exposure * link.to_target(mean)
