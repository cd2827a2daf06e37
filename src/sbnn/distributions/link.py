"""The map between the latent scale, on which the model works, and the user's units."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtr

from sbnn import limits
from sbnn.errors import InputError
from sbnn.rows import Rows
from sbnn.shapes import Array, Outputs, Values, Vector


@dataclass(frozen=True)
class Link:
    """`y = origin + unit * curve(center + scale * latent)`, cut off at `lower` and `upper`.

    The curve is `expm1` from 0 to `knee`, and straight on both sides. The straight ends give
    every value a density and keep far extrapolation finite. With `knee = 0` it is a line.
    """

    origin: float = 0.0
    unit: float = 1.0
    knee: float = 0.0
    center: float = 0.0
    scale: float = 1.0
    lower: float = -np.inf
    upper: float = np.inf
    exact_variance: ClassVar[bool] = True

    @classmethod
    def logarithmic(cls, origin: float, unit: float, top: float) -> "Link":
        """`log(y - origin + unit)`, for `y` from `origin` to `top`."""
        return cls(origin, unit, float(np.log1p((top - origin) / unit)))

    def standardising(self, y: Vector) -> "Link":
        """The same curve, placed so that `y` has a latent mean of 0 and variance of 1."""
        curved = self._uncurve(y)
        return replace(self, center=float(curved.mean()), scale=float(curved.std()) or 1.0)

    @property
    def is_affine(self) -> bool:
        return self.knee == 0 and self.lower == -np.inf and self.upper == np.inf

    def to_latent(self, y: Values) -> Values:
        return (self._uncurve(y) - self.center) / self.scale

    def to_target(self, latent: Values) -> Values:
        t = self.center + self.scale * latent
        if self.is_affine:
            return self.origin + self.unit * t
        curve = np.expm1(np.clip(t, 0, self.knee)) + np.minimum(t, 0)
        curve += np.exp(self.knee) * np.maximum(t - self.knee, 0)
        return np.clip(self.origin + self.unit * curve, self.lower, self.upper)

    def censoring(self, y: Values) -> Values:
        """1 at the upper bound, -1 at the lower, else 0: a value on a bound is censored."""
        return (y >= self.upper).astype(np.int8) - (y <= self.lower)

    def encode(self, rows: Rows) -> Rows:
        """The rows with their targets and errors on the latent scale, per unit of exposure."""
        exposure = 1.0 if rows.exposure is None else rows.exposure[:, None]
        y = rows.y / exposure
        sides = np.where(rows.censoring, rows.censoring, self.censoring(y))
        errors = rows.known_error / exposure / self.slope(y)
        return rows._replace(y=self.to_latent(y), known_error=errors, censoring=sides)

    def bent(self, functions: Outputs) -> Outputs:
        """The latent functions as used in predictions. Only `Intercepts` changes them."""
        return functions

    def slope(self, y: Values) -> Values:
        """How fast the target grows with the latent value, at `y`."""
        growth = 1 + np.clip((y - self.origin) / self.unit, 0, np.expm1(self.knee))
        return self.unit * self.scale * growth

    def moments(self, mean: Values, variance: Values) -> tuple[Values, Values]:
        """The target's mean and variance under a Gaussian latent value, in closed form."""
        m, s = self.center + self.scale * mean, self.scale * np.sqrt(variance)
        low, high = self._uncurve(np.array([self.lower, self.upper]))
        bend, knee = np.clip([0, self.knee], low, high)
        steep = np.exp(self.knee)
        at = {edge: _Edge.at(edge, m, s) for edge in {-np.inf, low, bend, knee, high, np.inf}}
        lines = [
            (-np.inf, low, (self.lower - self.origin) / self.unit, 0.0),
            (low, bend, 0.0, 1.0),
            (knee, high, steep * (1 - self.knee) - 1, steep),
            (high, np.inf, (self.upper - self.origin) / self.unit, 0.0),
        ]
        pieces = [_line_moments(m, s, at[a], at[b], *line) for a, b, *line in lines if a < b]
        if bend < knee:
            pieces.append(_expm1_moments(m, s, at[bend], at[knee]))
        first, second = map(sum, zip(*pieces, strict=True))
        spread = np.maximum(second - first**2, 1e-30)
        mean = np.clip(self.origin + self.unit * first, self.lower, self.upper)
        return mean, self.unit**2 * spread

    def _uncurve(self, y: Values) -> Values:
        u, top = (y - self.origin) / self.unit, np.expm1(self.knee)
        if not top.any():
            return u
        curved = np.log1p(np.minimum(np.maximum(u, 0), top))
        return curved + np.minimum(u, 0) + np.maximum(u - top, 0) / (1 + top)


@dataclass(frozen=True)
class Intercepts(Link):
    """The link of a likelihood that takes the raw target and models logarithms or logits.

    The latent functions are added to the `intercepts`. Past the `ceiling` the first is damped, so
    that the mean grows linearly instead of exponentially.
    """

    intercepts: tuple[float, ...] = (0.0,)
    ceiling: float = np.inf

    def encode(self, rows: Rows) -> Rows:
        return rows._replace(offset=np.tile(self.intercepts, (rows.size, 1)))

    def bent(self, functions: Outputs) -> Outputs:
        excess = np.maximum(functions[:, :1] + self.intercepts[0] - self.ceiling, 0)
        return np.hstack([functions[:, :1] - excess + np.log1p(excess), functions[:, 1:]])


def linear_link(y: Vector, lower: float = -np.inf, upper: float = np.inf) -> Link:
    unit = float(np.ptp(y) or 1e-3 * abs(y[0]) or 1e-3)
    if unit < 1 / limits.LARGEST_TARGET:
        raise InputError(f"The target varies by only {unit:g}. Give it in a smaller unit.")
    return Link(float(y.min()), unit, lower=lower, upper=upper).standardising(y)


class _Edge(NamedTuple):
    """An end of a stretch of the curve: its standard score, with the normal cdf and density."""

    z: Array
    cdf: Array
    density: Array

    @classmethod
    def at(cls, edge: float, m: Values, s: Values) -> "_Edge":
        if np.isinf(edge):
            return cls(0.0, float(edge > 0), 0.0)
        z = (edge - m) / s
        return cls(z, ndtr(z), np.exp(-0.5 * np.minimum(z * z, 1400)) / np.sqrt(2 * np.pi))


def _line_moments(
    m: Values, s: Values, a: _Edge, b: _Edge, intercept: float, slope: float
) -> tuple[Values, Values]:
    """What the stretch from `a` to `b` adds to the first two moments of a line. Over it, a standard
    normal z has ∫ 1 = ΔΦ, ∫ z = -Δφ and ∫ z² = ΔΦ - Δ(z φ)."""
    mass, pull = b.cdf - a.cdf, a.density - b.density
    squares = mass + a.z * a.density - b.z * b.density
    level, tilt = intercept + slope * m, slope * s
    return level * mass + tilt * pull, level**2 * mass + 2 * level * tilt * pull + tilt**2 * squares


def _expm1_moments(m: Values, s: Values, a: _Edge, b: _Edge) -> tuple[Values, Values]:
    """Likewise for eᵗ - 1, by a lognormal's partial moments exp(k m + k² s² / 2) ΔΦ(z - k s)."""

    def power(k: int) -> Values:
        # Where the lognormal's moment would overflow, this stretch has next to none of the mass.
        moment = np.exp(np.minimum(k * m + 0.5 * (k * s) ** 2, 700))
        return moment * (ndtr(b.z - k * s) - ndtr(a.z - k * s))

    mass, once, twice = b.cdf - a.cdf, power(1), power(2)
    return once - mass, twice - 2 * once + mass
