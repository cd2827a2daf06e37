"""A formula as a Gaussian process, linearised about its best parameters (Laplace's method).

With z the parameters' standard normal scores, ẑ their best values and J(x) the Jacobian there,

    f(x) = formula(x, ẑ) + J(x) (z - ẑ) + departure(x)

So f has the mean formula(x, ẑ) - J(x) ẑ and the covariance J(x) J(x')ᵀ, plus the departure's.
Where no parameter moves the formula, J is 0 and f is known exactly.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sbnn.encoding.schema import Schema
from sbnn.errors import InputError
from sbnn.kernels.base import FeatureMap, PerFeature
from sbnn.numerics.linalg import squared_norms
from sbnn.priors.formula import Formula
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.processes.base import Marginals
from sbnn.processes.sparse import RANDOM_FEATURES, Prior
from sbnn.shapes import Array, Cells, Features, Gram, Mask, Parameters, Positions, Vector

Slopes = Float[np.ndarray, "rows parameters"]
_STEP, _FINEST, _ROUNDING = 1e-5, 1e-3, 1e-14
# A value over `_VAST` counts as undefined, and there the standard deviation is `_UNDEFINED`.
_VAST, _UNDEFINED = 1e50, 100.0
# The least chance, and the least mean of a count or an amount relative to its usual mean.
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Linearised(Prior):
    """The formula takes the features at `reads`, as `origins + units · x` in the user's units. Its
    value goes through the `transform`, and is then `offset + factor · value` on the latent scale.

    If the features at `levels` mark groups, each group has the scores `best + shifts`, and the
    shifts have the standard deviations `spreads`. The share `proportional` of the noise variance
    scales with the formula's square, whose mean over the rows is `mean_square`.
    """

    formula: Formula
    width: int
    reads: Positions
    origins: Vector
    units: Vector
    transform: str
    offset: float
    factor: float
    best: Parameters
    levels: Positions
    shifts: Float[np.ndarray, "levels parameters"]
    spreads: Parameters
    departure: GaussianProcess | None = None
    noise_variance: float = 0.01
    group_variance: float = 0.0
    proportional: float = 0.0
    mean_square: float = 1.0

    def noise_at(self, x: Features) -> Vector:
        squares = np.nan_to_num(self.stated(x, self._scores(x)) ** 2 / self.mean_square)
        return self.noise_variance * (1 - self.proportional + self.proportional * squares)

    def stated(self, x: Features, scores: Array) -> Vector:
        """The formula's value in the user's units, before any transform."""
        columns = []
        for at, origin, unit in zip(self.reads, self.origins, self.units, strict=True):
            column = origin + unit * x[:, at]
            # Undoing the standardisation must give back an exact 0, and not a number just below it.
            columns.append(np.where(abs(column) < _ROUNDING * (abs(origin) + unit), 0, column))
        return self.formula(columns, scores) + 0 * x[:, 0]

    def latent(self, x: Features, scores: Array) -> Vector:
        value = self.stated(x, scores)
        if self.transform == "logit":
            chance = np.clip(value, _TINY, 1 - _TINY)
            value = np.log(chance / (1 - chance))
        elif self.transform == "log":
            value = np.log(np.maximum(value, _TINY * np.exp(-self.offset)))
        return self.offset + self.factor * value

    def slopes(self, x: Features, scores: Array) -> Slopes:
        """The Jacobian in the scores, by central differences. It is 0 where it is undefined."""
        with np.errstate(all="ignore"):
            # The step shrinks with the parameter, which may be far smaller than its range.
            sizes = _STEP * np.clip(self.formula.sizes(self.best), _FINEST, 1)
            steps = np.diag(sizes)
            rises = [self.latent(x, scores + own) - self.latent(x, scores - own) for own in steps]
            slopes = np.column_stack(rises) / (2 * sizes)
            return np.where(abs(slopes) < _VAST, slopes, 0)

    def marginals(self, x: Features) -> Marginals:
        mean, basis = self._line(x)
        variance = squared_norms(basis)[:, None]
        if self.departure:
            variance = variance + self.departure.marginals(x).variance
        return Marginals.of(mean[:, None], variance)

    def covariance(self, a: Features, b: Features) -> Gram:
        covariance = self._line(a)[1] @ self._line(b)[1].T
        return covariance + self.departure.covariance(a, b) if self.departure else covariance

    def random_features(
        self, rng: np.random.Generator, around: Features, count: int = RANDOM_FEATURES
    ) -> FeatureMap:
        rest = [self.departure.random_features(rng, around, count)] if self.departure else []
        return lambda x: np.hstack([self._line(x)[1], *(features(x) for features in rest)])

    @property
    def relevance(self) -> PerFeature:
        read = np.isin(np.arange(self.width), np.r_[self.reads, self.levels])
        others = self.departure.relevance if self.departure else 0.0
        return np.maximum(read, others) if read.any() else np.ones(self.width)

    def in_user_units(self, schema: Schema, target_unit: float) -> Formula:
        kernel = self.departure.in_user_units(schema, target_unit) if self.departure else None
        return self.formula.having(kernel, self.formula.estimate)

    def is_defined(self, x: Features) -> Mask:
        return abs(self.stated(x, self._scores(x))) < _VAST

    def check(self, schema: Schema, cells: Cells) -> None:
        """Refuses rows at which the formula has no value."""
        for row in cells[~self.is_defined(schema.features(cells))]:
            read = ((schema.columns[at].name, row[at]) for at in schema.owner[self.reads])
            where = " and ".join(f"{name} is {value:g}" for name, value in read)
            raise InputError(f"The formula {self.formula.text!r} is not finite where {where}.")

    def _scores(self, x: Features) -> Array:
        return self.best + x[:, self.levels] @ self.shifts if self.levels.size else self.best

    def _line(self, x: Features) -> tuple[Vector, Features]:
        """The prior mean, and functions whose inner products are the formula's covariance."""
        scores = self._scores(x)
        value, slopes = self.latent(x, scores), self.slopes(x, scores)
        defined = abs(value) < _VAST
        mean = np.where(defined, value, 0) - np.sum(slopes * scores, axis=1)
        of_groups = (x[:, at, None] * slopes * self.spreads for at in self.levels)
        return mean, np.column_stack([slopes, *of_groups, np.where(defined, 0, _UNDEFINED)])
