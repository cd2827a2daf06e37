"""Errors that only some rows share."""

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
        """Draws of the error. A key gets the same normal numbers in any batch of rows."""
        _, outputs, rank = self.factors.shape
        draws = np.zeros((len(self.keys), outputs, count))
        for key in np.unique(self.keys[self.factors.any(axis=(1, 2))]):
            rows, rng = self.keys == key, np.random.default_rng([*seed, int(key) % 2**63])
            normal = rng.standard_normal((outputs, rank, count))
            draws[rows] = np.einsum("nkr,krd->nkd", self.factors[rows], normal)
        return draws
