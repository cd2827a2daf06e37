"""All that a task may ask of a posterior over latent functions."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sbnn.predictor.factors import Factored
from sbnn.processes.base import Conditioned, Marginals, Sampled
from sbnn.shapes import Cells, Grams, Outputs


class Posterior(Protocol):
    """There is one output for a real number, and for a classifier one for each logit.

    A `Predictor` is one. `Model` takes its answers to the user's units.
    """

    def mean(self, x: Cells) -> Outputs: ...

    def marginals(self, x: Cells) -> Marginals:
        """Each row on its own."""

    def factored(self, x: Cells) -> Factored:
        """The joint covariance. For a compact model its cost is linear in the rows."""

    def covariances(self, a: Cells, b: Cells) -> Grams:
        """The same in full, for few rows."""

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        """So many fixed functions, less the mean."""


@dataclass(frozen=True, eq=False)
class GivenSites(Conditioned):
    """An exact posterior after an update, which still holds that update's rows."""

    def factored(self, x: Cells) -> Factored:
        return Factored(self.roots(x), [])
