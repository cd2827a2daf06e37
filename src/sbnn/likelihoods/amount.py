"""Amounts: positive sizes with a long tail, and with or without exact zeros."""

from sbnn.distributions.families import Amounts
from sbnn.likelihoods.log_mean import LogMean
from sbnn.shapes import Values


class Gamma(LogMean):
    name = "gamma"
    support = "numbers above 0"
    family = Amounts()

    def admits(self, y: Values) -> Values:
        return y > 0


class Hurdle(Gamma):
    name = "hurdle"
    support = "numbers from 0 up"
    outputs = 2

    def admits(self, y: Values) -> Values:
        return y >= 0
