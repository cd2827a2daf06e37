"""What a likelihood must say, and all that follows from its log density."""

from collections.abc import Callable
from functools import cache
from itertools import product
from types import ModuleType
from typing import ClassVar, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float
from scipy.special import logsumexp

from sbnn.distributions import Link, Predictive, ScaleMixture
from sbnn.likelihoods import covariates
from sbnn.rows import Rows
from sbnn.shapes import Array, Mask, Values, Vector

LIKELIHOODS: dict[str, "Likelihood"] = {}
# A likelihood's own parameters at each row, such as a log variance or a dispersion.
Noise = Float[Array, "*members rows parameters"]
Latent = Float[Array, "*members rows outputs"]
PerRow = Float[Array, "*members rows"]
_NODES, NUDGE = 16, 1e-4
# A row that would widen the posterior narrows it by this share instead, and keeps its pull.
_LEAST_PRECISION = 1e-4
# A site lies about this far from the function at most, which keeps Newton's steps from
# overshooting.
_REACH = 4.0
# The variance of a site that says nothing.
SILENT = 1e6


class Gaussians(NamedTuple):
    """The latent functions at each row."""

    mean: Latent
    variance: Latent


class Form(NamedTuple):
    """How calibration may move the noise: to `start + θ @ directions @ covariates`, under a
    standard normal prior on θ. A target rounded to steps of 1 adds the variance `rounding`."""

    start: Float[np.ndarray, " parameters"]
    directions: Float[np.ndarray, "free parameters covariates"]
    rounding: float = 1 / 12


class Likelihood:
    """How a row's target arises from `outputs` latent functions. It holds nothing that is fitted.

    A subclass sets `name`, and writes `log_density` and `predictive`. The other methods work for
    any density, and are overridden for a closed form. `xp` is NumPy, or in training JAX's.
    """

    name: ClassVar[str]
    outputs: int = 1
    # The values that it can give, in words.
    support: ClassVar[str] = "numbers"
    # The held-out log-likelihood by which it must beat a plainer candidate.
    hurdle: ClassVar[float] = 0.0
    # Whether the variance of a whole function is uncertain too, as in a Student-t process.
    heavy_tails: ClassVar[bool] = False
    # Whether the target is the function plus noise, whose size the prior's evidence then finds.
    additive: ClassVar[bool] = False
    # Whether its functions are logits of classes. They share a kernel, and fade far from the rows.
    classifies: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LIKELIHOODS[cls.name] = cls()

    def __eq__(self, other: object) -> bool:
        """By value, since it is part of the key of a compiled program."""
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))

    @property
    def kind(self) -> str:
        """What users call it. The variants of one kind are told apart by the rows."""
        return self.name

    def log_density(self, rows: Rows, f: Latent, noise: Noise, xp: ModuleType) -> PerRow:
        """`log p(y | f)`. In a batch, `rows.censoring` is None if no row can be censored."""
        raise NotImplementedError

    def predictive(
        self, rows: Rows, f: Gaussians, noise: Noise, link: Link, scales: ScaleMixture
    ) -> Predictive:
        """New observations at `rows`, whose targets it ignores, in the user's units."""
        raise NotImplementedError

    def admits(self, y: Values) -> Values:
        """Which of these values it can give."""
        return np.ones(y.shape, bool)

    def takes(self, rows: Rows) -> Mask:
        """Which rows it can read. Only added noise has room for a known error."""
        y, side = rows.y[:, 0], rows.censoring[:, 0]
        # Below a limit there must be some value, and above one there always is.
        probe = np.select([side > 0, side < 0], [1, np.where(y < 0, -1, np.ceil(y))], y)
        return np.isnan(y) | (self.admits(probe) & (self.additive | (rows.known_error[:, 0] == 0)))

    def links(self, rows: Rows, lower: float, upper: float) -> list[Link]:
        """The scales on which `log_density` may read the target. The prior's fit picks one."""
        return [Link(lower=lower, upper=upper)]

    def resolution(self, y: Vector, link: Link, error: float) -> float:
        """The latent step to which a target, predicted with this `error`, was rounded; or 0."""
        return 0.0

    def noise(self, log_scale: Latent, xp: ModuleType) -> Noise:
        """The parameters before calibration, from the networks' or the prior's noise scale."""
        return log_scale

    def log_scale(self, rows: Rows, f: Gaussians) -> float:
        """The one noise scale under which these rows are likeliest."""

        def loss(log_scale: float) -> float:
            noise = self.noise(np.full((1, self.outputs), log_scale), np)
            return -float(rows.weight @ self.log_predictive(rows, f, noise))

        return scipy.optimize.minimize_scalar(
            loss, bounds=(-6, 3), method="bounded", options={"xatol": 0.02}
        ).x

    def working_noise(self, rows: Rows, cavity: Gaussians) -> Noise:
        """The noise under which the prior is conditioned, given held-out predictions."""
        return self.noise(np.full((1, self.outputs), self.log_scale(rows, cavity)), np)

    def shortfall(self, rows: Rows, f: Gaussians) -> float:
        """What `forms` would add to the first function, so that means add up to the targets."""
        return 0.0

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        """For these held-out rows and their predictions, whose residuals have about this scale."""
        start, wider = (self.noise(np.full((1, self.outputs), log_scale + s), np) for s in (0, 0.5))
        return [Form(start[0], covariates.scaling(wider[0] - start[0]))]

    def first_sites(self, rows: Rows) -> Rows:
        """A rough value of each latent function at each row, from the row alone."""
        return rows

    def saturated(self, rows: Rows, noise: Noise) -> PerRow:
        """The log density of each row under the functions that suit it best."""
        return self.log_density(rows, self.first_sites(rows).y, noise, np)

    def is_gaussian(self, rows: Rows) -> bool:
        """Whether the first sites, with noise of one size, are exact."""
        return False

    def expected_log_density(
        self, rows: Rows, f: Gaussians, noise: Noise, xp: ModuleType
    ) -> PerRow:
        """`E[log p(y | f)]`, which the SELBO sums."""
        weights, values = self._at_nodes(rows, f, noise, xp)
        return xp.tensordot(weights, values, 1)

    def log_predictive(self, rows: Rows, f: Gaussians, noise: Noise) -> PerRow:
        """`log E[p(y | f)]`, which calibration maximises."""
        weights, values = self._at_nodes(rows, f, noise, np)
        return logsumexp(np.moveaxis(values, 0, -1), b=weights, axis=-1)

    def gradients(self, rows: Rows, f: Gaussians, noise: Noise) -> tuple[PerRow, Noise, Latent]:
        """`log_predictive`, and its derivatives by the noise and by the latent variances."""

        def slopes(at: Callable[[Values], PerRow], size: int) -> Values:
            return np.stack([at(h) - at(-h) for h in NUDGE * np.eye(size)], -1) / (2 * NUDGE)

        def wider(h: Values) -> PerRow:
            return self.log_predictive(rows, Gaussians(f.mean, f.variance * (1 + h)), noise)

        by_noise = slopes(lambda h: self.log_predictive(rows, f, noise + h), noise.shape[-1])
        return wider(np.zeros(1)), by_noise, slopes(wider, self.outputs) / f.variance

    def sites(self, rows: Rows, cavity: Gaussians, noise: Noise, sites: Rows) -> Rows:
        """Gaussian rows that move the `cavity`, the posterior without each row, as the real ones
        would: a step of expectation propagation (Minka, 2001). `sites` are the last step's."""
        rough = sites.known_error**2
        steps = 0.01 * np.sqrt(cavity.variance + rough)
        here = self.log_predictive(rows, cavity, noise)[:, None]
        moves = (sign * np.eye(self.outputs)[:, None] * steps for sign in (1, -1))
        moved = (cavity._replace(mean=cavity.mean + move) for move in moves)
        up, down = (self.log_predictive(rows, f, noise).T for f in moved)
        slope, curvature = (up - down) / (2 * steps), (2 * here - up - down) / steps**2
        least = _LEAST_PRECISION / (cavity.variance + rough)
        total = 1 / np.clip(curvature, least, (1 - 1e-9) / cavity.variance)
        return rows.as_sites(cavity.mean + slope * total, total - cavity.variance)

    def laplace_sites(self, rows: Rows, cavity: Gaussians, noise: Noise, sites: Rows) -> Rows:
        """A step of Newton's method towards the posterior's mode. Unlike `sites` it needs no
        quadrature, which misses a density that is far narrower than the cavity."""
        pull = cavity.variance / (cavity.variance + sites.variance)
        mode, step = cavity.mean + pull * (sites.y - cavity.mean), 1e-3
        here = self.log_density(rows, mode, noise, np)[:, None]
        moves = (sign * step * np.eye(self.outputs) for sign in (1, -1))
        up, down = (
            np.array([self.log_density(rows, mode + h, noise, np) for h in each]).T
            for each in moves
        )
        slope, curvature = (up - down) / (2 * step), (2 * here - up - down) / step**2
        variance = within_reach(1 / np.maximum(curvature, 1 / SILENT), slope)
        return rows.as_sites(mode + slope * variance, variance)

    def _at_nodes(
        self, rows: Rows, f: Gaussians, noise: Noise, xp: ModuleType
    ) -> tuple[Vector, Float[Array, "nodes *members rows"]]:
        nodes, weights = _gauss_hermite(self.outputs)
        nodes = nodes.reshape(len(nodes), *[1] * (max(f.mean.ndim, f.variance.ndim) - 1), -1)
        values = f.mean + xp.sqrt(f.variance + 1e-20) * nodes
        return weights, self.log_density(rows, values, noise, xp)


def within_reach(variance: Values, slope: Values) -> Values:
    """A site's variance, cut so that it pulls with this `slope` from no further than
    `_REACH`."""
    return np.minimum(variance, _REACH / np.maximum(abs(slope), _REACH / SILENT))


@cache
def _gauss_hermite(outputs: int) -> tuple[Float[np.ndarray, "nodes outputs"], Vector]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(max(_NODES // outputs, 2))
    grid = np.array(list(product(range(len(nodes)), repeat=outputs)))
    return nodes[grid], np.prod(weights[grid] / weights.sum(), axis=1)
