"""The interface through which every task reads a posterior over latent functions."""

from typing import Protocol

import numpy as np

from sbnn.processes.base import Marginals, Sampled
from sbnn.shapes import Cells, Grams, Outputs


class Posterior(Protocol):
    """A posterior has one output for a real number, and for a classifier one for each logit.

    `Predictor` implements it, and `Model` converts its answers to the user's units.
    """

    def mean(self, x: Cells) -> Outputs: ...

    def marginals(self, x: Cells) -> Marginals:
        """The mean and variance at each row."""

    def covariances(self, a: Cells, b: Cells) -> Grams:
        """The full covariance between two sets of rows, which should be small."""

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        """Draw `count` functions, less the mean, which can then be evaluated at any rows."""
