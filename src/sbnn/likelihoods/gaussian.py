"""Gaussian noise of one size."""

from sbnn.likelihoods import cues
from sbnn.likelihoods.family import LOG_VARIANCE, Family, constant, direction


def forms(rows: float) -> list[Family]:
    return [Family(constant([0], [0], [-0.5]), [direction(LOG_VARIANCE, cues.ONE, [2.0])])]
