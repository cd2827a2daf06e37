"""A teacher's mean and covariance, regressed on its prior's basis at a few made-up points."""

import numpy as np
from scipy.linalg import cho_solve

from sbnn.distillation.inheritance import Inheritance
from sbnn.distillation.points import Surroundings
from sbnn.distillation.teacher import Measured, Teacher, joined
from sbnn.encoding.clusters import FEWEST_ROWS, Clusters
from sbnn.numerics.linalg import cholesky, inverse_factor, pivoted_cholesky
from sbnn.predictor.projection import Projection
from sbnn.processes.calibrated import VarianceMap
from sbnn.processes.sparse import Inducing, Prior
from sbnn.shapes import Features, Gram, Grams, Outputs, Values, Vector

_CANDIDATES = 400
# Caps on the inducing points: for the far field and the covariance alone, and for the mean too.
_MOST_POINTS, _MOST_POINTS_IF_NEEDED = 128, 288
# Caps on the numbers in the points and in a projection's `roots`, to keep a file under 2 MB.
_POINT_NUMBERS, _ROOT_NUMBERS = 40_000, 66_000
# Points are added until they leave this share of the teacher's variance unexplained.
_UNEXPLAINED = 0.01
# The number of points at which the teacher's covariance is evaluated.
_COVARIED = 1000


def candidates_among(
    made_up: Surroundings, clusters: Clusters, rng: np.random.Generator
) -> Features:
    """Candidate inducing points. They are saved, so they come from cluster means and `made_up`
    rows, and never from real rows."""
    near = made_up.near(rng, _CANDIDATES)
    x = np.vstack([near, made_up.outside(rng, _CANDIDATES // 2, (0.02, 1.0))])
    # Jitter moves them off any grid of values, where one could fall on a real row by chance.
    x += 0.02 * rng.standard_normal(x.shape) * (made_up.schema.roles == "value")
    return np.vstack([clusters.means[clusters.rows >= FEWEST_ROWS], x])


def projections(
    teacher: Teacher,
    inheritance: Inheritance,
    candidates: Measured,
    points: Measured,
    far: Measured,
    needed: bool,
    rng: np.random.Generator,
) -> tuple[Projection, ...]:
    """Project the teacher on each prior, with more points if the mean is `needed` from them."""
    most = (_MOST_POINTS_IF_NEEDED if needed else _MOST_POINTS) // len(inheritance.priors)
    most = min(most, max(_POINT_NUMBERS // points.x.shape[1], 32))

    count = inheritance.outputs
    points = joined(points, far).take(rng.permutation(len(points.x) + len(far.x)))
    some = points.take(slice(max(int(_COVARIED / np.sqrt(count)), 2 * most)))
    covariances, found = _deflated(teacher, some, inheritance.inflation), []
    for at, prior in enumerate(inheritance.priors):
        outputs = slice(at * count, (at + 1) * count)
        inducing = _inducing(
            prior, candidates.x, candidates.variance[:, outputs].mean(axis=1), most
        )
        variance = points.variance[:, outputs].mean(axis=1)
        weights = _weights(inducing, points.x, points.mean[:, outputs], variance)
        roots = _roots(inducing.basis(some.x), covariances[outputs], variance[: len(some.x)])
        found.append(Projection(inducing, weights, roots, inheritance.inflation))
    return tuple(found)


def _deflated(teacher: Teacher, points: Measured, inflation: VarianceMap) -> Grams:
    """The teacher's covariances without the inflation, which a projection applies itself."""
    covariances = teacher.predictor.function.covariances(points.x, points.x)
    before = np.interp(points.variance.T, inflation.calibrated, inflation.raw)
    shrink = np.sqrt(before / np.maximum(covariances.diagonal(0, 1, 2), before))
    return shrink[..., None] * covariances * shrink[:, None]


def _inducing(prior: Prior, candidates: Features, variance: Vector, most: int) -> Inducing:
    """Greedily choose the points that the others explain worst, relative to `variance`."""
    gram = prior.covariance(candidates, candidates)
    # A floor of a billionth of the prior's variance keeps the factor well conditioned.
    deviation = np.sqrt(variance + 1e-9 * gram.diagonal())
    gram[np.diag_indices_from(gram)] += 1e-13 * (1 + gram.diagonal())
    kept, factor = pivoted_cholesky(gram / deviation / deviation[:, None], _UNEXPLAINED, most)
    return Inducing(prior, candidates[kept], inverse_factor(deviation[kept, None] * factor))


def _weights(inducing: Inducing, x: Features, mean: Outputs, variance: Vector) -> Values:
    basis, prior_mean, unexplained = inducing.project(x)
    return _regressed(basis, unexplained + variance, mean - prior_mean[:, None])


def _roots(basis: Gram, covariances: Grams, variance: Vector) -> Values:
    """A low-rank root of the weights' covariance B C Bᵀ, for values with the covariance C. It keeps
    the directions that hold the most variance, relative to each point's own."""
    relative = basis / np.sqrt(variance[:, None])
    metric = cholesky(np.eye(basis.shape[1]) + relative.T @ relative)
    rotated = metric.T @ _regressed(basis, variance, np.eye(len(basis)))
    sizes, directions = np.linalg.eigh(rotated @ covariances @ rotated.T)
    rank = max(_ROOT_NUMBERS // (len(metric) * len(covariances)), 4)
    roots = inverse_factor(metric).T @ (directions * np.sqrt(sizes.clip(0))[:, None])[..., -rank:]
    return roots.swapaxes(0, 1).astype(np.float32, "C")


def _regressed(basis: Gram, tolerance: Vector, values: Gram) -> Gram:
    """Bayesian linear regression takes the values f to the weights B f. With Φ the basis and T a
    diagonal of tolerances, B = (I + Φᵀ T⁻¹ Φ)⁻¹ Φᵀ T⁻¹ (Rasmussen and Williams, 2006, eq. 2.8)."""
    weighted = basis.T / tolerance
    precision = np.eye(len(weighted)) + weighted @ basis
    return cho_solve((cholesky(precision), True), weighted @ values)
