"""From a model file to the estimator or forecaster that wrote it."""

import os
from typing import Any

from sbnn.errors import InputError
from sbnn.estimators import Estimator, SBNNClassifier, SBNNRegressor
from sbnn.model.joint import Fit
from sbnn.storage.model_file import damage_named, read_model


def load(path: str | os.PathLike[str], /, **parts: Any) -> Any:
    """Read a saved regressor, classifier or forecaster. If it has code of your own, pass that by
    name: `network=`, `draw=` for a simulator, and a kernel's class under the class's name."""
    fitted, settings = read_model(path, parts)
    with damage_named(path):
        if isinstance(fitted, Fit):
            kind: Any = SBNNClassifier if fitted.joint.models[0].summary.classes else SBNNRegressor
            # If the file holds training rows, saving the model again keeps them.
            return kind(**settings | {"keep_rows": fitted.exact is not None})._adopt(fitted)
        from sbnn.forecasting.forecaster import Forecaster

        # Files of format 2 lack these settings.
        settings = {"calendar": "own", "repeats": "mean"} | settings
        forecaster = Forecaster(**settings)
    forecaster.fitted_ = fitted
    return forecaster


def load_estimator(path: str | os.PathLike[str]) -> Any:
    if not isinstance(found := load(path), Estimator):
        raise InputError(f"{path} holds a forecaster, which only predict, update and inspect take.")
    return found
