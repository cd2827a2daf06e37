"""What a sceptical colleague would try instead. For numbers, each has Gaussian intervals of one
width, and takes a limit for a value."""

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


# For numbers and for classes, by the number of rows.
BASELINES: dict[str, Callable[[int], tuple[Any, Any]]] = {
    "constant": lambda rows: (DummyRegressor(), DummyClassifier()),
    "linear": lambda rows: (RidgeCV(np.logspace(-4, 4, 17)), LogisticRegression(max_iter=1000)),
    "gradient boosting": lambda rows: (
        HistGradientBoostingRegressor(**_leaves(rows)),
        # Its default rate is overconfident, and stopping early needs two rows of every class.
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
    """On the features and within the bounds of sbnn's `model`, from rows of cells. With the
    distribution comes the point prediction, which a bound on the noise must not move."""
    schema, (regressor, classifier) = model.schema, BASELINES[name](train.size)
    x, new = schema.features(train.x), schema.features(test.x)
    if (coded := schema.coded).size and np.ptp(train.y):
        # The usual way with many levels. A class counts as its position.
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
