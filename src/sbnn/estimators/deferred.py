"""Estimators that predict before scikit-learn is imported, which takes longer than all else."""

import sys
from importlib import import_module
from typing import Any

from sbnn.estimators.classifier import Classifier
from sbnn.estimators.regressor import Regressor


class _Deferred:
    """Passes for the public class of its name, and becomes it when asked for anything it lacks."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return getattr(import_module("sbnn.estimators.public"), type(self).__name__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._completed(), name)

    def __repr__(self) -> str:
        return repr(self._completed())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._completed().__reduce_ex__(protocol)

    def _completed(self) -> Any:
        # As an assignment to `__class__`, which the property above would catch.
        vars(object)["__class__"].__set__(self, self.__class__)
        return self


class SBNNRegressor(_Deferred, Regressor):
    pass


class SBNNClassifier(_Deferred, Classifier):
    pass


def unfitted(classifies: bool, settings: dict[str, Any]) -> Any:
    estimator = (SBNNClassifier if classifies else SBNNRegressor)(**settings)
    return estimator._completed() if "sklearn" in sys.modules else estimator
