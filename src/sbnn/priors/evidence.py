"""Fitting a Gaussian process by its marginal likelihood, the evidence."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.optimize import minimize

from sbnn.numerics.linalg import cholesky
from sbnn.priors.base import Observations
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.shapes import Gram, Parameters, Vector

# Below this the evidence fits the typical row at the cost of large errors on a few.
LEAST_NOISE = 1e-6


def gaussian_evidence(covariance: Gram, y: Vector) -> tuple[float, Gram, Vector]:
    """The log density of `y`, the covariance's Cholesky factor, and its inverse times `y`."""
    factor = cholesky(covariance)
    solved = cho_solve((factor, True), y, check_finite=False)
    value = -0.5 * (y @ solved + len(y) * np.log(2 * np.pi)) - np.log(factor.diagonal()).sum()
    return float(value), factor, solved


def log_evidence(process: GaussianProcess, data: Observations) -> float:
    covariance = process.covariance(data.features, data.features)
    covariance[np.diag_indices_from(covariance)] += process.noise_variance + data.known_variance
    return gaussian_evidence(covariance, data.y)[0]


def evidence_and_gradient(process: GaussianProcess, data: Observations) -> tuple[float, Parameters]:
    covariance, pullback = process.with_pullback(data.features)
    covariance[np.diag_indices_from(covariance)] += process.noise_variance + data.known_variance
    value, factor, solved = gaussian_evidence(covariance, data.y)
    half = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    half[np.diag_indices_from(half)] /= 2
    gradient = np.outer(solved, solved)
    gradient -= half
    gradient -= half.T
    return value, pullback(gradient) / 2


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """Weak log-normal beliefs about a process's parameters, centred on those of `start`.

    A kernel's length scales move freely together, and less freely apart: with many columns and
    few rows, the evidence alone would pick out columns that fit by chance. `tied` holds them
    nearly equal, and `firmness` multiplies the whole penalty.
    """

    start: GaussianProcess
    least_noise: float = LEAST_NOISE
    firmness: float = 1.0
    tied: bool = False

    def penalty(self, parameters: Parameters) -> tuple[float, Parameters]:
        moved = parameters - self.start.parameters
        gradient = moved / 3.0**2
        gradient[0] = moved[0] / 5.0**2
        for lengths, pull in zip(self._lengths(moved), self._lengths(gradient), strict=True):
            apart = lengths - lengths.mean()
            pull[:] = apart / self._spread(len(lengths)) ** 2 + lengths.mean() / 2.5**2 / len(
                lengths
            )
        return self.firmness * float(moved @ gradient) / 2, self.firmness * gradient

    def bounds(self) -> list[tuple[float, float]]:
        low, high = self.start.parameters - 9, self.start.parameters + 9
        low[0], high[0] = np.log(self.least_noise), np.log(max(10.0, 2 * self.least_noise))
        amplitudes = slice(1, 1 + len(self.start.amplitudes))
        high[amplitudes] = np.maximum(self.start.parameters[amplitudes], 0) + 4
        return list(zip(low, high, strict=True))

    def freedom(self, parameters: Parameters) -> float:
        """How many parameters the data has set: MacKay's count for the length scales, and two."""
        moved = self._lengths(parameters - self.start.parameters)
        return 2 + sum(min(len(m) - 1, len(m) * m.var() / self._spread(len(m)) ** 2) for m in moved)

    def _spread(self, count: int) -> float:
        return 0.2 if self.tied else 1.5 if count <= 30 else 1.0

    def _lengths(self, parameters: Parameters) -> list[Parameters]:
        parts = zip(self.start.factors, self.start.split(parameters)[2:], strict=True)
        return [part[: len(factor.lengthscales)] for factor, part in parts]


def best_start(belief: Hyperprior, data: Observations) -> GaussianProcess:
    """The best of a few length scales, since from a long one a wave looks like noise."""

    def shortened(stretch: float, noise: float) -> GaussianProcess:
        factors = tuple(
            replace(f, lengthscales=f.lengthscales * stretch)
            if f.kernel.lengthscale is None and f.kernel._in_column_units
            else f
            for f in belief.start.factors
        )
        return replace(belief.start, factors=factors, noise_variance=max(noise, belief.least_noise))

    starts = [shortened(s, n) for s in (3, 1, 0.3, 0.1, 0.03) for n in (0.5, 0.05)]
    return max(starts, key=lambda p: log_evidence(p, data) - belief.penalty(p.parameters)[0])


def maximise_evidence(
    process: GaussianProcess, belief: Hyperprior, data: Observations, evaluations: int
) -> tuple[GaussianProcess, float]:
    """The fitted process, and its log evidence less the hyperprior's penalty."""
    rows = len(data.y)
    # A period shifts far more phase than a length scale, so the search takes it in small steps.
    steps = np.ones(len(process.parameters))
    for factor, part in zip(process.factors, process.split(steps)[2:], strict=True):
        part[len(factor.lengthscales) :] = [
            0.01 if n == "period" else 1 for n in factor.kernel.fitted
        ]

    def loss(scaled: Parameters) -> tuple[float, Parameters]:
        value, gradient = evidence_and_gradient(process.with_parameters(scaled * steps), data)
        penalty, pull = belief.penalty(scaled * steps)
        return (penalty - value) / rows * 10, (pull - gradient) * steps / rows * 10

    options = {
        "maxfun": evaluations,
        "maxiter": evaluations,
        "ftol": 1e-5,
        "gtol": 3e-3,
        "maxcor": 30,
    }
    bounds = np.array(belief.bounds()) / steps[:, None]
    start = np.clip(process.parameters / steps, *bounds.T)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return process.with_parameters(found.x * steps), -found.fun * rows / 10
