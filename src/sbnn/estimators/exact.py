"""Estimators that skip distillation, for tasks that keep the rows and return no model."""

from typing import Any

from sbnn.estimators.base import Estimator
from sbnn.estimators.classifier import SBNNClassifier
from sbnn.estimators.regressor import SBNNRegressor


class ExactRegressor(SBNNRegressor):
    """It answers from the exact posterior, and so saves the time of distilling it."""

    _distils = False


class ExactClassifier(SBNNClassifier):
    _distils = False


def exact_twin(model: Estimator, **changes: Any) -> Estimator:
    kind = ExactClassifier if isinstance(model, SBNNClassifier) else ExactRegressor
    return kind(**model.get_params(deep=False) | changes)
