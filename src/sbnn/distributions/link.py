"""The map between the latent scale, on which the model works, and the user's units."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtr

from sbnn import limits
from sbnn.errors import InputError
from sbnn.rows import Rows
from sbnn.shapes import Outputs, Values, Vector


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
        curve = np.expm1(np.clip(t, 0, self.knee)) + np.minimum(t, 0)
        curve += np.exp(self.knee) * np.maximum(t - self.knee, 0)
        return np.clip(self.origin + self.unit * curve, self.lower, self.upper)

    def censoring(self, y: Values) -> Values:
        """A value on a bound means "this or beyond"."""
        return (y >= self.upper).astype(np.int8) - (y <= self.lower)

    def encode(self, rows: Rows) -> Rows:
        """With the targets and their errors on the latent scale, for an exposure of 1."""
        exposure = 1.0 if rows.exposure is None else rows.exposure[:, None]
        y = rows.y / exposure
        sides = np.where(rows.censoring, rows.censoring, self.censoring(y))
        errors = rows.known_error / exposure / self.slope(y)
        return rows._replace(y=self.to_latent(y), known_error=errors, censoring=sides)

    def bent(self, functions: Outputs) -> Outputs:
        """Latent functions as predictions take them."""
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
        lines = [
            (-np.inf, low, (self.lower - self.origin) / self.unit, 0.0),
            (low, bend, 0.0, 1.0),
            (knee, high, steep * (1 - self.knee) - 1, steep),
            (high, np.inf, (self.upper - self.origin) / self.unit, 0.0),
        ]
        pieces = [_line_moments(m, s, *line) for line in lines if line[0] < line[1]]
        if bend < knee:
            pieces.append(_expm1_moments(m, s, bend, knee))
        first, second = map(sum, zip(*pieces, strict=True))
        spread = np.maximum(second - first**2, 1e-30)
        mean = np.clip(self.origin + self.unit * first, self.lower, self.upper)
        return mean, self.unit**2 * spread

    def _uncurve(self, y: Values) -> Values:
        u, top = (y - self.origin) / self.unit, np.expm1(self.knee)
        if not self.knee:
            return u
        return np.log1p(np.clip(u, 0, top)) + np.minimum(u, 0) + np.maximum(u - top, 0) / (1 + top)


@dataclass(frozen=True)
class Intercepts(Link):
    """For a likelihood that reads the target as it is, and has logarithms or logits for functions.

    They depart from the `intercepts`. Past its `ceiling`, the first one's mean stops growing
    exponentially.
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


def _line_moments(
    m: Values, s: Values, start: float, stop: float, intercept: float, slope: float
) -> tuple[Values, Values]:
    """What the stretch from `start` to `stop` adds to the first two moments of a line."""
    a, b = (np.clip((edge - m) / s, -40, 40) for edge in (start, stop))
    at_a, at_b = (np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi) for z in (a, b))
    mass, pull = ndtr(b) - ndtr(a), at_a - at_b
    level, tilt = intercept + slope * m, slope * s
    second = level**2 * mass + 2 * level * tilt * pull + tilt**2 * (mass + a * at_a - b * at_b)
    return level * mass + tilt * pull, second


def _expm1_moments(m: Values, s: Values, start: float, stop: float) -> tuple[Values, Values]:
    def power(k: int) -> Values:
        # In logarithms, since the lognormal's moment alone can overflow.
        log_moment, ends = k * m + 0.5 * (k * s) ** 2, (stop, start)
        below_stop, below_start = (np.exp(log_moment + log_ndtr((e - m) / s - k * s)) for e in ends)
        return below_stop - below_start

    mass, once, twice = power(0), power(1), power(2)
    return once - mass, twice - 2 * once + mass
