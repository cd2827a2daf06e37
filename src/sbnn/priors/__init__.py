"""Priors over functions: a kernel from `sbnn.kernels`, a `Formula` or a `Simulator`."""

from sbnn.kernels.base import Expression
from sbnn.priors.formula import Formula
from sbnn.priors.simulator import Simulator

__all__ = ["Formula", "Simulator"]
Stated = Expression | Formula | Simulator
