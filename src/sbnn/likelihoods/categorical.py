"""Classes. Each has a function, its logit's departure from the base rate; two classes share one."""

from types import ModuleType
from typing import Any

import numpy as np

from sbnn.distributions import ClassProbabilities, Intercepts, Link
from sbnn.distributions.classes import LOGISTIC_VARIANCE
from sbnn.likelihoods.base import Form, Gaussians, Latent, Likelihood, Noise, PerRow
from sbnn.likelihoods.covariates import ONE, along
from sbnn.likelihoods.expectations import expected_log_density, gradients, log_predictive, saturated
from sbnn.likelihoods.sites import next_sites, within_reach
from sbnn.numerics.arrays import special
from sbnn.rows import Rows
from sbnn.shapes import Array, Values

# Prior standard deviations of the parameters.
_LOG_SHARPNESS, _SHIFT = 0.5, 0.3


class Categorical(Likelihood):
    """A softmax, whose two noise parameters are the logarithm of a factor on the functions, and a
    shift of the logits."""

    kind = "categorical"
    classifies = True

    def __init__(self, outputs: int = 1) -> None:
        self.outputs = outputs

    def log_density(self, rows: Rows, f: Latent, noise: Noise, xp: ModuleType) -> PerRow:
        log_chances = self._log_chances(rows, f, noise, xp)
        return xp.sum(log_chances * (rows.y == np.arange(log_chances.shape[-1])), axis=-1)

    def predictive(self, rows: Rows, f: Gaussians, noise: Noise, link: Link) -> Any:
        variances = np.hstack([np.zeros((rows.size, int(self.outputs == 1))), f.variance])
        return ClassProbabilities(self._log_chances(rows, moderated(f), noise, np), variances)

    def links(self, rows: Rows, lower: float, upper: float) -> list[Link]:
        counts = np.bincount(rows.y[:, 0].astype(int), rows.weight, max(self.outputs, 2)) + 0.5
        logits = np.log(counts[1:] / counts[0] if self.outputs == 1 else counts / counts.sum())
        return [Intercepts(lower=0.0, intercepts=tuple(logits.tolist()))]

    def noise(self, log_scale: Latent, xp: ModuleType) -> Noise:
        return np.zeros((1, 2))

    def forms(self, log_scale: float, rows: Rows, f: Gaussians) -> list[Form]:
        moves = np.diag([_LOG_SHARPNESS, _SHIFT])
        return [Form(np.zeros(2), np.concatenate([along(move, {ONE: 1.0}) for move in moves]))]

    def first_sites(self, rows: Rows) -> Rows:
        at_base_rates = Gaussians(0 * rows.offset, 0 * rows.offset)
        return next_sites(self, rows, at_base_rates, np.zeros((1, 2)), rows)

    def _truth_and_chances(self, rows: Rows, f: Gaussians, noise: Noise) -> tuple[Latent, Latent]:
        log_chances = self._log_chances(rows, moderated(f), noise, np)
        own = slice(-self.outputs, None)
        return (rows.y == np.arange(log_chances.shape[-1]))[:, own], np.exp(log_chances[..., own])

    def _log_chances(self, rows: Rows, f: Latent, noise: Noise, xp: ModuleType) -> Array:
        logits = rows.offset + xp.exp(noise[..., :1]) * f + noise[..., 1:]
        if self.outputs == 1:
            logits = xp.concatenate([0 * logits, logits], axis=-1)
        return special(xp).log_softmax(logits, axis=-1)


@saturated.register(Categorical)
def _saturated(likelihood: Categorical, rows: Rows, noise: Noise) -> PerRow:
    return np.zeros(rows.size)


@expected_log_density.register(Categorical)
def _expected_log_density(
    likelihood: Categorical, rows: Rows, f: Gaussians, noise: Noise, xp: ModuleType
) -> PerRow:
    """A second-order expansion, since quadrature takes too many nodes for many classes."""
    chances = xp.exp(likelihood._log_chances(rows, f.mean, noise, xp)[..., -likelihood.outputs :])
    curvature = xp.sum(chances * (1 - chances) * f.variance, axis=-1)
    return likelihood.log_density(rows, f.mean, noise, xp) - curvature / 2


@log_predictive.register(Categorical)
def _log_predictive(likelihood: Categorical, rows: Rows, f: Gaussians, noise: Noise) -> PerRow:
    return likelihood.log_density(rows, moderated(f), noise, np)


@gradients.register(Categorical)
def _gradients(
    likelihood: Categorical, rows: Rows, f: Gaussians, noise: Noise
) -> tuple[PerRow, Noise, Latent]:
    """In closed form, since finite differences would take an evaluation for each class."""
    truth, chances = likelihood._truth_and_chances(rows, f, noise)
    by_sharpness = (truth - chances) * np.exp(noise[..., :1]) * moderated(f)
    by_noise = np.stack([by_sharpness.sum(axis=-1), (truth - chances).sum(axis=-1)], -1)
    by_variance = -by_sharpness / (2 * (LOGISTIC_VARIANCE + f.variance))
    return log_predictive(likelihood, rows, f, noise), by_noise, by_variance


@next_sites.register(Categorical)
def _next_sites(
    likelihood: Categorical, rows: Rows, cavity: Gaussians, noise: Noise, sites: Rows
) -> Rows:
    truth, chances = likelihood._truth_and_chances(rows, cavity, noise)
    return rows.as_sites(*logit_sites(truth, chances, cavity))


def moderated(f: Gaussians) -> Latent:
    """Fixed logits that give about the same chances as these uncertain ones (MacKay, 1992)."""
    return f.mean / np.sqrt(1 + f.variance / LOGISTIC_VARIANCE)


def logit_sites(truth: Values, chances: Values, cavity: Gaussians) -> tuple[Values, Values]:
    """Expectation propagation in closed form, from the `chances` of the moderated cavity."""
    squared = 1 / (1 + cavity.variance / LOGISTIC_VARIANCE)
    slope, curvature = np.sqrt(squared) * (truth - chances), squared * chances * (1 - chances)
    variance = within_reach(1 / (curvature + 1e-300) - cavity.variance, slope)
    return cavity.mean + slope * (variance + cavity.variance), variance
