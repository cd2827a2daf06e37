"""Which kind of target this is: a real number, a count, an amount, or a yes or no."""

from dataclasses import replace
from types import ModuleType

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import ndtr

from sbnn.distributions.scores import log_chances
from sbnn.fitting import latent_prior, prior
from sbnn.fitting.conditioning import ConditionedPrior
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.formula import fit_formula
from sbnn.fitting.levels import with_effects
from sbnn.fitting.optimism import COST_OF_A_PARAMETER
from sbnn.fitting.prior import PriorFit
from sbnn.fitting.sites import cavities, sites_under
from sbnn.fitting.varying_noise import SKEWED
from sbnn.likelihoods import LIKELIHOODS, Gaussians, Likelihood, of_kind, real_noises
from sbnn.likelihoods.base import readable
from sbnn.likelihoods.expectations import gradients, likeliest_log_scale
from sbnn.priors import Formula
from sbnn.priors.evidence import PILOT_ROWS
from sbnn.priors.starting import starting_process
from sbnn.settings import Settings
from sbnn.shapes import Parameters, Values, Vector

_FEWEST_ROWS, _JUDGED_ROWS = 20, 1500
# Zeros count as a point mass from this number and share of the rows. Fewer are taken as the end of
# a continuous range.
_PILE, _PILE_SHARE = 3, 0.02
# The share of the rows at the largest value from which that counts as the top of a scale.
_TOP_SHARE = 0.05
# Whole numbers that are nearly all above this are as good as continuous.
_LARGE_COUNT = 100
# Whole numbers far from zero, whose noise is under this share of a Poisson's, are marks on a scale.
_LEAST_DISPERSION = 0.2
# Past this relative error, a log-normal's mean is 5% above its median and depends on the shape of
# the tail. A gamma fits the mean directly.
_RELATIVE_ERROR = 0.3
# A real number's noise is not yet calibrated here, so a rival must win by `_GAIN` nats. Near zero a
# real number gives impossible values, so it must win instead, by `_GAIN_A_ROW` a row.
_GAIN, _GAIN_A_ROW = 3.0, 0.05


def fit_prior(data: Dataset, settings: Settings, possible: Vector) -> PriorFit:
    """Fit the prior under the likelihood that predicts held-out rows best, among those that admit
    every value in the sample and in `possible`."""
    if isinstance(settings.prior, Formula):
        return fit_formula(data, settings.prior)
    auto = settings.likelihood == "auto" and data.likelihood.additive
    if auto and not settings.prior and settings.bounds in ((-np.inf, np.inf), (0, np.inf)):
        prior_fit = _chosen(data, settings, possible)
    else:
        others = of_kind(data.likelihood.kind)[1:]
        variants = [data.under(each) for each in others if _suits(each, data)]
        prior_fits = [_pilot(each, settings) for each in (data, *variants)]
        prior_fit = (
            max(prior_fits, key=lambda each: _merit(each, True)) if variants else prior_fits[0]
        )
    heavy = settings.likelihood not in ("gaussian", "heteroscedastic")
    if prior_fit.data.link.knee and heavy and _relative_error(prior_fit) > _RELATIVE_ERROR:
        # On a log scale, the widest component of heavy-tailed noise would dominate the mean.
        prior_fit = prior.pilot(data, None, settings.seed, bend=False)
    if not (data := prior_fit.data).schema.coded.size:
        return stages(data).finished(prior_fit)
    # The pilot took the levels' effects for noise. They are fitted under a smooth kernel, which
    # cannot absorb them, and the prior is then fitted again.
    smooth = starting_process(data.schema, data.rows)
    prior_fit = stages(data).finished(
        _pilot(with_effects(data, [smooth] * len(prior_fit.priors)), settings)
    )
    return prior_fit._replace(data=with_effects(prior_fit.data, prior_fit.priors))


def stages(data: Dataset) -> ModuleType:
    return prior if data.likelihood.additive else latent_prior


def noises(data: Dataset, settings: Settings) -> list[Likelihood]:
    """The likelihoods among which calibration chooses."""
    free = data.likelihood.additive and settings.likelihood == "auto"
    return real_noises() if free else [data.likelihood]


def bounded(
    conditioned: ConditionedPrior, settings: Settings, possible: Vector
) -> ConditionedPrior:
    """Bound the target at zero, if it is never negative and additive noise would make it so."""
    data, auto = conditioned.data, settings.likelihood == "auto" and settings.target_range is None
    # The bound would lift the mean above a formula's value.
    auto = auto and not isinstance(settings.prior, Formula)
    free = auto and data.likelihood.additive and np.all(possible >= 0)
    if free and _leans_on_zero(data, conditioned.held_out, conditioned.noise_variance):
        return conditioned._replace(data=replace(data, link=replace(data.link, lower=0.0)))
    return conditioned


def _leans_on_zero(data: Dataset, held_out: Gaussians, noise_variance: Values) -> bool:
    """Whether the target is never negative, though Gaussian noise would often make it so."""
    y, zero = data.sample.y[data.inliers], data.link.to_latent(np.zeros(1))
    expected = ndtr((zero - held_out.mean) / np.sqrt(held_out.variance + noise_variance)).sum()
    often = expected >= min(_PILE, _PILE_SHARE * max(len(held_out.mean), _FEWEST_ROWS))
    return bool(y.min() >= 0 and np.ptp(y) and (data.link.knee or often))


def _chosen(data: Dataset, settings: Settings, possible: Vector) -> PriorFit:
    y, exposed = data.given.y[:, 0], data.schema.exposed is not None
    if np.ptp(y) and not exposed and (binary := _able(data, possible, "binary")):
        return _pilot(data.under(binary[0]), settings)
    negative = min(y.min(), possible.min(initial=0)) < 0
    if len(y) < _FEWEST_ROWS or not np.ptp(y) or negative or (_are_marks(data) and not exposed):
        return _pilot(data, settings)

    real = _pilot(data.under(data.likelihood, 0.0) if _piled(data) else data, settings)
    link, noise = real.data.link, real.priors[0].noise_variance
    # Censoring may hide a long tail.
    skewed = (
        link.knee
        or data.given.censoring.any()
        or pd.Series(y / data.given.exposure).skew() > SKEWED
    )
    skewed = skewed and _relative_error(real) > _RELATIVE_ERROR
    long_tail = skewed and link.knee
    # Whole numbers that are all multiples of one number are not counts.
    small = np.quantile(y[y > 0], 0.1) < _LARGE_COUNT and np.gcd.reduce(y.astype(int)) < 2
    rivals = counts = _able(data, possible, "count", "zero-heavy count") if small else []
    if not counts and (_piled(data) or exposed or skewed):
        rivals = _able(data, possible, "gamma") or _able(data, possible, "hurdle")
    if not rivals:
        return real

    real = prior.settled(real, PILOT_ROWS)
    leans = _piled(data) or exposed or _leans_on_zero(real.data, _held_out(real), noise)
    if counts and not leans and noise * link.slope(y.mean()) ** 2 < _LEAST_DISPERSION * y.mean():
        return real
    prior_fits = [_pilot(data.under(each), settings) for each in rivals]
    merits = [_merit(each, bool(counts)) for each in prior_fits]
    needed = -_GAIN_A_ROW * min(len(y), _JUDGED_ROWS) if leans else _GAIN
    wins = long_tail or max(merits) > _merit(real, bool(counts)) + needed
    return prior_fits[int(np.argmax(merits))] if wins else real


def _able(data: Dataset, possible: Vector, *names: str) -> list[Likelihood]:
    rows, options = data.sample.take(data.inliers), (LIKELIHOODS[name] for name in names)
    able = (each for each in options if readable(each, rows).all() and each.admits(possible).all())
    return [each for each in able if _suits(each, data)]


def _pilot(data: Dataset, settings: Settings) -> PriorFit:
    return stages(data).pilot(data, settings.prior, settings.seed)


def _piled(data: Dataset) -> bool:
    return np.sum(data.given.y == 0) >= max(_PILE, _PILE_SHARE * data.given.size)


def _are_marks(data: Dataset) -> bool:
    """Whether the targets are whole marks on a scale, which unlike counts pile up at the top."""
    exact = data.given.y[data.given.censoring == 0]
    if np.any(exact % 1):
        return False
    rows = np.unique(exact, return_counts=True)[1]
    return len(rows) > _PILE and rows[-1] >= max(
        _TOP_SHARE * len(exact), rows[-2] / 2, _FEWEST_ROWS
    )


def _suits(variant: Likelihood, data: Dataset) -> bool:
    """A zero-heavy count needs many zeros, and cannot be proportional to an exposure."""
    return variant.name != "zero-heavy count" or (_piled(data) and data.schema.exposed is None)


def _held_out(prior_fit: PriorFit) -> Gaussians:
    rows = prior_fit.data.rows.take(slice(_JUDGED_ROWS))
    sites, _ = sites_under(prior_fit.priors, prior_fit.data.likelihood, rows)
    return cavities(prior_fit.priors, rows)(sites)


def _relative_error(real: PriorFit) -> float:
    """A typical held-out row's predictive standard deviation, relative to a typical target."""
    rates = real.data.given.y[:, 0] / real.data.given.exposure
    rows, typical = real.data.rows.take(slice(PILOT_ROWS)), np.median(abs(rates[rates != 0]))
    noise = real.priors[0].noise_variance
    variance = np.median(cavities(real.priors, rows)(rows.with_noise(noise)).variance) + noise
    return float(np.sqrt(variance) * real.data.link.slope(np.median(rates)) / typical)


def _merit(prior_fit: PriorFit, whole: bool) -> float:
    """The held-out log-probability in the user's units, less the optimism of the kernels'
    parameters. The noise may vary with the predicted mean. For `whole` numbers, a density is
    replaced by the chance of rounding to the value."""
    data, likelihood, f = prior_fit.data, prior_fit.data.likelihood, _held_out(prior_fit)
    given, rows = (each.take(slice(_JUDGED_ROWS)) for each in (data.given, data.rows))
    start = likelihood.noise(
        np.full((1, likelihood.outputs), likeliest_log_scale(likelihood, rows, f)), np
    )

    levels = np.c_[np.ones(rows.size), pd.Series(f.mean[:, 0]).rank(pct=True) - 0.5]

    def loss(move: Parameters) -> tuple[float, Parameters]:
        each, by_noise, _ = gradients(likelihood, rows, f, start + levels @ move.reshape(2, -1))
        return move @ move / 2 - rows.weight @ each, move - (
            levels.T * rows.weight @ by_noise
        ).ravel()

    found = minimize(
        loss, np.zeros(2 * start.size), jac=True, method="L-BFGS-B", options={"maxiter": 15}
    )
    noise = start + levels @ found.x.reshape(2, -1)
    predictive = likelihood.predictive(rows, f, noise, data.link)
    # A cost in log squared error is half as much in nats. It is halved again, since the parameters
    # were fitted to the pilot's rows alone.
    parameters = sum(len(each.process.parameters) for each in prior_fit.searches)
    flattery = COST_OF_A_PARAMETER / 2 * parameters / 2
    return float(rows.weight @ log_chances(predictive, given, whole)) - flattery
