"""From a model file to the estimator or forecaster that wrote it."""

import os
from typing import Any

from sbnn.errors import InputError
from sbnn.estimators import Estimator
from sbnn.estimators.deferred import unfitted
from sbnn.model.joint import Joint
from sbnn.storage.model_file import damage_named, read_model


def load(path: str | os.PathLike[str], /, **parts: Any) -> Any:
    """Read a saved regressor, classifier or forecaster. If its prior has code of your own, pass
    that by name: `draw=` for a simulator, and a kernel's class under the class's name."""
    fitted, settings = read_model(path, parts)
    with damage_named(path):
        if isinstance(fitted, Joint):
            return unfitted(bool(fitted.models[0].summary.classes), settings)._adopt(fitted)
        from sbnn.forecasting.forecaster import Forecaster

        forecaster = Forecaster(**settings)
    forecaster.fitted_ = fitted
    return forecaster


def load_estimator(path: str | os.PathLike[str]) -> Any:
    if not isinstance(found := load(path), Estimator):
        raise InputError(f"{path} holds a forecaster. Open it in Python, with sbnn.load.")
    return found
