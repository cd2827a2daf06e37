"""What the likelihoods of a real number share: the function plus a mixture of Gaussians."""

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from sbnn.distributions import Link, Predictive, linear_link
from sbnn.distributions.predictive import proportional
from sbnn.likelihoods.base import Gaussians, Latent, Likelihood, Noise, PerRow
from sbnn.likelihoods.expectations import expected_log_density, gradients, log_predictive
from sbnn.numerics.arrays import special
from sbnn.rows import Rows
from sbnn.shapes import Array, Parameters, Values, Vector

PerComponent = Float[Array, "components *members rows"]
LOGIT, OFFSET, LOG_VARIANCE = range(3)
# The offsets c to try in log(y - min y + c), as shares of the target's range.
_BENDS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)


class MixtureNoise(Likelihood):
    """The noise parameters are the components' logits, then offsets, then log variances.

    `shape` holds their values for a noise scale of 1.
    """

    additive = True
    shape: ClassVar[Float[np.ndarray, "3 components"]] = np.zeros((3, 1))

    def noise(self, log_scale: Latent, xp: ModuleType) -> Noise:
        return self.shape.ravel() + 2 * log_scale * move(LOG_VARIANCE, np.ones(self.shape.shape[1]))

    def log_density(self, rows: Rows, f: Latent, noise: Noise, xp: ModuleType) -> PerRow:
        return _log_mixture(rows, Gaussians(f, 0 * f), noise, xp)

    def links(self, rows: Rows, lower: float, upper: float) -> list[Link]:
        """A linear link and, for a long upper tail, logarithms, of which any plain one is first."""
        y = rows.y[:, 0] / rows.exposure
        line, low, span = linear_link(y, lower, upper), float(y.min()), float(np.ptp(y))
        skewed = len(y) >= 20 and np.mean(line.to_latent(y) ** 3) >= 0.5
        if not skewed or line.censoring(y).any():
            return [line]
        starts = [(low / 8, low / 8)] if 0 < low < span else []
        starts += [(low, share * span) for share in _BENDS]
        curves = (Link.logarithmic(origin, unit, low + span) for origin, unit in starts)
        return [line, *(replace(c, lower=lower, upper=upper).standardising(y) for c in curves)]

    def predictive(self, rows: Rows, f: Gaussians, noise: Noise, link: Link) -> Predictive:
        weights, offsets, variances = (part.T for part in _components(noise, 2, np))
        mixture = weights, offsets, variances + rows.known_error**2
        rates = Predictive(f.mean[:, 0], f.variance[:, 0], *mixture, link)
        return rates if np.all(rows.exposure == 1) else proportional(rates, rows.exposure)


@expected_log_density.register(MixtureNoise)
def _expected_log_density(
    likelihood: MixtureNoise, rows: Rows, f: Gaussians, noise: Noise, xp: ModuleType
) -> PerRow:
    by_quadrature = partial(expected_log_density.dispatch(Likelihood), likelihood, rows, f, noise)
    if noise.shape[-1] > 3:
        return by_quadrature(xp)
    variance = xp.exp(noise[..., LOG_VARIANCE]) + rows.known_error[..., 0] ** 2
    squares = ((rows.y - f.mean) ** 2 + f.variance)[..., 0]
    observed = -0.5 * (xp.log(2 * np.pi * variance) + squares / variance)
    if rows.censoring is None:
        return observed
    return xp.where(rows.censoring[..., 0] == 0, observed, by_quadrature(xp))


@log_predictive.register(MixtureNoise)
def _log_predictive(likelihood: MixtureNoise, rows: Rows, f: Gaussians, noise: Noise) -> PerRow:
    return _log_mixture(rows, f, noise, np)


@gradients.register(MixtureNoise)
def _gradients(
    likelihood: MixtureNoise, rows: Rows, f: Gaussians, noise: Noise
) -> tuple[PerRow, Noise, Latent]:
    """In closed form, since finite differences would take 33 evaluations for a Student-t."""
    weights, offsets, variances = _components(noise, f.variance.ndim, np)
    total = variances + (rows.known_error**2 + f.variance)[..., 0]
    miss, side = (rows.y - f.mean)[..., 0] - offsets, rows.censoring[:, 0]
    by_mean = miss / total
    squared = miss * by_mean
    log_density = -0.5 * (squared + np.log(2 * np.pi * total))
    by_variance = 0.5 * (squared - 1) / total
    if (cut := side != 0).any():
        deviation = np.sqrt(total[..., cut])
        z = -side[cut] * by_mean[..., cut] * deviation
        log_density[..., cut] = special(np).log_ndtr(z)
        hazard = np.exp(-0.5 * (z**2 + np.log(2 * np.pi)) - log_density[..., cut])
        by_mean[..., cut] = side[cut] * hazard / deviation
        by_variance[..., cut] = -0.5 * hazard * z / deviation**2
    peak = log_density.max(axis=0)
    shares = np.exp(np.maximum(log_density - peak, -80)) * weights
    density = shares.sum(axis=0)
    shares /= density
    by_mean *= shares
    by_variance *= shares
    pull = by_mean.sum(axis=0)
    by_logit, by_offset = shares - weights * (1 + offsets * pull), by_mean - weights * pull
    by_noise = np.moveaxis(np.r_[by_logit, by_offset, by_variance * variances], 0, -1)
    return peak + np.log(density), by_noise, by_variance.sum(axis=0)[..., None]


def is_gaussian(likelihood: Likelihood, rows: Rows) -> bool:
    """Whether the noise is one Gaussian and no row is censored, so that no sites are needed."""
    single = isinstance(likelihood, MixtureNoise) and likelihood.shape.shape[1] == 1
    return single and not rows.censoring.any()


def rounding_step(y: Vector, link: Link, error: float) -> float:
    """The latent step to which a target was rounded, or 0. Values on a grid that are predicted with
    a smaller `error` than rounding allows are exact."""
    distinct = np.unique(y)
    if not 2 < len(distinct) < len(y) / 2:
        return 0.0
    step = float(np.diff(distinct).min() / link.slope(np.quantile(y, 0.75)))
    return step if error > step / 4 else 0.0


def move(part: int, sizes: Values) -> Parameters:
    """A change by `sizes` in one `part` of the components: logits, offsets or log variances."""
    return np.outer(np.eye(3)[part], sizes).ravel()


def _components(noise: Noise, axes: int, xp: ModuleType) -> tuple[PerComponent, ...]:
    """Weights, centred offsets and variances, which broadcast against arrays with `axes` axes."""
    shape = (3, noise.shape[-1] // 3, *[1] * (axes - noise.ndim), *noise.shape[:-1])
    logits, offsets, log_variances = xp.moveaxis(noise, -1, 0).reshape(shape)
    weights = xp.exp(logits - logits.max(axis=0))
    weights /= weights.sum(axis=0)
    offsets = offsets - xp.sum(weights * offsets, axis=0)
    return weights, offsets, xp.exp(xp.clip(log_variances, -60, 40))


def _log_mixture(rows: Rows, f: Gaussians, noise: Noise, xp: ModuleType) -> PerRow:
    weights, offsets, variances = _components(noise, max(f.mean.ndim, f.variance.ndim), xp)
    total = variances + (rows.known_error**2 + f.variance)[..., 0]
    z = ((rows.y - f.mean)[..., 0] - offsets) / xp.sqrt(total)
    each = -0.5 * (z**2 + xp.log(2 * np.pi * total))
    if rows.censoring is not None:
        side = rows.censoring[..., 0]
        each = xp.where(side == 0, each, special(xp).log_ndtr(-side * z))
    return special(xp).logsumexp(each + xp.log(weights + 1e-35), 0) if len(each) > 1 else each[0]
