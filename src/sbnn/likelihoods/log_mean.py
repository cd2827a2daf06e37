"""What counts and amounts share: the first function is the logarithm of the mean size.

A second function, if there is one, is the logit of the chance that the target is not zero.
"""

from types import ModuleType
from typing import ClassVar

import numpy as np
import scipy

from sbnn.distributions import Intercepts, Link, Predictive
from sbnn.distributions.classes import LOGISTIC_VARIANCE
from sbnn.distributions.families import Family
from sbnn.distributions.non_negative import NonNegative
from sbnn.distributions.sizes import Sizes
from sbnn.likelihoods.base import Form, Gaussians, Latent, Likelihood, Noise, PerRow
from sbnn.likelihoods.categorical import logit_sites, moderated
from sbnn.likelihoods.covariates import LOG_SCALE, ONE, along, scaling
from sbnn.likelihoods.expectations import (
    NUDGE,
    expected_log_density,
    gradients,
    likeliest_log_scale,
    log_predictive,
    saturated,
)
from sbnn.likelihoods.sites import SILENT, laplace_sites, next_sites, working_noise
from sbnn.rows import Rows
from sbnn.shapes import Array, Parameters, Values

# While the log mean's variance is under `_UNBIASED`, the mean is exp(f). Past that it rises, as a
# log-normal's does. The variance is capped, or the mean would soon lie above its own interval.
_UNBIASED, _MOST_VARIANCE = 1.0, 4.0
# Logits, offsets and changes of log dispersion of three components that mimic a log-normal.
_THREE = np.array([[0, 0.5, -0.5], [-0.9, 0, 0.9], [-1, -1, -0.7]])
# The share of a held-out row's variance that is taken to explain its residual. With all of it, the
# kernel and the dispersion drift until the kernel absorbs the noise.
_CREDITED = 0.5
# The means are corrected by at most a factor of 2, since a larger one would rest on a row or two.
_MOST_BALANCE = np.log(2)
_LOGIT, _OFFSET, _LOG_DISPERSION = range(3)
_LOG_POISSON, _LOG_SHARPNESS, _LOG_BALANCE = range(-3, 0)


class LogMean(Likelihood):
    """The noise parameters are the components' logits, offsets and log dispersions; then the
    logarithms of a count's variance over a Poisson's, of a factor on the second function, and of a
    factor on the size.

    It trains as one component, whose score aims the function at the mean whatever the true shape.
    Calibration may split it into a mixture with the same mean.
    """

    family: ClassVar[Family]
    # The smallest size. A zero-heavy count has 1, so that only its hurdle gives zeros.
    least: ClassVar[int] = 0

    def log_density(self, rows: Rows, f: Latent, noise: Noise, xp: ModuleType) -> PerRow:
        side = None if rows.censoring is None else rows.censoring[..., 0]
        return self._sizes(rows, f, noise, xp).log_chance(rows.y[..., 0], side, xp)

    def predictive(self, rows: Rows, f: Gaussians, noise: Noise, link: Link) -> Predictive:
        expected, variance = self._expected(f._replace(mean=link.bent(f.mean)))
        exposed = rows.exposure > 0
        rows = rows._replace(exposure=np.where(exposed, rows.exposure, 1))
        sizes = self._sizes(rows, expected, noise, np)
        on, off = np.where(exposed, sizes.log_on, -np.inf), np.where(exposed, sizes.log_off, 0)
        of_logit = f.variance[:, -1] * (self.outputs > 1)
        return NonNegative.of(sizes._replace(log_on=on, log_off=off), variance, of_logit, link=link)

    def links(self, rows: Rows, lower: float, upper: float) -> list[Link]:
        y, sized = rows.y[:, 0] - self.least, self._sized(rows)
        weight, half = rows.weight * sized, 0.5 if self.family.whole or not sized.any() else 0.0
        mean = (weight @ y + half) / (weight @ rows.exposure + half)
        odds = (weight.sum() + 0.5) / (rows.weight @ ~sized + 0.5)
        ceiling = float(np.log(np.max(y / rows.exposure, initial=mean)))
        intercepts = np.log([mean, odds][: self.outputs]).tolist()
        return [Intercepts(lower=0.0, intercepts=tuple(intercepts), ceiling=ceiling)]

    def noise(self, log_scale: Latent, xp: ModuleType) -> Noise:
        return 2 * log_scale[..., :1] * np.eye(6)[_LOG_DISPERSION]

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        """Forms of one and of three components. Both fix the factor that makes the means add up to
        the targets, since under a long tail the likeliest means fall short of that total: the rows
        that were fitted best are the largest."""
        balance = self.balance(rows, f, self.noise(np.full((1, 1), log_scale), np))
        spread = np.sqrt(np.log1p(np.exp(2 * log_scale)))
        shapes = np.zeros((3, 1)), _THREE * [[1], [spread], [1]]
        dispersed = np.c_[[0, 0, 2 * log_scale]]
        return [self._form(shape + dispersed, spread, balance) for shape in shapes]

    def first_sites(self, rows: Rows) -> Rows:
        size, sized = np.maximum(rows.y[:, 0] - self.least, 0), self._sized(rows)
        size = size + 0.5 if self.family.whole else np.where(size > 0, size, 1)
        y = np.where(sized, np.log(size / rows.exposure) - rows.offset[:, 0], 0)
        variance = np.where(sized, self.family.whole / size, SILENT)
        if self.outputs == 1:
            return rows.as_sites(y[:, None], variance[:, None])
        chance = np.exp(-np.logaddexp(0, -rows.offset[:, 1]))
        logit, its_variance = logit_sites(sized, chance, Gaussians(0.0, 0.0))
        return rows.as_sites(np.c_[y, logit], np.c_[variance, its_variance])

    def balance(self, rows: Rows, f: Gaussians, noise: Noise) -> float:
        """The logarithm of the factor that makes the means add up to the rows' total. If censoring
        hides the total, the likeliest factor is taken."""

        def loss(balance: float) -> float:
            moved = noise + balance * np.eye(6)[_LOG_BALANCE]
            return -float(rows.weight @ log_predictive(self, rows, f, moved))

        if rows.censoring.any():
            return scipy.optimize.minimize_scalar(loss, bounds=(-_MOST_BALANCE, _MOST_BALANCE)).x
        sizes = self._sizes(rows, self._expected(f)[0], noise, np)
        on = rows.weight * np.exp(sizes.log_on)
        factor = (rows.weight @ rows.y[:, 0] - self.least * on.sum()) / (on @ sizes.means[:, 0])
        return float(np.clip(np.log(max(factor, 1e-9)), -_MOST_BALANCE, _MOST_BALANCE))

    def _sized(self, rows: Rows) -> Values:
        """Which rows inform the size. Under a hurdle, zeros do not."""
        return (rows.y[:, 0] > 0) | (self.outputs == 1 and self.family.whole)

    def _expected(self, f: Gaussians) -> tuple[Latent, PerRow]:
        """Fixed functions with the mean size and chance of `f`, and the log size's variance."""
        variance = np.minimum(f.variance[..., 0], _MOST_VARIANCE)
        log_size = f.mean[..., 0] + np.maximum(variance - _UNBIASED, 0) / 2
        return np.stack([log_size, moderated(f)[..., -1]][: self.outputs], -1), variance

    def _sizes(self, rows: Rows, f: Latent, noise: Noise, xp: ModuleType) -> Sizes:
        log_size = xp.clip(f[..., 0], -40, 40) + rows.offset[..., 0] + xp.log(rows.exposure)
        log_size = log_size + noise[..., _LOG_BALANCE]
        log_on, log_off = xp.zeros(log_size.shape), xp.full(log_size.shape, -np.inf)
        if self.outputs > 1:
            logit = xp.exp(noise[..., _LOG_SHARPNESS]) * xp.clip(f[..., 1], -40, 40)
            logit = xp.maximum(logit + rows.offset[..., 1], -80)
            # Each unit of exposure has its own chance of giving more than zero.
            log_off = -rows.exposure * xp.logaddexp(logit, 0)
            log_on = xp.log(-xp.expm1(log_off))
            log_size -= xp.logaddexp(-logit, 0) + log_on
        logits, offsets, log_dispersions = xp.split(xp.clip(noise[..., :-3], -30, 10), 3, axis=-1)
        weights = xp.exp(logits) / xp.exp(logits).sum(axis=-1, keepdims=True)
        factors = xp.exp(offsets) / xp.sum(weights * xp.exp(offsets), axis=-1, keepdims=True)
        mixture = weights, xp.exp(log_size)[..., None] * factors, xp.exp(log_dispersions)
        poisson = xp.exp(xp.clip(noise[..., _LOG_POISSON, None], -10, 10))
        return Sizes(log_on, log_off, *mixture, poisson, self.family, self.least)

    def _form(self, shape: Array, spread: float, balance: float) -> Form:
        count = shape.shape[1]
        unit = np.eye(3 * count + 3)

        def move(part: int) -> Parameters:
            return unit[part * count : (part + 1) * count]

        directions = [scaling(move(_LOG_DISPERSION).sum(axis=0))]
        if self.family.whole:
            directions.append(along(unit[_LOG_POISSON], {ONE: 1.0, LOG_SCALE: 0.2}, 0.2))
        if self.outputs > 1:
            directions.append(along(unit[_LOG_SHARPNESS], {ONE: 0.2}))
        for part, size in ((_LOGIT, 1.0), (_OFFSET, spread), (_LOG_DISPERSION, 1.0)) * (count > 1):
            directions += [along(size * own, {ONE: 1.0, LOG_SCALE: 0.3}, 0.2) for own in move(part)]
        return Form(np.r_[shape.ravel(), 0, 0, balance], np.concatenate(directions))


@expected_log_density.register(LogMean)
def _expected_log_density(
    likelihood: LogMean, rows: Rows, f: Gaussians, noise: Noise, xp: ModuleType
) -> PerRow:
    """Two-point quadrature, exact to third order if the density is a sum over the functions."""
    nodes = f.mean + xp.sqrt(f.variance + 1e-20) * np.reshape([1, -1], (2, *[1] * f.mean.ndim))
    return likelihood.log_density(rows, nodes, noise, xp).mean(axis=0)


@log_predictive.register(LogMean)
def _log_predictive(likelihood: LogMean, rows: Rows, f: Gaussians, noise: Noise) -> PerRow:
    """An approximation that matches the first two moments of the function's uncertainty."""
    expected, variance = likelihood._expected(f)
    sizes = likelihood._sizes(rows, expected, noise, np).blurred(variance)
    return sizes.log_chance(rows.y[:, 0], rows.censoring[:, 0])


@gradients.register(LogMean)
def _gradients(
    likelihood: LogMean, rows: Rows, f: Gaussians, noise: Noise
) -> tuple[PerRow, Noise, Latent]:
    """Finite differences for all components at once, which takes a fifth of the evaluations."""
    y, side = rows.y[:, 0], rows.censoring[:, 0]
    (expected, variance), nudge = likelihood._expected(f), np.exp(NUDGE)
    known = likelihood._sizes(rows, expected, noise, np)
    sizes = known.blurred(variance)
    each = sizes.apart().log_chance(y, side).T
    peak = each.max(axis=1, keepdims=True)
    density = np.sum(shares := sizes.weights * np.exp(each - peak), axis=1, keepdims=True)
    shares /= density

    def slope(nudged: Sizes) -> Values:
        return shares * (nudged.apart().log_chance(y, side).T - each) / NUDGE

    by_mean = slope(sizes._replace(means=nudge * sizes.means))
    by_dispersion = slope(sizes._replace(dispersions=nudge * sizes.dispersions))
    by_dispersion *= np.exp(variance)[:, None] / sizes.dispersions
    pull, by_poisson, by_sharpness = by_mean.sum(axis=1), 0 * y, 0 * y
    if likelihood.family.whole:
        by_poisson = slope(sizes._replace(poisson=nudge * sizes.poisson)).sum(axis=1)
    if likelihood.outputs > 1:
        sharper = likelihood._sizes(rows, expected * [1, nudge], noise, np)
        by_sharpness = slope(sharper.blurred(variance)).sum(axis=1)
    parts = sizes.weights * sizes.means
    parts *= (pull / parts.sum(axis=1))[:, None]
    by_logit = shares - parts - sizes.weights * (1 - pull[:, None])
    by_components = np.c_[by_logit, by_mean - parts, by_dispersion * known.dispersions]
    by_noise = np.c_[by_components, by_poisson, by_sharpness, pull]
    by_size = np.sum(by_dispersion * (1 + known.dispersions), axis=1)
    by_size += pull / 2 * (variance > _UNBIASED)
    by_chance = -by_sharpness / (2 * (LOGISTIC_VARIANCE + f.variance[:, -1]))
    by_variance = np.c_[by_size * (variance < _MOST_VARIANCE), by_chance][:, : likelihood.outputs]
    return (peak + np.log(density))[:, 0], by_noise, by_variance


@working_noise.register(LogMean)
def _working_noise(likelihood: LogMean, rows: Rows, cavity: Gaussians) -> Noise:
    """The dispersion that matches the residuals' variance. Under a long tail the likeliest one is
    far smaller, and the prior would then chase the largest values."""
    cavity = cavity._replace(variance=_CREDITED * cavity.variance)
    expected, variance = likelihood._expected(cavity)
    means = likelihood._sizes(rows, expected, np.zeros(6), np).means[:, 0]
    relative = (rows.y[:, 0] - likelihood.least) / means - 1
    weight, poisson = rows.weight * likelihood._sized(rows), likelihood.family.whole / means
    added, dispersion = (
        np.expm1(variance),
        np.exp(2 * likeliest_log_scale(likelihood, rows, cavity)),
    )
    if not rows.censoring.any() and weight.any():
        precision = weight / (poisson + added + dispersion * (1 + added)) ** 2 * (1 + added)
        found = precision @ (relative**2 - poisson - added) / (precision @ (1 + added))
        dispersion = max(found, dispersion)
    return likelihood.noise(np.log([[dispersion]]) / 2, np)


@saturated.register(LogMean)
def _saturated(likelihood: LogMean, rows: Rows, noise: Noise) -> PerRow:
    size = np.maximum(rows.y[:, 0] - likelihood.least, 1e-9) / rows.exposure
    best = np.c_[np.log(size), np.where(rows.y[:, 0] > 0, 30, -30)][:, : likelihood.outputs]
    exact = likelihood.log_density(rows, best - rows.offset, noise, np)
    return np.where(rows.censoring[:, 0], 0, exact)


next_sites.register(LogMean, laplace_sites)
