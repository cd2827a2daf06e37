"""Nearly collinear columns, such as a spectrum's, whose small differences hold what matters."""

from dataclasses import dataclass

import numpy as np
import scipy
from jaxtyping import Float, Int

from sbnn.shapes import Features

# Columns are linked above this correlation. A group of at least this many linked ones is whitened.
_LINKED, _FEWEST_COLUMNS = 0.995, 8
# Directions with under this share of the variance are not blown up further.
_FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Whitening:
    """The features `at` these positions are multiplied by `whitening`. That matrix is symmetric,
    which keeps each whitened feature as close as possible to its original."""

    at: Int[np.ndarray, " linked"]
    whitening: Float[np.ndarray, "linked linked"]

    @classmethod
    def learn(cls, x: Features, candidates: Int[np.ndarray, " candidates"]) -> "Whitening | None":
        candidates = candidates[np.ptp(x[:, candidates], axis=0) > 0]
        if len(candidates) < _FEWEST_COLUMNS or len(x) < 20:
            return None
        families = scipy.sparse.csgraph.connected_components(
            abs(np.corrcoef(x[:, candidates].T)) > _LINKED
        )[1]
        at = candidates[np.bincount(families)[families] >= _FEWEST_COLUMNS]
        if not len(at):
            return None
        variances, directions = np.linalg.eigh(np.cov(x[:, at].T))
        gains = (variances + _FLOOR * variances.sum()) ** -0.5
        gains *= np.sqrt(len(at) / np.sum(variances * gains**2))
        return cls(at, directions * gains @ directions.T)

    def __call__(self, x: Features) -> Features:
        x[:, self.at] = x[:, self.at] @ self.whitening
        return x

    def undone(self, x: Features) -> Features:
        x[:, self.at] = np.linalg.solve(self.whitening, x[:, self.at].T).T
        return x
