"""A Gaussian mixture with its own location, scale and skew at each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from sbnn.distributions.gaussian_mixture import GaussianMixture
from sbnn.distributions.predictive import NODE_WEIGHTS, NODES, Predictive
from sbnn.numerics.chunks import by_chunks
from sbnn.shapes import Draws, OutputDraws, Values, Vector

# Past this standard score the transform is linear, so that no far tail dominates the mean.
_STRAIGHT = 2.0


def skewed(scores: Values, skew: Values) -> Values:
    bent = np.clip(scores, -_STRAIGHT, _STRAIGHT)
    return np.expm1(skew * bent) / skew + np.exp(skew * bent) * (scores - bent)


def unskewed(values: Values, skew: Values) -> Values:
    bent = np.clip(values, *(np.expm1(side * skew * _STRAIGHT) / skew for side in (-1, 1)))
    return np.log1p(skew * bent) / skew + (values - bent) / (1 + skew * bent)


def as_mixture(predictive: Predictive) -> GaussianMixture:
    """A Gaussian mixture in the target's units that matches each component's mean and variance."""
    weights, means, variances = predictive._latent()
    return GaussianMixture(weights, *predictive.link.moments(means, variances))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Skewed(Predictive):
    """`centre + spread * skewed(score)`, cut off at `lower` and `upper`. The fields of `Predictive`
    describe `score`, and `noise_share` is the share of the variance that is noise."""

    centre: Vector
    spread: Vector
    skew: Vector
    lower: Vector
    upper: Vector
    noise_share: Vector

    def mean(self) -> Vector:
        return self._moments[:, 0]

    @property
    def _bounds(self) -> tuple[Vector, Vector]:
        return self.lower, self.upper

    def _to_latent(self, y: Values) -> Values:
        return unskewed((y - self.centre) / self.spread, self.skew)

    def _slope(self, y: Values) -> Values:
        return self.spread * np.exp(self.skew * np.clip(self._to_latent(y), -_STRAIGHT, _STRAIGHT))

    def _ppf(self, q: Values) -> Values:
        return self._value(super()._ppf(q))

    def _crps(self, y: Vector) -> Vector:
        return self._integrated_pinball(y)

    def _observe(self, scores: OutputDraws, rng: np.random.Generator) -> Draws:
        return self._value(super()._observe(scores, rng).T).T

    @cached_property
    def _variances(self) -> Float[np.ndarray, "rows 2"]:
        return self._moments[:, 1:] * np.c_[1 - self.noise_share, self.noise_share]

    @cached_property
    def _moments(self) -> Float[np.ndarray, "rows 2"]:
        def part(rows: slice) -> Values:
            weights, means, variances = (own := self[rows])._latent()
            scores = means.T[:, None] + np.sqrt(variances.T[:, None]) * NODES[:, None]
            values = own._value(scores).reshape(-1, len(own)).T
            weights = (weights[..., None] * NODE_WEIGHTS).reshape(values.shape)
            return np.column_stack(GaussianMixture(weights, values, 0 * values).moments())

        return by_chunks(part, len(self))

    def _value(self, scores: Values) -> Values:
        return np.clip(
            self.centre + self.spread * skewed(scores, self.skew), self.lower, self.upper
        )
