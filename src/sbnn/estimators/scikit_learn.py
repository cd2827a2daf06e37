"""scikit-learn's protocol for an estimator.

Importing scikit-learn takes longer than loading a model and predicting, so the estimators follow
its protocol without inheriting from it, and each method here imports what it needs.
"""

import inspect
from copy import deepcopy
from typing import Any, ClassVar, Self

from sbnn.kernels.settable import Settable


class ScikitLearnProtocol(Settable):
    _estimator_type: ClassVar[str]
    fit: Any
    predict: Any

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² or, for a classifier, the accuracy."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = r2_score if self._estimator_type == "regressor" else accuracy_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):
            return deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "score", "predict"):
            for name in inspect.signature(getattr(self, method)).parameters.keys() - {"X", "y"}:
                getattr(request, method).add_request(param=name, alias=None)
        return request

    def set_fit_request(self, **requests: Any) -> Self:
        return self._requesting("fit", requests)

    def set_score_request(self, **requests: Any) -> Self:
        return self._requesting("score", requests)

    def set_predict_request(self, **requests: Any) -> Self:
        return self._requesting("predict", requests)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        regresses = self._estimator_type == "regressor"
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=True, multi_output=regresses),
            regressor_tags=RegressorTags() if regresses else None,
            classifier_tags=None if regresses else ClassifierTags(),
            input_tags=InputTags(allow_nan=True),
        )

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        settings = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = (
            f"{n}={text}" for n, text in settings.items() if text != repr(defaults[n].default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def _requesting(self, method: str, requests: dict[str, Any]) -> Self:
        self._metadata_request: Any = self.get_metadata_routing()
        for name, alias in requests.items():
            getattr(self._metadata_request, method).add_request(param=name, alias=alias)
        return self
