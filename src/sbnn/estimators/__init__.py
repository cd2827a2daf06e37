"""The estimators, which follow scikit-learn's interface."""

from sbnn.estimators.base import Estimator
from sbnn.estimators.classifier import SBNNClassifier
from sbnn.estimators.regressor import SBNNRegressor

__all__ = ["Estimator", "SBNNClassifier", "SBNNRegressor"]
