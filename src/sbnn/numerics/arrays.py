"""For code that is written once over an array module: NumPy, or JAX's."""

from importlib import import_module
from types import ModuleType

import numpy as np

from sbnn.numerics.replacing import replaceable
from sbnn.shapes import Array


@replaceable
def special(xp: ModuleType) -> ModuleType:
    """SciPy's special functions, or JAX's."""
    return import_module(xp.__name__.replace("numpy", "scipy.special"))


def constant(values: Array, xp: ModuleType) -> Array:
    """The same values, through which JAX passes no gradient."""
    return values if xp is np else import_module("jax.lax").stop_gradient(values)


@replaceable
def lookup(table: Array, places: Array, axis: int = 0) -> Array:
    return table[(slice(None),) * axis + (places,)]
