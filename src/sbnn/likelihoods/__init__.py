"""Observation models. A file here with a named subclass of `Likelihood` adds one."""

import pkgutil
from importlib import import_module

from sbnn.likelihoods.base import LIKELIHOODS, Gaussians, Likelihood, Noise

__all__ = ["LIKELIHOODS", "Gaussians", "Likelihood", "Noise", "candidates"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def candidates(name: str) -> list[Likelihood]:
    """The likelihood to train with, followed by any others that calibration may prefer."""
    names = ("heteroscedastic", "gaussian", "student-t", "mixture") if name == "auto" else (name,)
    return [LIKELIHOODS[each] for each in names]
