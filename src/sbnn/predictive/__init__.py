"""Predictive distributions and their scores, in NumPy alone."""

from sbnn.predictive.chances import Chances
from sbnn.predictive.conformal import Conformal
from sbnn.predictive.distribution import Predictive, ScaleMixture, concatenate, gaussians
from sbnn.predictive.link import Intercepts, Link, linear_link
from sbnn.predictive.scores import COVERAGE, Scores, pooled, row_scores, score

__all__ = ["COVERAGE", "Chances", "Conformal", "Intercepts", "Link", "Predictive", "ScaleMixture"]
__all__ += ["Scores", "concatenate", "gaussians", "linear_link", "pooled", "row_scores", "score"]
