"""Kernels: what you know about the shape of the function. Combine them with `+` and `*`."""

from sbnn.kernels.base import Kernel
from sbnn.kernels.linear import Constant, Linear
from sbnn.kernels.periodic import Periodic
from sbnn.kernels.stationary import RBF, Matern, RationalQuadratic

__all__ = ["RBF", "Constant", "Kernel", "Linear", "Matern", "Periodic", "RationalQuadratic"]
