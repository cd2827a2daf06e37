"""The distribution of a new count or amount."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from sbnn.distributions.classes import chance_variance, uncertain_chance
from sbnn.distributions.families import Family
from sbnn.distributions.link import Link
from sbnn.distributions.predictive import Predictive
from sbnn.distributions.sizes import Sizes
from sbnn.numerics.chunks import by_chunks
from sbnn.shapes import Draws, OutputDraws, Outputs, Values, Vector

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_WEIGHTS /= _WEIGHTS.sum()
# This share of the function's variance widens each quadrature node, so the mixture is smooth.
_BLUR = 0.35


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NonNegative(Predictive):
    """`Sizes` whose means are `exp(location + offsets)`, and whose dispersions are `variances`.

    The means share an unknown log-normal factor, of mean 1 and log variance `model_variance`. The
    chance of not being zero has a logit of variance `logit_variance`.
    """

    log_on: Vector
    log_off: Vector
    logit_variance: Vector
    poisson: Float[np.ndarray, "rows 1"]
    family: Family
    least: int

    @classmethod
    def of(cls, sizes: Sizes, variance: Vector, logit_variance: Vector, link: Link) -> Self:
        location = np.log(np.sum(sizes.weights * sizes.means, axis=1))
        mixture = sizes.weights, np.log(sizes.means) - location[:, None], sizes.dispersions
        rest = {
            name: getattr(sizes, name)
            for name in ("log_on", "log_off", "poisson", "family", "least")
        }
        return cls(location, variance, *mixture, link, logit_variance=logit_variance, **rest)

    @property
    def whole(self) -> bool:
        return self.family.whole

    def mean(self) -> Vector:
        return np.exp(self.log_on) * (self.least + np.exp(self.location))

    def std(self) -> Vector:
        return np.sqrt(self._in_parts(lambda sizes: sizes.moments()[1]))

    def logpdf(self, y: ArrayLike) -> Values:
        y = self._per_row(y)
        return self._in_parts(
            lambda sizes, y: sizes.log_chance(y, None), np.where(y == np.inf, -1, y)
        )

    def cdf(self, y: ArrayLike) -> Values:
        return self._in_parts(Sizes.cdf, self._per_row(y))

    def _ppf(self, q: Values) -> Values:
        return self._in_parts(Sizes.ppf, q)

    def _crps(self, y: Vector) -> Vector:
        return self._marginal().crps(y)

    def _log_tail(self, y: Vector, side: Vector) -> Vector:
        return self._in_parts(Sizes.log_chance, y, side)

    def _mixed_with(self, chance: Vector, mean: float, variance: float) -> Self:
        known, zeros, size = self._known(), 0 * self.location, max(mean - self.least, 1e-9)
        usual = (1 - chance) * np.exp(self.log_on) + 1e-300
        sizes = known._replace(
            log_on=np.log(usual + chance),
            log_off=self.log_off + np.log1p(-chance),
            weights=np.column_stack([usual[:, None] * known.weights, chance + zeros])
            / (usual + chance)[:, None],
            means=np.column_stack([known.means, size + zeros]),
            dispersions=np.column_stack([known.dispersions, min(variance / size**2, 1) + zeros]),
        )
        return self.of(sizes, self.model_variance, self.logit_variance, self.link)

    @cached_property
    def _variances(self) -> Float[np.ndarray, "rows 2"]:
        total = self.std() ** 2
        model = np.minimum(self._model_variances().sum(axis=1), total)
        return np.column_stack([model, total - model])

    def _loadings(self, outputs: int) -> Outputs:
        parts = self._model_variances()[:, -outputs:] if outputs > 1 else np.ones((len(self), 1))
        return np.sqrt((parts + 1e-300) / (parts + 1e-300).sum(axis=1, keepdims=True))

    def _functions(self, scores: OutputDraws) -> Draws:
        factors, on = self._given_scores(scores)
        return on * (self.least + np.exp(self.location)[:, None] * factors)

    def _observe(self, scores: OutputDraws, rng: np.random.Generator) -> Draws:
        return self._known().draw(*self._given_scores(scores), rng)

    def _scores(self, count: int, rng: np.random.Generator) -> OutputDraws:
        return rng.standard_normal((len(self), 2, count))

    def _given_scores(self, scores: OutputDraws) -> tuple[Draws, Draws]:
        """The factor on the mean, from the first score, and the hurdle's chance, from the last."""
        variance, on = self.model_variance[:, None], np.exp(self.log_on)[:, None]
        factors = np.exp(np.sqrt(variance) * scores[:, 0] - variance / 2)
        return factors, uncertain_chance(on, self.logit_variance[:, None], scores[:, -1])

    def _model_variances(self) -> Float[np.ndarray, "rows 2"]:
        """What the unknown size, and the unknown chance, add to the expected target's variance."""
        on, size = np.exp(self.log_on), np.exp(self.location)
        square = np.exp(_BLUR * self.model_variance) * (self._factors() ** 2 @ _WEIGHTS)
        of_size = size**2 * np.maximum(square - 1, 0)
        of_chance = chance_variance(on, self.logit_variance)
        return np.column_stack([on**2 * of_size, of_chance * (of_size + (self.least + size) ** 2)])

    def _known(self) -> Sizes:
        """The distribution of an observation if there were no model uncertainty."""
        mixture = self.weights, np.exp(self.location[:, None] + self.offsets), self.variances
        return Sizes(self.log_on, self.log_off, *mixture, self.poisson, self.family, self.least)

    def _factors(self) -> Float[np.ndarray, "rows nodes"]:
        factors = np.exp(np.sqrt((1 - _BLUR) * self.model_variance)[:, None] * _NODES)
        return factors / (factors @ _WEIGHTS)[:, None]

    def _marginal(self) -> Sizes:
        sizes = self._known().blurred(_BLUR * self.model_variance)
        weights = np.hstack([weight * sizes.weights for weight in _WEIGHTS])
        means = np.hstack([factor[:, None] * sizes.means for factor in self._factors().T])
        dispersions = np.tile(sizes.dispersions, len(_NODES))
        return sizes._replace(weights=weights, means=means, dispersions=dispersions)

    def _in_parts(self, work: Callable[..., Values], *arguments: Values) -> Values:
        """Applies `work` to the marginal, in chunks of rows. One row takes any number of values."""
        if len(self) == 1 and arguments and arguments[0].shape[-1] != 1:
            return self[np.zeros(arguments[0].shape[-1], int)]._in_parts(work, *arguments)

        def part(rows: slice) -> Values:
            return work(self[rows]._marginal(), *(each[..., rows] for each in arguments)).T

        return by_chunks(part, len(self)).T
