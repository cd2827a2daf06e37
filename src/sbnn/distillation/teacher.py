"""What a compact model must agree with, and how its disagreement is measured."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from sbnn.distributions import Link
from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.noise import NoiseModel
from sbnn.numerics.chunks import slices
from sbnn.predictor.network import Heads
from sbnn.predictor.predictor import Predictor
from sbnn.processes.base import Marginals, Process
from sbnn.shapes import Features, Outputs, Vector
from sbnn.threads import in_threads

# In the loss, the function's variance counts as at least this share of the total, even where noise
# hides it, since `model_std` and totals rest on it.
_LEAST_SHARE = 0.2
# The teacher's variance dips at each of its rows. A student cannot learn that and should not, so
# the variance and the noise scale have their weights in the loss multiplied by this.
_OF_THE_SPREAD = 0.3


class Measured(NamedTuple):
    """A teacher at the points `x`. `total` is the variance of a new observation there, and `share`
    is the function's part of it."""

    x: Features
    mean: Outputs
    variance: Outputs
    log_scale: Outputs
    total: Outputs
    share: Outputs

    def heads(self) -> Heads:
        return np.hstack([self.mean, np.log(self.variance), self.log_scale])

    def weights(self) -> Heads:
        """The weights of the squared errors in `heads`. To second order, the KL divergence between
        two normal distributions is δμ² / 2σ² + (δ log σ²)² / 4."""
        share = _LEAST_SHARE + (1 - _LEAST_SHARE) * self.share
        of_outputs = np.hstack([1 / (2 * self.total), _OF_THE_SPREAD * share**2 / 4])
        of_scale = np.full(self.log_scale.shape, _OF_THE_SPREAD / 4)
        return np.hstack([of_outputs / self.mean.shape[1], of_scale])

    def training_weights(self) -> Heads:
        """`weights`, but more nearly equal for the mean, whose plain squared error matters too."""
        total = np.sqrt(self.total * np.median(self.total, axis=0))
        return self._replace(total=total).weights()

    def divergences(self, student: Process) -> Float[np.ndarray, " heads"]:
        """Each head's part of the student's divergence, in nats, averaged over the points."""
        return np.mean(self.weights() * (heads_of(student, self.x) - self.heads()) ** 2, axis=0)

    def added_variance(self, student: "Measured") -> float:
        """The variance to add, so that the student's 90% intervals hold 90% of the teacher's.

        With e the error of the mean, σ² the teacher's total variance and r the interval's
        half-width, that share is the mean of Φ((e + r) / σ) - Φ((e - r) / σ).
        """
        errors = student.mean - self.mean

        def excess(added: float) -> float:
            reach = ndtri(0.95) * np.sqrt(student.total + added)
            low, high = ndtr((errors + [[[-1]], [[1]]] * reach) / np.sqrt(self.total))
            return np.mean(high - low) - 0.9

        # An upper bound: it covers 95% of the points, whatever the student's own variance.
        most = np.quantile((abs(errors) + 2 * np.sqrt(self.total)) ** 2, 0.95)
        return brentq(excess, 0, most, xtol=1e-9 * most) if excess(0) < 0 < excess(most) else 0.0

    def take(self, points: np.ndarray | slice) -> "Measured":
        return Measured(*(part[points] for part in self))


def joined(*parts: Measured) -> Measured:
    return Measured(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Teacher:
    """The model to be distilled. For counts and classes, `site_variances` stand for the noise."""

    predictor: Predictor
    noise: NoiseModel
    site_variances: Vector

    def at(self, x: Features) -> Measured:
        f = _marginals(self.predictor.function, x)
        calibrated = Gaussians(f.mean, self.predictor.calibration(f.variance))
        total = calibrated.variance + np.minimum(self.site_variances, 1)
        if self.noise.likelihood.additive:
            p = NoiseModel.predictive(self.noise, calibrated, f.sources, Link(), np.ones(len(x)))
            # A geometric mean, so that the mixture's widest component does not dominate.
            logs = np.log(p.variances + calibrated.variance)
            total = np.exp(np.sum(p.weights * logs, axis=1, keepdims=True))
        return Measured(x, *f.gaussians, f.sources[:, 1:2], total, calibrated.variance / total)


def heads_of(process: Process, x: Features) -> Heads:
    mean, variance, sources = _marginals(process, x)
    return np.hstack([mean, np.log(variance), sources[:, 1:2]])


def _marginals(process: Process, x: Features) -> Marginals:
    parts = in_threads(lambda rows: process.marginals(x[rows]), slices(len(x), 512))
    return Marginals(*map(np.concatenate, zip(*parts, strict=True)))
