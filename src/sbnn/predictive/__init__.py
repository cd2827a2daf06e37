"""Predictive distributions and their scores, in NumPy alone."""

from sbnn.predictive.distribution import Predictive, Spread
from sbnn.predictive.link import Link

__all__ = ["Link", "Predictive", "Spread"]
