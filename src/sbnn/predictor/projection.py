"""A posterior projected on its prior's basis at a few inducing points that are not rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from jaxtyping import Float

from sbnn.numerics.linalg import inverse_factor, pivoted_cholesky, squared_norms
from sbnn.processes.base import Marginals
from sbnn.processes.calibrated import VarianceMap
from sbnn.processes.sparse import Inducing
from sbnn.shapes import Features, Gram, Grams, OutputDraws, Outputs, Vector

# The sizes of a factored covariance, whose correlations are then within 0.03 of the exact ones.
_FINER_POINTS, _RANDOM_FEATURES = 128, 700
# A remainder under this share of the prior's variance is mostly rounding error.
_LEAST_RESOLVED = 1e-8
# Added to the remainder's correlations, so that close points leave them well conditioned.
_JITTER = 1e-4


@dataclass(frozen=True, eq=False)
class Projection:
    """Outputs that share a prior, each as in a sparse Gaussian process (Titsias, 2009):

        f(x) = m(x) + φ(x)ᵀ (weights + roots · ε) + r(x),    ε ~ N(0, I)

    m is the prior's mean, and φ its basis at the inducing points. The remainder r has the
    covariance that φ leaves, k(x, x') - φ(x)ᵀφ(x'). Far from the rows, `inflation` raises the
    variance. An update shortens the range of part of r, by raising its correlation to the power
    `sharpness`.
    """

    inducing: Inducing
    weights: Float[np.ndarray, "points outputs"]
    roots: Float[np.ndarray, "points outputs rank"]
    inflation: VarianceMap
    sharpness: int = 1

    def marginals(self, x: Features) -> Marginals:
        basis, prior = self.inducing.basis(x), self.inducing.prior.marginals(x)
        remainder = _left(prior.variance[:, 0], basis)
        variance = squared_norms(self._factors(basis)) + remainder[:, None]
        return Marginals.of(prior.mean + basis @ self.weights, self.inflation(variance))

    def mean(self, x: Features) -> Outputs:
        return self.inducing.prior.mean(x) + self.inducing.functions(x, self.weights)

    def covariances(self, a: Features, b: Features, variances: tuple[Outputs, Outputs]) -> Grams:
        """The covariances between `a` and `b`, scaled to have the given `variances` at each."""
        left = self.inducing.basis(a)
        right = left if a is b else self.inducing.basis(b)
        (ours, our_rest), (theirs, their_rest) = map(self._split, (left, right), variances)
        correlation = self._remainders_correlation(a, b, left, right)
        covariances = ours.swapaxes(0, 1) @ theirs.transpose(1, 2, 0)
        if self.sharpness > 1:
            our_rest, our_short = self._by_range(a, left, our_rest)
            their_rest, their_short = self._by_range(b, right, their_rest)
            covariances += _scaled(correlation**self.sharpness, our_short, their_short)
        covariances += _scaled(correlation, our_rest, their_rest)
        return covariances

    def of_the_weights(self, x: Features, variance: Outputs) -> OutputDraws:
        """The factors of the covariance without the remainder."""
        return self._split(self.inducing.basis(x), variance)[0]

    def roots_at(self, x: Features, variance: Outputs) -> OutputDraws:
        """Factors of the whole covariance, scaled to have the given `variance` at each row."""
        basis = self.inducing.basis(x)
        factors, rest = self._split(basis, variance)
        left = _remainders_features(self.inducing)(x, basis)
        scales = rest / np.sqrt(squared_norms(left) + 1e-24)[:, None]
        rank = factors.shape[2]
        roots = np.empty((*variance.shape, rank + left.shape[1] + 1))
        roots[..., :rank] = factors
        np.multiply(scales[..., None], left[:, None], out=roots[..., rank:-1])
        # Where the basis leaves nothing of the prior, the rest is one error that all rows share.
        roots[..., -1] = 1e-12 * scales
        return roots

    def _factors(self, basis: Gram) -> OutputDraws:
        return (basis @ self._flat_roots).reshape(len(basis), *self.roots.shape[1:])

    @cached_property
    def _flat_roots(self) -> Float[np.ndarray, "points outputs*rank"]:
        return self.roots.reshape(len(self.roots), -1).astype(float)

    def _split(self, basis: Gram, variance: Outputs) -> tuple[OutputDraws, Outputs]:
        """Factors that hold at most this variance, and the standard deviation that they leave."""
        factors = self._factors(basis)
        shared = squared_norms(factors)
        factors *= np.sqrt(variance / np.maximum(shared, variance))[..., None]
        return factors, np.sqrt(np.maximum(variance - shared, 0))

    def _by_range(self, x: Features, basis: Gram, rest: Outputs) -> tuple[Outputs, Outputs]:
        """Split the standard deviation `rest` into a long-range and a short-range part. The more of
        the prior's remainder the rows have explained, the larger the short-range share."""
        before = _left(self.inducing.prior.marginals(x).variance[:, 0], basis)
        long = np.minimum(rest**2 / before[:, None], 1)
        return rest * long, rest * np.sqrt(1 - long**2)

    def _remainders_correlation(self, a: Features, b: Features, left: Gram, right: Gram) -> Gram:
        """(k(a, b) - φ(a)ᵀ φ(b)) / √(Var r(a) · Var r(b))"""
        prior = self.inducing.prior
        ours, theirs = (prior.marginals(x).variance[:, 0] for x in (a, b))
        covariance = prior.covariance(a, b) - left @ right.T
        covariance += np.outer(np.sqrt(_floor(ours)), np.sqrt(_floor(theirs)))
        covariance /= np.sqrt(_left(ours, left))[:, None]
        covariance /= np.sqrt(_left(theirs, right))
        return covariance.clip(-1, 1, out=covariance)


@lru_cache(maxsize=8)
def _remainders_features(inducing: Inducing) -> Callable[[Features, Gram], Features]:
    """A map from rows and their basis to features that factor the remainder's covariance.

    Random features alone are too coarse where there are few columns. So a finer basis ψ comes
    first, at points scattered around the inducing ones. Random features cover the rest, once their
    components in φ and in ψ are removed (Wilson et al., 2020).
    """
    prior, points, rng = inducing.prior, inducing.points, np.random.default_rng(0)
    reach = np.ptp(points, axis=0) * rng.choice([0.02, 0.1, 0.4], (8 * _FINER_POINTS, 1))
    scattered = rng.choice(points, len(reach)) + reach * rng.standard_normal(reach.shape)
    coarse, gram = inducing.basis(scattered), prior.covariance(scattered, scattered)
    # The points are chosen by the remainder's correlation, so that small variances count too.
    scales = (_left(gram.diagonal(), coarse) + _LEAST_RESOLVED * gram.diagonal()) ** -0.5
    correlation = scales[:, None] * (gram - coarse @ coarse.T) * scales
    kept, factor = pivoted_cholesky(correlation + _JITTER * np.eye(len(gram)), 0, _FINER_POINTS)
    to_finer = inverse_factor(factor) * scales[kept]
    finer, finer_basis = scattered[kept], coarse[kept]
    random = prior.random_features(rng, points, _RANDOM_FEATURES)
    in_basis = inducing.to_basis @ random(points)
    in_finer = to_finer @ (random(finer) - finer_basis @ in_basis)

    def features(x: Features, basis: Gram) -> Features:
        psi = (prior.covariance(x, finer) - basis @ finer_basis.T) @ to_finer.T
        return np.hstack([psi, random(x) - basis @ in_basis - psi @ in_finer])

    return features


def _scaled(correlation: Gram, ours: Outputs, theirs: Outputs) -> Grams:
    return ours.T[:, :, None] * correlation * theirs.T[:, None, :]


def _left(prior_variance: Vector, basis: Gram) -> Vector:
    return np.maximum(prior_variance - squared_norms(basis), 0) + _floor(prior_variance)


def _floor(prior_variance: Vector) -> Vector:
    """The variance below which the remainder is rounding error."""
    return 1e-12 * (1 + prior_variance)
