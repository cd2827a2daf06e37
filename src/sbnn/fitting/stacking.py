"""Weighing the networks against the conditioned prior, by their out-of-fold predictions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from sbnn.fitting.conditioning import ConditionedPrior
from sbnn.fitting.dataset import region_of
from sbnn.kernels.base import PerFeature
from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.expectations import log_predictive
from sbnn.likelihoods.mixture_noise import is_gaussian
from sbnn.networks.base import Functions
from sbnn.numerics.boxes import Box
from sbnn.numerics.linalg import squared_distances, squared_norms
from sbnn.predictor.predictor import Predictor
from sbnn.priors.simulator import SimulatedProcess
from sbnn.processes.base import Marginals
from sbnn.processes.blend import Blend, combine
from sbnn.processes.calibrated import Calibrated, VarianceMap
from sbnn.processes.ensemble import Ensemble, Ensembles
from sbnn.shapes import Parameters, Positions, Values, Vector

_MOST_ROWS, _NEIGHBOURED = 12_000, 1000
# Shares are raised by this factor, since a held-out row has one member and a new row has all.
ENSEMBLE_GAIN = 1.3
# The cost of a whole share in nats. Counts and classes say little, so chance would earn shares. The
# higher cost left weak signals in counts nearer the truth, but raised log losses by 1% to 2%.
_COST_FOR_CLASSES, _COST_FOR_SIZES, _COST_UNDER_A_SIMULATOR = 2.0, 5.0, 3.0
# The tested variance is this quantile of the held-out variances, plus the noise variance.
TESTED = 0.95
# Inflation starts at this many times the tested variance. It adds at most twice the target's own.
_UNTESTED, _MOST_INFLATION = 3.0, 2.0
# The default's length scales are a guess wherever no rows test them, so there the prior's variance
# grows this many times as fast. A stated prior is taken as it is.
INFLATION = 30.0
# Outside a column's range, the networks fade over this share of it, or less under a stated prior.
FADE, _STATED_FADE = 1.0, 0.25
# Chances return to the base rates over this share of the range of the column that matters most.
_REVERSION, _SWAPS = 0.3, 4000


class Stacked(NamedTuple):
    """A predictor, its `held_out` predictions for the rows `at`, and the `tested` variance."""

    predictor: Predictor
    at: Positions
    held_out: Marginals
    tested: float


def stack(
    conditioned: ConditionedPrior,
    ensembles: Ensembles,
    final: Ensembles,
    members: int,
    stated: bool,
) -> Stacked:
    """Find shares from the `ensembles`' held-out predictions, and give them to the `final` ones."""
    data = conditioned.data
    members = min(members if ensembles else data.folds, data.folds)
    by_member = [own[: _MOST_ROWS // members] for own in data.held_out(members)]
    at = np.concatenate(by_member)
    functions = [out_of_fold(ensemble, data.as_tested, by_member) for ensemble in ensembles]
    prior = Marginals.of(conditioned.held_out.mean[at], conditioned.held_out.variance[at])

    errors = np.array([conditioned.deviance(at, q.mean[0]) for q in functions])
    merits = (errors.min(initial=np.inf) / errors) ** 4
    noise_shares, (shares, by_row) = (
        merits / merits.sum(),
        _shares(conditioned, at, prior, functions),
    )
    shares *= min(ENSEMBLE_GAIN, 1 / max(shares.sum(), 1e-9))
    if isinstance(conditioned.priors[0], SimulatedProcess):
        # Networks would break a constraint that all the simulator's functions obey, such as a zero.
        blended = combine(prior, functions, by_row, noise_shares).mean
        ratio = conditioned.deviance(at, prior.mean) / conditioned.deviance(at, blended)
        needed = len(at) / 2 * np.log(ratio) > _COST_UNDER_A_SIMULATOR
        shares, by_row = needed * shares, needed * by_row
    if monotone := data.schema.directions is not None:
        # Only the networks are monotone, so they give all of the mean, everywhere.
        shares = by_row = noise_shares
    held_out = combine(prior, functions, by_row, noise_shares)

    tested = float(np.quantile(held_out.variance, TESTED) + conditioned.noise_variance.mean())
    inflation, fade = (1.0, _STATED_FADE) if stated else (INFLATION, FADE)
    widths = _UNTESTED * max(tested, _between_neighbours(conditioned)), _MOST_INFLATION / inflation
    inflated = Calibrated(conditioned.posterior, VarianceMap.with_slopes(widths, (1, inflation, 1)))
    region = region_of([data])._replace(query=data.rows.x[:0])
    low, high = region.box(0.0)
    rate = region.continuous / np.maximum(high - low, 1e-3)
    rate *= (not monotone) * ~(data.schema.temporal & (not stated))
    box = Box(low, high, rate * np.sqrt(conditioned.relevance) / fade)
    blend = Blend(inflated, final, shares, noise_shares, box)
    predictor = Predictor(blend, data.schema, data.likelihood.outputs, wary=True)
    if data.effects:
        own = data.effects.of(data.rows.x[at][:, data.schema.coded], data.keys[data.used][at])
        predictor = replace(predictor, effects=data.effects.effects)
        held_out = held_out.plus(*own.held_out)
        tested += float(np.quantile(own.held_out.variance, TESTED))
    if data.likelihood.classifies and not stated:
        rate *= _importance(conditioned)
        predictor = replace(predictor, reversion=Box(low, high, rate / _REVERSION))
    return Stacked(predictor, at, held_out, tested)


def _between_neighbours(conditioned: ConditionedPrior) -> float:
    """A high quantile of the variance halfway between neighbouring rows. If rows are repeated, as
    calibration standards are, it is far above a held-out row's, and yet is no extrapolation."""
    x = np.unique(conditioned.data.rows.x[:_NEIGHBOURED], axis=0)
    weighted = x * conditioned.relevance
    distances = squared_distances(weighted, weighted)
    np.fill_diagonal(distances, np.inf)
    halfway = np.where(
        conditioned.data.schema.roles == "value", (x + x[distances.argmin(1)]) / 2, x
    )
    return float(np.quantile(conditioned.posterior.marginals(halfway).variance, TESTED))


def _importance(conditioned: ConditionedPrior) -> PerFeature:
    """Each feature's permutation importance for the logits, relative to the greatest (Breiman,
    2001). Length scales cannot serve, since well-separated classes leave them vague."""
    x, rng, mean = conditioned.data.rows.x, np.random.default_rng(0), conditioned.posterior.mean
    features = np.resize(np.arange(x.shape[1]), max(_SWAPS, x.shape[1]))
    rows, others = rng.integers(len(x), size=(2, len(features)))
    swapped = x[rows]
    swapped[np.arange(len(rows)), features] = x[others, features]
    squares = squared_norms(mean(swapped) - mean(x[rows]))
    moves = np.sqrt(np.bincount(features, squares) / np.bincount(features))
    return moves / max(moves.max(), 1e-12)


def out_of_fold(ensemble: Ensemble, x: Values, by_member: list[Positions]) -> Functions:
    parts = [ensemble.member(m).functions(x[own]) for m, own in enumerate(by_member)]
    return Functions(*(np.concatenate(values, axis=1) for values in zip(*parts, strict=True)))


def _shares(
    conditioned: ConditionedPrior, at: Positions, prior: Marginals, functions: list[Functions]
) -> tuple[Vector, Values]:
    """The likeliest shares: from all rows, and for each row from the other folds alone."""
    if not functions:
        return np.zeros(0), np.zeros(0)
    likelihood, rows, count = (
        conditioned.data.likelihood,
        conditioned.data.rows.take(at),
        len(functions),
    )
    departures = np.stack([q.mean[0] - prior.mean for q in functions], axis=-1)

    def least_squares(some: Positions) -> Vector:
        weights = rows.with_noise(conditioned.noise_variance).variance[some] ** -0.5
        return nnls(weights * departures[some, 0], (weights * (rows.y - prior.mean)[some])[:, 0])[0]

    def likeliest(some: Positions) -> Vector:
        own, moves = rows.take(some), departures[some]
        mean, variance = prior.mean[some], prior.variance[some]
        # The networks' logits and the prior's may differ in how sharp they are.
        sharper = likelihood.classifies * np.eye(conditioned.noise.shape[-1])[0]
        cost = _COST_FOR_CLASSES if likelihood.classifies else _COST_FOR_SIZES

        def loss(free: Parameters) -> float:
            f = Gaussians(mean + moves @ free[:count], variance)
            each = log_predictive(likelihood, own, f, conditioned.noise + free[count] * sharper)
            return (cost * free[:count].sum() - own.weight @ each) / own.size**0.5

        bounds, options = [(0, 1)] * count + [(-2, 2)], {"maxiter": 15, "eps": 1e-5, "ftol": 1e-6}
        return minimize(loss, [0.3] * count + [0], bounds=bounds, options=options).x[:count]

    def solve(some: Positions) -> Vector:
        shares = least_squares(some) if is_gaussian(likelihood, rows) else likeliest(some)
        return shares / max(shares.sum(), 1.0)

    shares, (folds, fold) = solve(np.arange(rows.size)), np.unique(rows.fold, return_inverse=True)
    others = [
        solve(np.flatnonzero(fold != each)) if folds[1:].size else shares
        for each in range(len(folds))
    ]
    return shares, np.array(others)[fold].T[..., None]
