"""For each row, a chance of exactly zero and otherwise a mixture of counts or of amounts."""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.distributions.families import Family
from sbnn.numerics.replacing import replaceable
from sbnn.shapes import Array, Values, Vector

_GRID = 48


class Sizes(NamedTuple):
    """With probability `exp(log_on)` a value is `least` plus a draw from the mixture, else 0.

    A component's variance is `dispersions * means**2`, and for counts `poisson * means` more.
    Arguments of the methods have the rows on their last axis.
    """

    log_on: Float[Array, "*rows"]
    log_off: Float[Array, "*rows"]
    weights: Float[Array, "*rows components"]
    means: Float[Array, "*rows components"]
    dispersions: Float[Array, "*rows components"]
    poisson: Float[Array, "*rows 1"]
    family: Family
    least: int

    def take(self, rows: Array) -> "Sizes":
        return self._replace(
            **{name: part[rows] for name, part in zip(self._fields, self[:6], strict=False)}
        )

    def apart(self) -> "Sizes":
        """Each component as a distribution of its own, along a new first axis."""
        means, dispersions = (part.T[..., None] for part in (self.means, self.dispersions))
        return self._replace(weights=np.ones(1), means=means, dispersions=dispersions)

    def blurred(self, variance: Values) -> "Sizes":
        """Widened as if by a log-normal factor of mean 1 and log variance `variance`."""
        added = np.expm1(variance)[..., None]
        return self._replace(dispersions=self.dispersions * (1 + added) + added)

    def log_chance(self, y: Array, side: Array, xp: ModuleType = np) -> Array:
        """The log-probability of a count or a zero, or the log density of an amount. Where `side`
        is not 0, it is the log-probability of that tail."""
        size, family = y - self.least, self.family
        possible = (size >= 0) & (size % 1 == 0) if family.whole else size > 0
        each = family.log_density(xp.where(possible, size, 1)[..., None], *self._components, xp)
        mixed = each[..., 0] if each.shape[-1] == 1 else _log_sum(each, self.weights, xp)
        zero = xp.where(y == 0, self.log_off, -np.inf)
        exact = xp.logaddexp(zero, xp.where(possible, self.log_on + mixed, -np.inf))
        if side is None or (xp is np and not np.any(side)):
            return exact
        return xp.where(side == 0, exact, xp.log(self.tail(y, side, xp) + 1e-35))

    def tail(self, y: Array, side: Array, xp: ModuleType = np) -> Array:
        size, below = y - self.least, side < 0
        inside = size >= 0 if self.family.whole else size > 0
        at, side = xp.where(inside, size, 1)[..., None], xp.asarray(side)[..., None]
        mixed = xp.sum(self.weights * self.family.tail(at, side, *self._components, xp), axis=-1)
        zero = xp.exp(self.log_off) * xp.where(below, y >= 0, y <= 0)
        return zero + xp.exp(self.log_on) * xp.where(inside, mixed, 1.0 - below)

    def cdf(self, y: Values) -> Values:
        return np.where(y == np.inf, 1.0, np.minimum(self.tail(np.clip(y, -1, 1e150), -1), 1))

    def moments(self) -> tuple[Values, Values]:
        on, sizes = np.exp(self.log_on), self.least + self.means
        mean = on * np.sum(self.weights * sizes, axis=-1)
        squares = self.family.variance(*self._components) + (sizes - mean[..., None]) ** 2
        return mean, on * np.sum(self.weights * squares, axis=-1) + np.exp(self.log_off) * mean**2

    @replaceable
    def ppf(self, q: Values) -> Values:
        """The least value whose `cdf` reaches `q`."""
        found = np.where((q == 1) & (self.log_on > -np.inf), np.inf, 0.0)
        if (open_ := (q > self.cdf(np.zeros(len(self.means)))) & (q < 1)).any():
            own = self.take(np.broadcast_to(np.arange(len(self.means)), q.shape)[open_])
            q = q[open_]
            mean, variance = own.moments()
            # Cantelli's inequality brackets the quantile.
            low = mean - 1.01 * np.sqrt(variance * (1 - q) / q)
            high = mean + 1.01 * np.sqrt(variance * q / (1 - q))
            found[open_] = (own._count_at if self.family.whole else own._amount_at)(q, low, high)
        return found

    def crps(self, y: Vector) -> Vector:
        """The integral of the squared distance between the `cdf` and a step at `y`, on a grid that
        is even in the logarithm. For small counts the grid has every whole number."""
        sizes, whole = self._replace(log_on=0 * y, log_off=0 * y - np.inf), self.family.whole
        low, middle, high = sizes.ppf(np.array([[1e-4], [0.5], [1 - 1e-4]]) + 0 * y)
        start = 1.0 if whole else middle / 10 + 1e-300
        grid = np.geomspace(low + start, high + start, _GRID if whole else 2 * _GRID) - start
        if whole:
            grid = np.maximum(np.round(grid), low + np.arange(_GRID)[:, None])
            grid = np.r_[grid, np.maximum([low - 1, np.floor(y), np.ceil(y), np.ceil(y) - 1], 0)]
        grid = np.sort(np.r_[grid, [0 * y, np.maximum(y, 0)]], axis=0)
        cdf, past, widths = self.cdf(grid), grid[:-1] >= y, np.diff(grid, axis=0)
        left, right = (cdf[:-1] - past) ** 2, (cdf[1:] - past) ** 2
        # A count's cdf keeps its value up to the next whole number.
        steps = np.minimum(widths, 1) * whole
        return np.sum(widths * (left + right) + steps * (left - right), 0) / 2 + np.maximum(-y, 0)

    def draw(self, factors: Values, on: Values, rng: np.random.Generator) -> Values:
        """Draws, given a factor on the mean and a chance `on` of no forced zero for each one."""
        below = rng.random(factors.shape)[..., None] > self.weights.cumsum(axis=1)[:, None, :-1]
        picked = (np.take_along_axis(a, below.sum(-1), 1) for a in (self.means, self.dispersions))
        own = self._replace(means=next(picked) * factors, dispersions=next(picked))
        return (self.least + self.family.draw(*own._components, rng)) * (rng.random(on.shape) < on)

    @property
    def _components(self) -> tuple[Array, Array]:
        """The means and dispersions, in the family's own parametrisation."""
        if not self.family.whole:
            return self.means, self.dispersions
        return self.means, self.dispersions + (self.poisson - 1) / self.means

    def _count_at(self, q: Vector, low: Vector, high: Vector) -> Vector:
        low, high = np.maximum(np.floor(low) - 1, 0), np.ceil(high)
        while len(rows := np.flatnonzero(high - low > np.maximum(1, 1e-15 * high))):
            middle = np.floor(np.sqrt((low[rows] + 1) * high[rows])).clip(
                low[rows] + 1, high[rows] - 1
            )
            reached = self.take(rows).cdf(middle) >= q[rows]
            high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
        return high

    def _amount_at(self, q: Vector, low: Vector, high: Vector) -> Vector:
        """The quantile, searched for as an eighth root, on which a gamma's cdf is never steep."""
        from scipy.optimize.elementwise import find_root

        root = find_root(
            lambda x, rows: self.take(rows).cdf(x**8) - q[rows],
            (np.maximum(low, 0) ** 0.125, high**0.125),
            args=(np.arange(len(q)),),
            tolerances={"xrtol": 1e-12},
        )
        return np.where(root.status == -1, high, root.x**8)


def _log_sum(logarithms: Array, weights: Array, xp: ModuleType) -> Array:
    peak = logarithms.max(axis=-1)
    return peak + xp.log(xp.sum(weights * xp.exp(logarithms - peak[..., None]), axis=-1))
