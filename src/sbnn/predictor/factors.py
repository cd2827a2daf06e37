"""A covariance between rows, as factors whose size is linear in the rows."""

from typing import NamedTuple

import numpy as np

from sbnn.shapes import Grams, OutputDraws, Vector


class Keyed(NamedTuple):
    """An error that two rows share only if they have the same key, such as one level's. It is a
    row's `factors` times the standard normal numbers of its key."""

    keys: Vector
    factors: OutputDraws

    def covariances(self, other: "Keyed") -> Grams:
        shared = self.factors.swapaxes(0, 1) @ other.factors.transpose(1, 2, 0)
        return shared * (self.keys[:, None] == other.keys)

    def draws(self, seed: tuple[int, ...], count: int) -> OutputDraws:
        """The same for a key in any batch of rows."""
        _, outputs, rank = self.factors.shape
        draws = np.zeros((len(self.keys), outputs, count))
        for key in np.unique(self.keys[self.factors.any(axis=(1, 2))]):
            rows, rng = self.keys == key, np.random.default_rng([*seed, int(key) % 2**63])
            normal = rng.standard_normal((outputs, rank, count))
            draws[rows] = np.einsum("nkr,krd->nkd", self.factors[rows], normal)
        return draws


class Factored(NamedTuple):
    """For each output, the covariance is `roots @ roots.T`, plus that of each `keyed` error."""

    roots: OutputDraws
    keyed: list[Keyed]

    def dense(self) -> Grams:
        roots = self.roots.swapaxes(0, 1)
        return sum((error.covariances(error) for error in self.keyed), roots @ roots.mT)
