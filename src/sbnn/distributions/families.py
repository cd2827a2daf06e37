"""Counts and positive amounts, each given by a mean and a dispersion.

An amount's variance is `dispersion * mean**2`. A count's is that plus its mean.
"""

from dataclasses import dataclass
from types import ModuleType

import numpy as np
from scipy.special import betainc, betaln, xlog1py, xlogy

from sbnn.numerics.arrays import constant, special
from sbnn.shapes import Array, Values

# Below these dispersions, differences of log-gamma functions are lost to rounding: in double
# precision, and in the single precision of training.
_LEAST_DISPERSION, _LEAST_IN_TRAINING = 1e-7, 1e-4
# An under-dispersed count has a Poisson component of this weight, so that no count is impossible.
_STRAY = 0.01


@dataclass(frozen=True)
class Amounts:
    """Gamma distributions."""

    whole = False

    def log_density(self, y: Array, mean: Array, dispersion: Array, xp: ModuleType) -> Array:
        shape, log_ratio = _shape(dispersion, xp), xp.log(y) - xp.log(mean)
        peak = shape * (xp.log(shape) - 1) - special(xp).gammaln(shape)
        return peak + shape * (log_ratio - xp.expm1(log_ratio)) - xp.log(y)

    def tail(self, y: Array, side: Array, mean: Array, dispersion: Array, xp: ModuleType) -> Array:
        """The probability at or below `y` for a `side` of -1, and at or above it for 1."""
        shape = constant(_shape(dispersion, xp), xp)
        below = special(xp).gammainc(shape, shape * y / mean)
        if xp is np and np.all(side < 0):
            return below
        return xp.where(side < 0, below, special(xp).gammaincc(shape, shape * y / mean))

    def variance(self, mean: Values, dispersion: Values) -> Values:
        return mean**2 / _shape(dispersion, np)

    def draw(self, mean: Values, dispersion: Values, rng: np.random.Generator) -> Values:
        shape = _shape(dispersion, np)
        return np.maximum(rng.gamma(shape, mean / shape), np.finfo(float).tiny)


@dataclass(frozen=True)
class Counts:
    """Negative binomial for a dispersion above 0, Poisson at 0, and binomial below 0. Training, in
    JAX, never has a dispersion below 0."""

    whole = True

    def log_density(self, y: Array, mean: Array, dispersion: Array, xp: ModuleType) -> Array:
        shape, gammaln = _shape(dispersion, xp), special(xp).gammaln
        ways = gammaln(y + shape) - gammaln(shape) - gammaln(y + 1)
        density = ways - shape * xp.log1p(mean / shape) - y * xp.log1p(shape / mean)
        if xp is np and (few := np.broadcast_to(dispersion < 0, density.shape)).any():
            y, mean, dispersion = (
                np.broadcast_to(a, few.shape)[few] for a in (y, mean, dispersion)
            )
            trials, chance, shares = _binomials(mean, dispersion)
            misses = np.maximum(trials - y, 0)
            ways = -np.log1p(trials) - betaln(misses + 1, y + 1)
            each = np.where(
                y <= trials, ways + xlogy(y, chance) + xlog1py(misses, -chance), -np.inf
            )
            binomial = np.sum(shares * np.exp(each), axis=0)
            density[few] = np.logaddexp(np.log(_STRAY) + density[few], np.log(binomial + 1e-300))
        return density

    def tail(self, y: Array, side: Array, mean: Array, dispersion: Array, xp: ModuleType) -> Array:
        shape, below = constant(_shape(dispersion, xp), xp), side < 0
        first_above = xp.where(below, xp.floor(y) + 1, xp.maximum(xp.ceil(y), 1))
        a, b = xp.where(below, shape, first_above), xp.where(below, first_above, shape)
        tail = special(xp).betainc(a, b, xp.where(below, shape, mean) / (shape + mean))
        if xp is np and (few := np.broadcast_to(dispersion < 0, tail.shape)).any():
            parts = np.broadcast_arrays(first_above, below, mean, dispersion)
            first_above, below, mean, dispersion = (part[few] for part in parts)
            trials, chance, shares = _binomials(mean, dispersion)
            under = 1 - betainc(first_above, np.maximum(trials - first_above + 1, 1), chance) * (
                first_above <= trials
            )
            binomial = np.sum(shares * np.where(below, under, 1 - under), axis=0)
            tail[few] = _STRAY * tail[few] + binomial
        return xp.where((side > 0) & (y <= 0), 1.0, tail)

    def variance(self, mean: Values, dispersion: Values) -> Values:
        trials, chance, shares = _binomials(mean, dispersion)
        squares = trials * chance * (1 - chance) + (trials * chance - mean) ** 2
        few = _STRAY * mean + np.sum(shares * squares, axis=0)
        return np.where(dispersion < 0, few, mean + mean**2 / _shape(dispersion, np))

    def draw(self, mean: Values, dispersion: Values, rng: np.random.Generator) -> Values:
        many = rng.poisson(np.minimum(Amounts().draw(mean, dispersion, rng), 1e18))
        (fewer, _), chance, shares = _binomials(mean, dispersion)
        pick = rng.random(mean.shape)
        few = rng.binomial((fewer + (pick < shares[1])).astype(np.int64), chance)
        return np.where((dispersion < 0) & (pick < 1 - _STRAY), few, many).astype(float)


Family = Amounts | Counts


def _shape(dispersion: Array, xp: ModuleType) -> Array:
    return 1 / (xp.maximum(dispersion, 0) + (_LEAST_DISPERSION if xp is np else _LEAST_IN_TRAINING))


def _binomials(mean: Values, dispersion: Values) -> tuple[Values, Values, Values]:
    """The trials, success probability and weights of two binomials whose mixture has this mean."""
    chance = np.clip(-dispersion * mean, 1e-15 * np.clip(mean, 1e3, 1e15), 1)
    fewer, part = np.divmod(np.minimum(mean / chance, 1e18), 1)
    return np.stack([fewer, fewer + 1]), chance, (1 - _STRAY) * np.stack([1 - part, part])
