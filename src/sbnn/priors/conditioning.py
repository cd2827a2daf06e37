"""The prior, conditioned on the training rows through a bounded number of anchor rows.

This is FITC (Snelson and Ghahramani, 2006). It is exact when the anchors explain every row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import blas, cho_solve

from sbnn.numerics.chunks import by_chunks, slices
from sbnn.numerics.linalg import cholesky, inverse_factor, pivoted_cholesky, squared_norms, whiten
from sbnn.priors.base import Observations, Prior
from sbnn.shapes import Draws, Features, Gram, Positions, Vector

CANDIDATE_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Conditioned:
    """Bayesian linear regression on a basis that the anchors span.

    `to_basis` whitens covariances with the anchors. `to_error` whitens the basis by the weights'
    posterior precision. Both are lower triangular.
    """

    prior: Prior
    anchors: Features
    to_basis: Gram
    to_error: Gram
    weights: Float[np.ndarray, " anchors"]

    def basis(self, x: Features) -> Float[np.ndarray, "rows anchors"]:
        return whiten(self.to_basis, self.prior.covariance(x, self.anchors))

    def moments(self, x: Features) -> tuple[Vector, Vector]:
        basis, prior_variance = self.basis(x), self.prior.variance(x)
        unexplained = np.maximum(prior_variance - squared_norms(basis), 0)
        variance = unexplained + squared_norms(whiten(self.to_error, basis))
        return self.prior.mean(x) + basis @ self.weights, variance + 1e-14 * (1 + prior_variance)

    def covariance(self, a: Features, b: Features) -> Gram:
        left = self.basis(a)
        right = left if a is b else self.basis(b)
        errors = whiten(self.to_error, left) @ whiten(self.to_error, right).T
        return self.prior.covariance(a, b) - left @ right.T + errors

    def draw(self, rng: np.random.Generator, count: int) -> Callable[[Features], Draws]:
        """Departures from the mean, with a variance of 1 at every row.

        Prior draws from random features are conditioned pathwise (Wilson et al., 2020). Scaling
        each row by its own norm removes the features' error from the variance.
        """
        features = self.prior.random_features(rng, self.anchors)
        at_anchors = self.to_basis @ features(self.anchors)
        noise = rng.standard_normal((count, sum(at_anchors.shape) + 1)).T

        def departures(x: Features) -> Draws:
            basis = self.basis(x)
            residual, floor = features(x) - basis @ at_anchors, np.full(len(x), 1e-12)
            parts = np.column_stack([residual, whiten(self.to_error, basis), floor])
            return parts @ noise / np.sqrt(squared_norms(parts))[:, None]

        return departures


class HeldOut(NamedTuple):
    """Each row's prediction made without it, and the weights with each fold left out."""

    mean: Vector
    variance: Vector
    fold_weights: Float[np.ndarray, "anchors folds"]


def choose_anchors(prior: Prior, candidates: Features, most: int) -> tuple[Features, Gram]:
    """Greedily, until what is left unexplained is small beside the noise."""
    gram = prior.covariance(candidates, candidates)
    gram[np.diag_indices_from(gram)] += 1e-13 * (1 + gram.diagonal())
    tolerance = max(2e-3 * prior.noise_variance, 1e-12 * gram.diagonal().max())
    kept, factor = pivoted_cholesky(gram, tolerance, most)
    return candidates[kept], inverse_factor(factor)


def condition(
    prior: Prior,
    data: Observations,
    anchors: tuple[Features, Gram],
    folds: Positions,
    fold_count: int = 0,
    by_fold: bool = False,
) -> tuple[Conditioned, HeldOut]:
    """Rows are held out one at a time or, with `by_fold`, with the rest of their fold."""
    points, to_basis = anchors
    x, rows = data.features, len(data.y)
    basis = by_chunks(lambda r: whiten(to_basis, prior.covariance(x[r], points)), rows)
    unexplained = by_chunks(lambda r: prior.variance(x[r]), rows) - squared_norms(basis)
    unexplained = np.maximum(unexplained, 0)
    deviation = np.sqrt(prior.noise_variance + data.known_variance + unexplained)
    residuals = (data.y - by_chunks(lambda r: prior.mean(x[r]), rows)) / deviation
    basis /= deviation[:, None]

    precision, pull = np.eye(len(points)) + _scatter(basis), basis.T @ residuals
    factor = cholesky(precision)
    weights, to_error = cho_solve((factor, True), pull), inverse_factor(factor)
    leverage = np.concatenate([squared_norms(whiten(to_error, basis[r])) for r in slices(rows)])
    remainder = np.maximum(1 - leverage, 1e-12)
    misses, doubt = (residuals - basis @ weights) / remainder, leverage / remainder

    fold_weights = np.empty((len(points), fold_count))
    for fold in range(fold_count):
        held = folds == fold
        own = basis[held]
        factor = cholesky(precision - _scatter(own))
        fold_weights[:, fold] = cho_solve((factor, True), pull - own.T @ residuals[held])
        if by_fold:
            misses[held] = residuals[held] - own @ fold_weights[:, fold]
            doubt[held] = squared_norms(whiten(inverse_factor(factor), own))
    held_out = HeldOut(
        data.y - misses * deviation, unexplained + doubt * deviation**2, fold_weights
    )
    return Conditioned(prior, points, to_basis, to_error, weights), held_out


def _scatter(basis: Features) -> Gram:
    """`basis.T @ basis`, in the triangle that `cholesky` reads."""
    return blas.dsyrk(1.0, basis.T, lower=True).T if len(basis) else np.zeros((basis.shape[1],) * 2)
