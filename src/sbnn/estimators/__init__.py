"""The scikit-learn fronts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sbnn.estimators.base import Estimator

if TYPE_CHECKING:
    from sbnn.estimators.public import SBNNClassifier, SBNNRegressor

__all__ = ["Estimator", "SBNNClassifier", "SBNNRegressor"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("sbnn.estimators.public"), name)
