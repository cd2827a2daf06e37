"""The scikit-learn fronts."""

from sbnn.estimators.base import Estimator
from sbnn.estimators.classifier import SBNNClassifier
from sbnn.estimators.regressor import SBNNRegressor

__all__ = ["Estimator", "SBNNClassifier", "SBNNRegressor"]
