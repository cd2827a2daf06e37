"""What one more run is expected to add: the log of noisy expected hypervolume improvement.

The functions' values at the best runs, and at those under way, are sampled. Given them, the new
run's expected gain has a closed form in each box that the sampled front leaves open.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import log_ndtr, logsumexp, ndtri
from scipy.stats import qmc

from sbnn.experiments.acquisition import log_expected_excess
from sbnn.experiments.fronts import open_boxes, unbeaten
from sbnn.experiments.outcomes import Outcome
from sbnn.experiments.space import Settings
from sbnn.numerics.chunks import by_chunks
from sbnn.shapes import Grams, Mask, Values, Vector

Latents = Float[np.ndarray, "outcomes runs"]
Fantasies = Float[np.ndarray, "outcomes fantasies runs"]
# The number of posterior draws: for one goal, and for several, where each draw has many boxes.
_FANTASIES, _FANTASIES_OF_FRONTS = 128, 32
_ROWS_AT_ONCE = 160
_LEAST_VARIANCE = 1e-11


class Posterior(NamedTuple):
    """The joint posterior at some runs, with each outcome scaled to vary by about 1."""

    mean: Latents
    covariance: Grams
    noise: Latents

    @property
    def variance(self) -> Latents:
        return np.maximum(self.covariance.diagonal(0, 1, 2), 1e-14)


class Improvement:
    """The log expected gain in hypervolume over the `rivals`, measured from `reference`."""

    def __init__(
        self,
        posterior: Callable[[Settings], Posterior],
        outcomes: Sequence[Outcome],
        rivals: Settings,
        reference: Vector,
        seed: int,
    ) -> None:
        self._posterior, self._outcomes, self._rivals = posterior, outcomes, rivals
        count = _FANTASIES if len(reference) == 1 else _FANTASIES_OF_FRONTS
        values, self._whitenings, self._normal = _fantasise(posterior(rivals), count, seed)
        merits, met = judged(self._outcomes, values)
        boxes = [open_boxes(own[kept], reference) for own, kept in zip(merits, met, strict=True)]
        self._fantasy = np.repeat(np.arange(count), [len(lower) for lower, _ in boxes])
        self._lower, self._upper = (
            np.concatenate(own).T[..., None] for own in zip(*boxes, strict=True)
        )

    def __call__(self, x: Settings) -> Vector:
        return by_chunks(lambda rows: self._log_gain(x[rows]), len(x), _ROWS_AT_ONCE)

    def _log_gain(self, x: Settings) -> Vector:
        posterior = self._posterior(np.r_[self._rivals, x])
        old, new = slice(len(self._rivals)), slice(len(self._rivals), None)
        gains, variances = -np.log(self._normal.shape[1]), posterior.variance
        for at, own in enumerate(self._outcomes):
            across = posterior.covariance[at, old, new]
            loadings = self._whitenings[at] @ across
            mean = posterior.mean[at, new] + self._normal[at] @ loadings
            variance = np.maximum(variances[at, new] - np.sum(loadings**2, axis=0), _LEAST_VARIANCE)
            if own.is_limited:
                gains = gains + _log_chance(own, mean, variance)[self._fantasy]
            if own.is_goal:
                box = self._lower[at], self._upper[at]
                gains = gains + log_overlap(own, mean[self._fantasy], variance, *box)
        return logsumexp(gains, axis=0)


def _fantasise(posterior: Posterior, count: int, seed: int) -> tuple[Fantasies, Grams, Fantasies]:
    """Joint draws at some runs, with the whitenings of the covariances and the normal scores."""
    outcomes, runs = posterior.mean.shape
    engine = qmc.Sobol if 0 < outcomes * runs <= qmc.Sobol.MAXDIM else qmc.LatinHypercube
    shares = engine(outcomes * runs, rng=seed).random(count)
    normal = ndtri(shares.clip(1e-9, 1 - 1e-9)).reshape(count, runs, outcomes).transpose(2, 0, 1)
    # Exact results leave directions with no variance, which a Cholesky factor would amplify.
    values, vectors = np.linalg.eigh(posterior.covariance)
    sizes = np.sqrt(np.maximum(values, 0))[:, None]
    draws = posterior.mean[:, None] + normal @ (vectors * sizes) @ vectors.mT
    return draws, vectors * (sizes / (sizes**2 + _LEAST_VARIANCE)) @ vectors.mT, normal


def judged(
    outcomes: Sequence[Outcome], values: Values
) -> tuple[Float[np.ndarray, "*runs goals"], Bool[np.ndarray, "*runs"]]:
    """Merits, and whether the limits are met. `values` has the outcomes on its first axis."""
    pairs = list(zip(outcomes, values, strict=True))
    merits = np.stack([own.merit(y) for own, y in pairs if own.is_goal], axis=-1)
    return merits, np.all([own.meets(y) for own, y in pairs], axis=0)


def contenders(outcomes: Sequence[Outcome], posterior: Posterior, seed: int) -> Mask:
    """The runs that are feasible and Pareto-optimal in at least one posterior draw."""
    found = np.zeros(posterior.mean.shape[1], bool)
    for merits, met in zip(
        *judged(outcomes, _fantasise(posterior, _FANTASIES, seed)[0]), strict=True
    ):
        found[met] |= unbeaten(merits[met])
    return found


def log_overlap(
    goal: Outcome, mean: Values, variance: Values, lower: Values, upper: Values
) -> Values:
    """`log E[clip(merit, lower, upper) - lower]`, for a Gaussian value."""

    def log_excess(level: Values, mean: Values) -> Values:
        if goal.value is None:
            return log_expected_excess(goal.sign * mean - level, variance)
        # With a value to hit, the excess over a threshold is a triangle: a sum of three ramps.
        near, at, far = (
            log_expected_excess(goal.merit(mean) - side * np.minimum(level, 0), variance)
            for side in (1, 0, -1)
        )
        return near + np.log(np.maximum(1 - 2 * np.exp(at - near) + np.exp(far - near), 1e-14))

    overlap, closed = log_excess(lower, mean), np.isfinite(upper[:, 0])
    overlap[closed] = _log_difference(overlap[closed], log_excess(upper[closed], mean[closed]))
    return overlap


def _log_chance(own: Outcome, mean: Values, variance: Values) -> Values:
    """The log-probability of meeting the limits. A goal's worse limit is left to the reference."""
    low, high = -np.inf if own.sign > 0 else own.low, np.inf if own.sign < 0 else own.high
    above, below = (mean - low) / np.sqrt(variance), (high - mean) / np.sqrt(variance)
    if np.isinf([low, high]).any():
        return log_ndtr(np.minimum(above, below))
    return _log_difference(log_ndtr(np.minimum(above, below)), log_ndtr(-np.maximum(above, below)))


def _log_difference(larger: Values, smaller: Values) -> Values:
    return larger + np.log(-np.expm1(np.minimum(smaller - larger, -1e-14)))
