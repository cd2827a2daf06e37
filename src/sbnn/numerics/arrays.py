"""For code that is written once over an array module: NumPy, or JAX's."""

from importlib import import_module
from types import ModuleType


def special(xp: ModuleType) -> ModuleType:
    """SciPy's special functions, or JAX's."""
    return import_module(xp.__name__.replace("numpy", "scipy.special"))
