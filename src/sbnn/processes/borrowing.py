"""One target's function, as multiples of other targets' plus a process of its own."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sbnn.processes.base import Marginals, Process, Sampled
from sbnn.shapes import Features, Gram, Outputs


@dataclass(frozen=True, eq=False)
class Borrowing(Process):
    """The autoregressive model of Kennedy and O'Hagan (2000). `lenders` are the conditioned priors
    of the `targets` at these positions."""

    base: Process
    lenders: tuple[Process, ...]
    targets: tuple[int, ...]
    coefficients: Float[np.ndarray, " lenders"]
    constant: float

    def marginals(self, x: Features) -> Marginals:
        parts = [(factor, process.marginals(x)) for factor, process in self._terms]
        mean = self.constant + sum(factor * part.mean for factor, part in parts)
        return Marginals.of(mean, sum(factor**2 * part.variance for factor, part in parts))  # type: ignore[arg-type]

    def mean(self, x: Features) -> Outputs:
        return self.constant + np.sum([factor * part.mean(x) for factor, part in self._terms], 0)

    def covariance(self, a: Features, b: Features) -> Gram:
        return np.sum([factor**2 * part.covariance(a, b) for factor, part in self._terms], 0)

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        parts = [(factor, process.sample(rng, count)) for factor, process in self._terms]
        return lambda x: np.sum([factor * departures(x) for factor, departures in parts], 0)

    @property
    def _terms(self) -> list[tuple[float, Process]]:
        return [(1.0, self.base), *zip(self.coefficients, self.lenders, strict=True)]
