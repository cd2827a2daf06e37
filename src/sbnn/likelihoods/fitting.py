"""Choosing and fitting the noise on residuals of rows that the fit did not see."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import log_ndtr

from sbnn.likelihoods import FAMILIES
from sbnn.likelihoods.calibration import Calibration
from sbnn.likelihoods.cues import Cues
from sbnn.likelihoods.family import Family, components
from sbnn.predictive import Spread
from sbnn.shapes import Parameters, Vector

# Near a Student-t with 4 degrees of freedom. Where the model is unsure, it is unsure by how much.
HEAVY_TAILS = Spread((0.85, 0.15), (0.55, 3.55))
_TRUST = 0.6
# Akaike's criterion charges 1 a parameter. The empirical information counts too few of them.
_PRICE, _HURDLE = 1.3, 2.0


class Residuals(NamedTuple):
    """Held-out rows on the latent scale. `side` is -1 or 1 where the target is censored."""

    miss: Vector
    mean: Vector
    log_sigma: Vector
    doubt: Vector
    gap_variance: Vector
    known_variance: Vector
    side: Vector


def fit_calibration(
    held: Residuals, likelihood: str, noise_variance: float, resolution: float, independent: float
) -> Calibration:
    """`likelihood`, or for "auto" the family that Akaike's criterion expects to predict best.

    The rows count as `independent` many. `resolution` is the step of a rounded target.
    """
    rows, names = len(held.miss), [name for name in FAMILIES if likelihood in ("auto", name)]
    families = [(name, family) for name in names for family in FAMILIES[name](independent)]
    spread = HEAVY_TAILS if any(family.heavy_tails for _, family in families) else Spread()
    cues = Cues.learn(held.mean, held.log_sigma, held.doubt)
    squares = np.minimum(held.miss**2, np.quantile(held.miss**2, 0.98))
    # The prior's noise counts as one more row, so that a perfect fit leaves some.
    scale = float(np.sqrt((squares.sum() + noise_variance) / (rows + 1)))
    usual = float(np.quantile(held.doubt, 0.95)) + noise_variance
    row_cues = cues(held.mean, held.log_sigma, held.doubt)
    known = float(np.median(held.known_variance))

    fits = []
    for name, family in families:
        floor = family.grain * resolution**2 + 1e-6 * scale**2
        objective = _Objective(
            held, row_cues, family, spread, scale, floor, usual, independent / rows
        )
        theta, cost = objective.minimise()
        trusts = objective.trusts(theta)
        coefficients = objective.coefficients(theta)
        # A simpler family keeps its place unless a richer one is clearly better.
        fits.append(
            (
                cost + _HURDLE * max(names.index(name) - 1, 0),
                Calibration(name, cues, coefficients, scale, floor + known, spread, usual, *trusts),
            )
        )
    return min(fits, key=lambda fit: fit[0])[1]


class _Objective:
    """The negative log-likelihood. θ is the family's, followed by the logarithms of two trusts."""

    def __init__(
        self,
        held: Residuals,
        cues: Float[np.ndarray, "rows cues"],
        family: Family,
        spread: Spread,
        scale: float,
        floor: float,
        usual: float,
        row_weight: float,
    ) -> None:
        self.row_weight = row_weight
        self.cues, self.base, self.directions = cues, family.base, np.array(family.directions)
        self.miss, self.side = held.miss / scale, held.side
        self.fixed = (held.known_variance + floor) / scale**2
        tested = np.minimum(held.doubt, usual)
        self.doubts = np.array([tested, held.gap_variance, held.doubt - tested]) / scale**2
        self.chances, self.factors = (
            np.array(a)[:, None, None] for a in (spread.chances, spread.factors)
        )

    def coefficients(self, theta: Parameters) -> np.ndarray:
        return self.base + np.tensordot(theta[:-2], self.directions, 1)

    def trusts(self, theta: Parameters) -> tuple[float, float]:
        return float(_TRUST * np.exp(0.7 * theta[-2])), float(np.exp(theta[-1]))

    def minimise(self) -> tuple[Parameters, float]:
        """The best θ, and its cost: the misfit plus the number of parameters that the data set."""
        size = len(self.directions) + 2
        theta = np.zeros(size)
        # Whitening by the Fisher information saves most of the quasi-Newton steps.
        for steps in (8, 25, 25):
            basis = np.linalg.inv(np.linalg.cholesky(self._information(theta) + np.eye(size))).T

            def loss(
                step: Parameters, start: Parameters = theta, basis: np.ndarray = basis
            ) -> tuple:
                value, gradient = self.penalised(start + basis @ step)
                return value, gradient @ basis

            options = {"maxiter": steps, "maxfun": 2 * steps, "gtol": 0.05, "ftol": 1e-7}
            found = minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options)
            theta = theta + basis @ found.x
            if found.status == 0:
                break
        information = np.linalg.eigvalsh(self._information(theta))
        return theta, found.fun - theta @ theta / 2 + _PRICE * np.sum(
            information / (1 + information)
        )

    def penalised(self, theta: Parameters) -> tuple[float, Parameters]:
        total, by_part, by_trust = self._evaluate(theta)
        gradient = np.r_[
            np.tensordot(self.directions, by_part @ self.cues, 3), by_trust.sum(axis=1)
        ]
        return theta @ theta / 2 - self.row_weight * total, theta - self.row_weight * gradient

    def _information(self, theta: Parameters) -> np.ndarray:
        _, by_part, by_trust = self._evaluate(theta)
        by_coefficient = (by_part[:, :, None] * self.cues.T).reshape(-1, len(self.cues))
        scores = np.vstack(
            [self.directions.reshape(len(self.directions), -1) @ by_coefficient, by_trust]
        )
        return self.row_weight * scores @ scores.T

    def _evaluate(self, theta: Parameters) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood, and each row's gradient by the components' parts and the trusts."""
        weights, offsets, variances = components(self.coefficients(theta), self.cues)
        trusted = np.array(self.trusts(np.clip(theta, -20, 20)))[:, None] * self.doubts[:2]
        total = variances + self.fixed + self.factors * (trusted.sum(axis=0) + self.doubts[2])
        by_mean = (self.miss - offsets) / total
        squared = (self.miss - offsets) * by_mean
        log_density, by_variance = -0.5 * (squared + np.log(total)), 0.5 * (squared - 1) / total
        if (cut := self.side != 0).any():
            deviation = np.sqrt(total[..., cut])
            z = -self.side[cut] * by_mean[..., cut] * deviation
            log_density[..., cut] = log_ndtr(z)
            hazard = np.exp(-0.5 * (z**2 + np.log(2 * np.pi)) - log_density[..., cut])
            by_mean[..., cut] = self.side[cut] * hazard / deviation
            by_variance[..., cut] = -0.5 * hazard * z / deviation**2
        peak = log_density.max(axis=(0, 1))
        shares = np.exp(np.maximum(log_density - peak, -80)) * (self.chances * weights)
        density = shares.sum(axis=(0, 1))
        shares /= density
        by_variance *= shares
        by_offset = np.sum(shares * by_mean, axis=0)
        pull = by_offset.sum(axis=0)
        by_logit = shares.sum(axis=0) - weights * (1 + offsets * pull)
        by_part = np.array(
            [by_logit, by_offset - weights * pull, by_variance.sum(axis=0) * variances]
        )
        by_trust = np.sum(by_variance * self.factors, axis=(0, 1)) * trusted * [[0.7], [1.0]]
        return float(np.sum(peak + np.log(density))), by_part, by_trust
