"""Cholesky factors that either work or say why not."""

import numpy as np
from scipy.linalg import lapack

from sbnn.errors import DivergenceError
from sbnn.numerics.chunks import slices
from sbnn.numerics.replacing import replaceable
from sbnn.shapes import Features, Gram, Positions

_JITTERS = (0.0, 1e-12, 1e-10, 1e-8, 1e-6)
_BLOCK = 96


def cholesky(matrix: Gram) -> Gram:
    """The lower Cholesky factor, with the least jitter on the diagonal that lets it succeed."""
    for jitter in _JITTERS if np.isfinite(matrix.diagonal()).all() else ():
        padded = matrix + jitter * np.diag(matrix.diagonal()) if jitter else matrix
        factor, failed = lapack.dpotrf(padded.T, lower=True)
        if not failed and np.isfinite(factor.diagonal()).all():
            return factor
    raise DivergenceError(
        "A covariance matrix is not positive definite. If the prior has a kernel of your own, "
        "check that it is a valid covariance and gives finite numbers."
    )


def inverse_factor(factor: Gram) -> Gram:
    """The inverse of a lower factor: multiplying by it is faster than solving."""
    return np.ascontiguousarray(lapack.dtrtri(factor, lower=True)[0])


@replaceable
def whiten(inverse: Gram, rows: Features) -> Features:
    """`rows @ inverse.T` for a lower triangular `inverse`, at about half the cost."""
    # By blocks, since SciPy's triangular product holds Python's lock and is slow on one row.
    whitened = np.empty((len(inverse), len(rows)))
    for own in slices(len(inverse), _BLOCK):
        np.matmul(inverse[own, : own.stop], rows.T[: own.stop], out=whitened[own])
    return whitened.T


def pivoted_cholesky(matrix: Gram, tolerance: float, most: int) -> tuple[Positions, Gram]:
    """The rows, picked greedily, that explain the rest to within `tolerance`, and their factor."""
    factor, order, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=True)
    kept = min(max(rank, 1), most)
    return order[:kept] - 1, np.tril(factor[:kept, :kept])


def squared_norms(rows: Features) -> np.ndarray:
    return np.einsum("...i,...i->...", rows, rows)


def squared_distances(a: Features, b: Features) -> Gram:
    distances = (-2 * a) @ b.T
    distances += squared_norms(a)[:, None]
    distances += squared_norms(b)
    return np.maximum(distances, 0, out=distances)
