"""Predictive distributions and their scores, in NumPy alone."""

from sbnn.distributions.classes import ClassProbabilities
from sbnn.distributions.conformal import Conformal
from sbnn.distributions.link import Intercepts, Link, linear_link
from sbnn.distributions.predictive import Predictive, ScaleMixture, concatenate, gaussians
from sbnn.distributions.scores import COVERAGE, Scores, pooled, row_scores, score

__all__ = [
    "COVERAGE",
    "ClassProbabilities",
    "Conformal",
    "Intercepts",
    "Link",
    "Predictive",
    "ScaleMixture",
]
__all__ += ["Scores", "concatenate", "gaussians", "linear_link", "pooled", "row_scores", "score"]
