"""Priors over functions. A kernel from `sbnn.kernels` is one, and so is a `Simulator`."""

from sbnn.priors.simulator import Simulator

__all__ = ["Simulator"]
