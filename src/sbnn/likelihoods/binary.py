"""A target of 0 or 1, taken as a number."""

import numpy as np

from sbnn.distributions import Link, Predictive
from sbnn.distributions.families import Counts
from sbnn.distributions.non_negative import NonNegative
from sbnn.distributions.sizes import Sizes
from sbnn.likelihoods.base import Gaussians, Noise
from sbnn.likelihoods.categorical import Categorical
from sbnn.rows import Rows
from sbnn.shapes import Values


class Binary(Categorical):
    name = "binary"
    support = "0 or 1"

    def admits(self, y: Values) -> Values:
        return (y == 0) | (y == 1)

    def predictive(self, rows: Rows, f: Gaussians, noise: Noise, link: Link) -> Predictive:
        """A Bernoulli distribution, written as a hurdle whose size is always 1."""
        log_off, log_on = super().predictive(rows, f, noise, link).log_chances.T
        ones = np.ones((rows.size, 1))
        sizes = Sizes(log_on, log_off, ones, 1e-100 * ones, 0 * ones, ones, Counts(), 1)
        return NonNegative.of(sizes, 0 * log_on, f.variance[:, 0], link=link)
