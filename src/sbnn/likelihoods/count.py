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
    """Whether a count is zero has a function of its own. Any other count is one more than a
    `Count`."""

    name, kind = "zero-heavy count", "count"
    outputs, least = 2, 1
