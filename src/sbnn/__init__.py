"""Predictions with error bars you can trust, by stochastic Bayesian neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sbnn.errors import DivergenceError, InputError, ModelFileError, SbnnError, SbnnWarning

if TYPE_CHECKING:
    from sbnn import functional, kernels, plots, priors
    from sbnn.distributions import Predictive
    from sbnn.estimators import SBNNClassifier, SBNNRegressor
    from sbnn.evaluation.comparison import evaluate
    from sbnn.evaluation.tuning import tune
    from sbnn.experiments.campaign import Campaign
    from sbnn.experiments.suggestions import suggest
    from sbnn.export.onnx_file import export_onnx
    from sbnn.forecasting.forecaster import Forecaster, forecast
    from sbnn.loading import load
    from sbnn.networks.own import Network
    from sbnn.questions.changes import contrast
    from sbnn.questions.checking import check
    from sbnn.questions.inverse import invert
    from sbnn.questions.shapley import explain
    from sbnn.questions.totals import total

__version__ = "0.1.0"
__all__ = ["DivergenceError", "InputError", "ModelFileError", "SbnnError", "SbnnWarning"]
__all__ += ["Predictive", "SBNNRegressor", "evaluate", "forecast", "load", "suggest", "tune"]
__all__ += ["Campaign", "Forecaster", "SBNNClassifier", "kernels", "plots", "priors"]
__all__ += ["Network", "functional"]
__all__ += ["check", "contrast", "explain", "export_onnx", "invert", "total"]

# Imported on first use, so that `sbnn --help` starts at once.
_HOMES = {
    "Campaign": "experiments.campaign",
    "Forecaster": "forecasting.forecaster",
    "Network": "networks.own",
    "Predictive": "distributions",
    "SBNNClassifier": "estimators",
    "SBNNRegressor": "estimators",
    "check": "questions.checking",
    "contrast": "questions.changes",
    "evaluate": "evaluation.comparison",
    "explain": "questions.shapley",
    "export_onnx": "export.onnx_file",
    "forecast": "forecasting.forecaster",
    "invert": "questions.inverse",
    "load": "loading",
    "suggest": "experiments.suggestions",
    "total": "questions.totals",
    "tune": "evaluation.tuning",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"sbnn.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"sbnn.{name}")
    raise AttributeError(f"module 'sbnn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
