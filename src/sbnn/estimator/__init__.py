"""The scikit-learn fronts."""

from sbnn.estimator.base import Estimator
from sbnn.estimator.classifier import SBNNClassifier
from sbnn.estimator.regressor import SBNNRegressor

__all__ = ["Estimator", "SBNNClassifier", "SBNNRegressor"]
