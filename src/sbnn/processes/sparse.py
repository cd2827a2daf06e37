"""A prior, conditioned on any number of rows through a bounded number of inducing points.

This is FITC (Snelson and Ghahramani, 2006). With Z the inducing points and L Lᵀ = k(Z, Z), a
function is its prior mean m, plus a linear model on the basis φ(x) = L⁻¹ k(Z, x), plus a remainder:

    f(x) = m(x) + φ(x)ᵀ w + r(x),    w ~ N(0, I),    Var r(x) = k(x, x) - ‖φ(x)‖²

At the training rows the remainder counts as noise. So with D a diagonal of the noise variances plus
Var r, the weights have the posterior of Bayesian linear regression (Rasmussen and Williams, 2006,
eq. 2.8), which is exact when the inducing points explain every row:

    A = I + Φᵀ D⁻¹ Φ,    E w = A⁻¹ Φᵀ D⁻¹ (y - m),    Cov w = A⁻¹
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float
from scipy.linalg import blas, cho_solve

from sbnn.encoding.schema import Schema
from sbnn.kernels.base import FeatureMap, PerFeature
from sbnn.numerics.chunks import by_chunks
from sbnn.numerics.linalg import cholesky, inverse_factor, pivoted_cholesky, squared_norms, whiten
from sbnn.processes.base import Marginals, Process, Sampled
from sbnn.rows import Rows
from sbnn.shapes import Array, Features, Gram, Mask, OutputDraws, Outputs, Positions, Values, Vector

MOST_INDUCING = 2000
RANDOM_FEATURES = 4096
# Inducing points are added until they leave this share of the noise variance unexplained.
_UNEXPLAINED = 2e-3
# An outline has this many inducing points, chosen among this many rows.
_OUTLINED, _CANDIDATES = 300, 1000


class Prior(Process):
    """A process before it has seen any rows, with the variance of one row's noise. Rows of one
    group also share a random effect, whose variance is `group_variance`."""

    group_variance: float = 0.0

    @property
    def noise_variance(self) -> Array:
        raise NotImplementedError

    def noise_at(self, x: Features) -> Vector:
        return np.full(len(x), self.noise_variance)

    @property
    def relevance(self) -> PerFeature:
        """How much each feature moves the function, from 0 to 1."""
        raise NotImplementedError

    def random_features(
        self, rng: np.random.Generator, around: Features, count: int = RANDOM_FEATURES
    ) -> FeatureMap:
        """About `count` fixed functions whose inner products approximate the covariance."""
        raise NotImplementedError

    def against(self, points: Features) -> Callable[[Features], Gram]:
        """A function that gives the covariance of any rows with the fixed `points`."""
        return partial(self.covariance, b=points)

    def in_user_units(self, schema: Schema, target_unit: float) -> Any:
        """The fitted prior as the user would state it."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        features = self.random_features(rng, around := rng.normal(size=(100, len(self.relevance))))
        normal = rng.standard_normal((features(around[:1]).shape[1], count))
        return lambda x: (features(x) @ normal)[:, None]

    def condition(self, rows: Rows) -> "SparsePosterior":
        return condition(choose_inducing(self, rows.x[:MOST_INDUCING], MOST_INDUCING), rows)[0]


class OnBasis(NamedTuple):
    """The inducing points' `basis` at some rows, the prior's `mean`, and the variance left over."""

    basis: Gram
    mean: Vector
    unexplained: Vector


@dataclass(frozen=True, eq=False)
class Inducing:
    """A prior of one output at some `points`. `to_basis` whitens its covariance there."""

    prior: Prior
    points: Features
    to_basis: Gram

    def basis(self, x: Features) -> Gram:
        return whiten(self.to_basis, self._covariance(x))

    def functions(self, x: Features, weights: Values) -> Values:
        """`basis(x) @ weights`, without the cost of the basis."""
        return self._covariance(x) @ (self.to_basis.T @ weights)

    def project(self, x: Features) -> OnBasis:
        basis = by_chunks(lambda part: np.ascontiguousarray(self.basis(x[part])), len(x))
        mean, variance = by_chunks(
            lambda part: np.hstack(self.prior.marginals(x[part])[:2]), len(x)
        ).T
        return OnBasis(basis, mean, np.maximum(variance - squared_norms(basis), 0))

    @cached_property
    def _covariance(self) -> Callable[[Features], Gram]:
        return self.prior.against(self.points)


@dataclass(frozen=True, eq=False)
class SparsePosterior(Process):
    """The FITC posterior. `weights` is E w, and `to_error` is the inverse Cholesky factor of A.

    mean(x)    = m(x) + φ(x)ᵀ E w
    cov(x, x') = k(x, x') - φ(x)ᵀ φ(x') + φ(x)ᵀ A⁻¹ φ(x')
    """

    inducing: Inducing
    to_error: Gram
    weights: Float[np.ndarray, " points"]

    @property
    def prior(self) -> Prior:
        return self.inducing.prior

    def marginals(self, x: Features) -> Marginals:
        basis, (mean, variance, _) = self.inducing.basis(x), self.prior.marginals(x)
        unexplained = np.maximum(variance - squared_norms(basis).reshape(mean.shape), 0)
        error = squared_norms(whiten(self.to_error, basis)).reshape(mean.shape)
        mean = mean + (basis @ self.weights).reshape(mean.shape)
        return Marginals.of(mean, unexplained + error + 1e-14 * (1 + variance))

    def mean(self, x: Features) -> Outputs:
        return self.prior.mean(x) + self.inducing.functions(x, self.weights)[:, None]

    def covariance(self, a: Features, b: Features) -> Gram:
        left = self.inducing.basis(a)
        right = left if a is b else self.inducing.basis(b)
        errors = whiten(self.to_error, left) @ whiten(self.to_error, right).T
        return self.prior.covariance(a, b) - left @ right.T + errors

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        """Prior draws from random features, conditioned pathwise (Wilson et al., 2020). Each row is
        rescaled to its exact variance, which the random features only approximate."""
        points, to_basis = self.inducing.points, self.inducing.to_basis
        features = self.prior.random_features(rng, points)
        at_points = to_basis @ features(points)
        normal = rng.standard_normal((count, sum(at_points.shape) + 1)).T

        def departures(x: Features) -> OutputDraws:
            basis, std = self.inducing.basis(x), np.sqrt(self.marginals(x).variance)
            residual, floor = features(x) - basis @ at_points, np.full(len(basis), 1e-12)
            parts = np.column_stack([residual, whiten(self.to_error, basis), floor])
            unit = parts @ normal / np.sqrt(squared_norms(parts))[:, None]
            return std[..., None] * unit.reshape(*std.shape, count)

        return departures


class HeldOut(NamedTuple):
    """Each row's prediction made without it, and the weights with each fold left out."""

    mean: Outputs
    variance: Outputs
    fold_weights: Float[np.ndarray, "points folds"]


def choose_inducing(prior: Prior, candidates: Features, most: int) -> Inducing:
    """Choose inducing points greedily, by a pivoted Cholesky factorisation (Burt et al., 2020)."""
    gram = prior.covariance(candidates, candidates)
    gram[np.diag_indices_from(gram)] += 1e-13 * (1 + gram.diagonal())
    tolerance = max(_UNEXPLAINED * prior.noise_variance, 1e-12 * gram.diagonal().max())
    kept, factor = pivoted_cholesky(gram, tolerance, most)
    return Inducing(prior, candidates[kept], inverse_factor(factor))


def outline(prior: Prior, x: Features, most: int = _OUTLINED) -> Inducing:
    """A few inducing points, for a stage that needs the function only roughly."""
    return choose_inducing(prior, x[:_CANDIDATES], most)


def condition(
    inducing: Inducing,
    rows: Rows,
    folds: int = 0,
    projection: OnBasis | None = None,
    forward: bool = False,
) -> tuple[SparsePosterior, HeldOut]:
    """The posterior and its held-out predictions. These leave out one row at a time or, if rows are
    grouped, each of the first `folds` folds. With `forward`, a fold is predicted from the
    higher-numbered folds alone, which are earlier in time."""
    basis, prior_mean, unexplained = projection or inducing.project(rows.x)
    by_fold, shared = folds > 0 and (forward or rows.grouped), inducing.prior.group_variance
    deviation = np.sqrt(rows.variance[:, 0] + unexplained + shared * (not by_fold))
    residuals = (rows.y[:, 0] - prior_mean) / deviation
    basis = np.divide(basis, deviation[:, None], out=None if projection else basis)
    units = rows.units if shared and by_fold else None

    def information(some: Mask | slice) -> tuple[Gram, Values]:
        """What these rows add to the weights' precision A, and to Φᵀ D⁻¹ (y - m)."""
        own, left = basis[some], residuals[some]
        if units is not None:
            apart = partial(_apart, units=units[some], loadings=shared**0.5 / deviation[some])
            own, left = apart(own), apart(left[:, None])[:, 0]
        return _scatter(own), own.T @ left

    scatter, pull = information(slice(None))
    factor = cholesky((eye := np.eye(len(pull))) + scatter)
    weights, to_error = cho_solve((factor, True), pull), inverse_factor(factor)
    # Leaving out a row of leverage h divides its residual by 1 - h (Rasmussen and Williams, 2006,
    # eq. 5.12), and leaves the function there a variance of h / (1 - h) times the row's noise.
    leverage = by_chunks(lambda part: squared_norms(whiten(to_error, basis[part])), len(basis))
    remainder = np.maximum(1 - leverage, 1e-12) if units is None else 1
    misses, error = (residuals - basis @ weights) / remainder, leverage / remainder

    fold_weights = np.empty((len(weights), folds))
    for fold in range(folds):
        held = rows.fold == fold
        # A fold is left out by taking its terms from A and from Φᵀ D⁻¹ (y - m).
        own, its_pull = information(rows.fold > fold if forward else held)
        factor = cholesky(eye + (own if forward else scatter - own))
        fold_weights[:, fold] = cho_solve((factor, True), its_pull if forward else pull - its_pull)
        if by_fold:
            misses[held] = residuals[held] - basis[held] @ fold_weights[:, fold]
            error[held] = squared_norms(whiten(inverse_factor(factor), basis[held]))
    mean, variance = rows.y.ravel() - misses * deviation, unexplained + error * deviation**2
    held_out = HeldOut(mean[:, None], variance[:, None] + 1e-14, fold_weights)
    return SparsePosterior(inducing, to_error, weights), held_out


def _apart(values: Features, units: Positions, loadings: Vector) -> Features:
    """Decorrelate rows that have noise of variance 1 and these `loadings` on their group's effect.
    A part of the group's mean is subtracted from each, as in generalised least squares.

    With u the loadings and s = √(1 + uᵀu), (I + u uᵀ)^(-1/2) = I - u uᵀ / (s (1 + s)) (Fuller and
    Battese, 1973).
    """
    shape = units.max(initial=0) + 1, len(units)
    members = scipy.sparse.csr_array((loadings, (units, np.arange(len(units)))), shape)
    root = np.sqrt(1 + members @ loadings)
    return values - members.T @ (members @ values / (root * (1 + root))[:, None])


def _scatter(basis: Features) -> Gram:
    """`basis.T @ basis`, in the triangle that `cholesky` reads."""
    return blas.dsyrk(1.0, basis.T, lower=True).T if len(basis) else np.zeros((basis.shape[1],) * 2)
