"""The scikit-learn fronts."""

import os
from typing import Any

from sbnn.estimator.base import Estimator
from sbnn.estimator.classifier import SBNNClassifier
from sbnn.estimator.regressor import SBNNRegressor
from sbnn.storage.model_file import read_model

__all__ = ["Estimator", "SBNNClassifier", "SBNNRegressor", "load"]


def load(path: str | os.PathLike[str], /, **parts: Any) -> Any:
    """Read a saved regressor or classifier. If its prior has code of your own, pass that by name:
    `draw=` for a simulator, and a kernel's class under the class's name."""
    joint, settings = read_model(path, parts)
    kind = SBNNClassifier if joint.models[0].summary.classes else SBNNRegressor
    return kind(**settings)._adopt(joint)
