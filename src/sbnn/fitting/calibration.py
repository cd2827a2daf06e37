"""Calibration on held-out rows: the noise, and the factors on the function's variance."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import ndtri, stdtrit

from sbnn.distributions import ScaleMixture, Scores, pooled, row_scores
from sbnn.fitting.conditioning import ConditionedPrior
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.stacking import Stacked
from sbnn.likelihoods.base import Form, Gaussians, Likelihood, Noise
from sbnn.likelihoods.covariates import ONE, Covariates
from sbnn.likelihoods.expectations import gradients, likeliest_log_scale
from sbnn.likelihoods.log_mean import LogMean
from sbnn.likelihoods.mixture_noise import LOG_VARIANCE, rounding_step
from sbnn.likelihoods.noise import NoiseModel
from sbnn.likelihoods.steady import SteadyNoise
from sbnn.numerics.linalg import cholesky, inverse_factor
from sbnn.predictor.predictor import Predictor
from sbnn.processes.calibrated import VarianceMap
from sbnn.rows import Rows
from sbnn.shapes import Parameters, Positions, Values, Vector

# The factors on the epistemic variance and on the variance from gaps have log-normal priors, with a
# median of 1 and these standard deviations of their logarithms.
FACTOR_SPREADS = np.array([0.7, 1.0])
# A cost in nats, so that a near tie goes to the simpler form. A Student-t's tails survive an
# outlier unlike any held-out row, where a mixture that had won by 0.7 nat lost 135 on one row.
_COST_OF_A_PARAMETER = 0.05
_FOLDS, _SCORED_ROWS = 10, 4000
# With a time column, the held-out rows are grouped into this many spells of time.
_SPELLS = 20
Calibration = tuple[Predictor, NoiseModel, Scores | None]


class Validation(NamedTuple):
    """Held-out rows and their predictions. `variances` has three parts: the function's variance up
    to `Stacked.tested`, the variance that gaps add, and the function's variance above that."""

    rows: Rows
    mean: Float[np.ndarray, "rows outputs"]
    variances: Float[np.ndarray, "3 rows outputs"]
    covariates: Float[np.ndarray, "rows covariates"]


def calibrate(
    conditioned: ConditionedPrior, stacked: Stacked, likelihoods: list[Likelihood], optimism: Vector
) -> Calibration:
    """Calibrate the default recipe's blend of the conditioned prior and the networks."""
    data = replace(conditioned.data, effects=None) if conditioned.data.effects else conditioned.data
    bias = _sampling_bias(conditioned, stacked.at)
    return calibrate_on(data, stacked, likelihoods, optimism, conditioned.noise_variance, bias)


def calibrate_on(
    data: Dataset,
    stacked: Stacked,
    likelihoods: list[Likelihood],
    optimism: Vector,
    prior_noise: Vector,
    bias: float = 0.0,
) -> Calibration:
    """Calibrate with the likelihood and form whose cross-validated density is the best."""
    predictor, at, (mean, variance, sources), tested = stacked
    rows, covariates = data.rows._replace(x=data.given.x).take(at), Covariates.learn(sources)
    rough = data.likelihood.first_sites(rows).y
    optimism = optimism[data.used][at, None]
    miss = (rough - mean) * np.sqrt(optimism)
    if data.forward:
        times = pd.Series(rows.x[:, data.schema.time]).rank(method="min").to_numpy("u8")
        rows = rows._replace(group=1 + (times - 1) * _SPELLS // rows.size)
    # Residuals that correlate within a group or a spell cut the effective number of rows.
    sums = np.bincount(rows.units, miss[:, 0])
    apart, together = miss[:, 0] @ miss[:, 0] + 1e-300, sums @ sums + 1e-300
    rows = rows._replace(weight=min(apart / together, 1) * rows.weight).dealt(_FOLDS)

    from_gaps = np.sum(predictor.unknown_factors(rows.x) ** 2, axis=-1)
    parts = np.array([np.minimum(variance, tested), from_gaps, np.maximum(variance - tested, 0)])
    # The prior's parameters were fitted to these rows, so optimism applies to the variance too.
    parts[0] *= optimism.mean()
    held = Validation(rows, rough - miss, parts, covariates(sources))

    # The prior's noise counts as one more row, so that a perfect fit leaves some.
    squares = np.minimum(miss**2, np.quantile(miss**2, 0.98))
    size = np.append(squares, prior_noise).mean()
    predicted = Gaussians(data.link.bent(mean) - bias * np.eye(mean.shape[1])[0], variance)
    if additive := data.likelihood.additive:
        step = rounding_step(data.given.y[:, 0] / data.given.exposure, data.link, float(miss.std()))
        # Part of a residual is the function's error, so the noise starts below it.
        start = np.log(size) / 2 - 0.25
    else:
        step, start = 0.0, likeliest_log_scale(data.likelihood, rows, predicted)
    fits = [
        _Fit.best(_Objective(held, each, form, additive * (form.rounding * step**2 + 1e-6 * size)))
        for each in likelihoods
        for form in each.forms(start, rows, predicted)
    ]
    best = max(fits, key=lambda fit: fit.merit())
    objective, (factor, gap_factor) = best.objective, _factors(best.theta)
    errors = float(np.median(rows.known_error)), objective.floor
    coefficients = objective.coefficients(best.theta)
    unsure = _student(rows.units.max() + 1) if additive else 1.0
    if additive:
        np.split(coefficients, 3)[LOG_VARIANCE][:, ONE] += np.log(unsure)
    noise = NoiseModel(objective.likelihood, covariates, coefficients, *errors, ScaleMixture())
    if data.schema.directions is not None:
        typical = np.median(factor * variance, axis=0), np.median(sources, axis=0)
        noise = SteadyNoise(*vars(noise).values(), *typical)  # type: ignore[call-arg]
    slopes = unsure * np.r_[factor * optimism.mean(), max(factor, 1)]
    variances = VarianceMap.with_slopes(tested, slopes)
    predictor = replace(predictor, calibration=variances, gap_factor=gap_factor)
    scored = _held_out_scores(fits, data, at)
    if data.rare.size:
        rare = _rare_scores(predictor, noise, data, len(scored))
        scored = pd.concat([scored, pd.DataFrame(rare)])
    return predictor, noise, pooled(dict(scored.items()))


def _sampling_bias(conditioned: ConditionedPrior, at: Positions) -> float:
    """The log ratio of the targets' total to that of the prior's means on all rows, less the same
    on the rows `at`. Under a long tail, the total of a subset is off by a tenth or more."""
    data, (mean, variance) = conditioned.data, conditioned.held_out
    if not isinstance(likelihood := data.likelihood, LogMean):
        return 0.0

    def shortfall(some: Positions | slice) -> float:
        f = Gaussians(data.link.bent(mean[some]), variance[some])
        return likelihood.balance(data.rows.take(some), f, likelihood.noise(np.zeros((1, 1)), np))

    unknown = data.forward or data.rows.censoring.any()
    return 0.0 if unknown else shortfall(slice(data.fair)) - shortfall(at)


def _student(units: int) -> float:
    """The factor on a variance that widens a normal 90% interval to a Student-t's, since the
    variance was estimated from only `units` rows or groups."""
    return float(stdtrit(max(units - 2, 2), 0.95) / ndtri(0.95)) ** 2


def _factors(theta: Parameters) -> Values:
    return np.exp(FACTOR_SPREADS * np.clip(theta[..., -2:], -20, 20))


@dataclass(frozen=True, eq=False)
class _Objective:
    """The held-out log-likelihood. θ has the form's parameters, then two log variance factors."""

    held: Validation
    likelihood: Likelihood
    form: Form
    floor: float

    def coefficients(self, theta: Parameters) -> Float[np.ndarray, "*folds parameters covariates"]:
        coefficients = np.tensordot(theta[..., :-2], self.form.directions, 1)
        coefficients[..., ONE] += self.form.start
        return coefficients

    def at(self, theta: Parameters) -> tuple[Noise, Float[np.ndarray, "3 rows outputs"]]:
        """The noise and the variances at each row, given one θ or one for each fold."""
        held, coefficients, factors = self.held, self.coefficients(theta), _factors(theta)
        if theta.ndim == 1:
            noise, factors = held.covariates @ coefficients.T, factors[:, None]
        else:
            noise = np.einsum("npc,nc->np", coefficients[held.rows.fold], held.covariates)
            factors = factors[held.rows.fold].T
        return noise, np.r_[factors[..., None] * held.variances[:2], held.variances[2:]]

    def __call__(self, theta: Parameters) -> tuple[Vector, Noise, Float[np.ndarray, "rows 2"]]:
        """Each row's log-likelihood, and its derivatives by the noise and the last two of θ."""
        rows, (noise, variances) = self.held.rows.with_noise(self.floor), self.at(theta)
        f = Gaussians(self.held.mean, variances.sum(axis=0))
        each, by_noise, by_variance = gradients(self.likelihood, rows, f, noise)
        by_factors = FACTOR_SPREADS * np.einsum("vnk,nk->nv", variances[:2], by_variance)
        weight = rows.weight[:, None]
        return rows.weight * each, weight * by_noise, weight * by_factors

    def loss(self, theta: Parameters) -> tuple[float, Parameters]:
        each, by_noise, by_factors = self(theta)
        by_form = np.tensordot(self.form.directions, by_noise.T @ self.held.covariates, 2)
        return theta @ theta / 2 - each.sum(), theta - np.r_[by_form, by_factors.sum(axis=0)]

    def row_gradients(self, theta: Parameters) -> Float[np.ndarray, "rows free"]:
        _, by_noise, by_factors = self(theta)
        outer = (by_noise[:, :, None] * self.held.covariates[:, None]).reshape(len(by_noise), -1)
        return np.c_[outer @ self.form.directions.reshape(-1, outer.shape[1]).T, by_factors]


class _Fit(NamedTuple):
    """The best θ, its first-order estimate without each fold, and the held-out log densities."""

    objective: _Objective
    theta: Parameters
    fold_thetas: Float[np.ndarray, "folds free"]
    log_densities: Vector

    @classmethod
    def best(cls, objective: _Objective) -> "_Fit":
        theta = np.zeros(len(objective.form.directions) + 2)
        # Whitening by the Fisher information saves most of the quasi-Newton steps. A mixture on
        # many rows still needs about a hundred.
        for steps in (32, 100, 100):
            basis = inverse_factor(cholesky(_information(objective.row_gradients(theta)))).T

            def loss(step: Parameters, at: Parameters = theta, basis: Values = basis) -> tuple:
                value, gradient = objective.loss(at + basis @ step)
                return value, gradient @ basis

            options = {"maxiter": steps, "maxfun": 2 * steps, "gtol": 0.05, "ftol": 1e-7}
            found = minimize(loss, 0 * theta, jac=True, method="L-BFGS-B", options=options)
            theta = theta + basis @ found.x
            if found.status == 0:
                break
        gradients = objective.row_gradients(theta)
        information = _information(gradients)
        folds = (gradients[objective.held.rows.fold == fold] for fold in range(_FOLDS))
        thetas = theta - [np.linalg.solve(information - g.T @ g, g.sum(axis=0)) for g in folds]
        return cls(objective, theta, thetas, objective(thetas)[0])

    def merit(self, without: int = -1) -> float:
        """The cross-validated log density of all folds but one, less the form's cost."""
        others = self.objective.held.rows.fold != without
        return self.log_densities[others].sum() - _COST_OF_A_PARAMETER * len(self.theta)


def _information(gradients: Float[np.ndarray, "rows free"]) -> Values:
    return gradients.T @ gradients + np.eye(gradients.shape[1])


def _held_out_scores(fits: list[_Fit], data: Dataset, at: np.ndarray) -> pd.DataFrame:
    """Each fold is scored by a form that the other folds chose and fitted."""
    rows = fits[0].objective.held.rows
    choices = np.argmax([[fit.merit(fold) for fold in range(_FOLDS)] for fit in fits], axis=0)
    scored, parts = np.arange(rows.size) % (1 + rows.size // _SCORED_ROWS) == 0, []
    for choice in np.unique(choices[rows.fold[scored]]):
        own, (objective, _, thetas, _) = scored & (choices[rows.fold] == choice), fits[choice]
        noise, variances = objective.at(thetas)
        mean, variance = objective.held.mean, variances.sum(axis=0)
        some, f = rows.with_noise(objective.floor).take(own), Gaussians(mean[own], variance[own])
        predictive = objective.likelihood.predictive(some, f, noise[own], data.link)
        if data.rare_values:
            predictive = data.rare_values.mixed_into(predictive, some.exposure)
        parts.append(pd.DataFrame(row_scores(predictive, data.given.take(at[own]))))
    return pd.concat(parts)


def _rare_scores(
    predictor: Predictor, noise: NoiseModel, data: Dataset, scored: int
) -> dict[str, Vector]:
    """The rare rows' scores, weighted to be in proportion to a sample of `scored` inliers."""
    rows, rare = data.rare, data.rare_values
    assert rare
    f, exposure = predictor.marginals(rows.x), data.schema.exposure(rows.x)
    usual = noise.predictive(f.gaussians, f.sources, data.link, exposure)
    share = scored / (rare.rows - rows.weight.sum())
    return row_scores(rare.mixed_into(usual, exposure), rows._replace(weight=share * rows.weight))
