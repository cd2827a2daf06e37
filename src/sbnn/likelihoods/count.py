"""Whole numbers from 0 up."""

from sbnn.distributions.families import Counts
from sbnn.likelihoods.log_mean import LogMean
from sbnn.shapes import Values


class Count(LogMean):
    name = "count"
    support = "whole numbers from 0 up"
    family = Counts()

    def admits(self, y: Values) -> Values:
        return (y >= 0) & (y % 1 == 0)


class ZeroHeavyCount(Count):
    """A hurdle model: a second function gives the chance of not being zero, and a count above zero
    is 1 plus a `Count`."""

    name, kind = "zero-heavy count", "count"
    outputs, least = 2, 1
