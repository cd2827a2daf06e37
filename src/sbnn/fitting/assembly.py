"""From the prior and the trained networks to one model, by their out-of-fold predictions."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from sbnn.fitting import target
from sbnn.fitting.groundwork import Groundwork
from sbnn.fitting.recipes import Recipe
from sbnn.fitting.sample import Sample
from sbnn.fitting.settings import Settings
from sbnn.fitting.teams import held_out_rows
from sbnn.inference import devices
from sbnn.kernels.base import Expression
from sbnn.likelihoods import gaussian
from sbnn.likelihoods.calibration import Calibration
from sbnn.likelihoods.cues import Cues
from sbnn.likelihoods.fitting import Residuals, fit_calibration
from sbnn.model.blend import Blend, combine, networks_alone
from sbnn.model.model import Model, Summary
from sbnn.model.posterior import Posterior, gap_factors, guess_unknown_cells
from sbnn.model.updates import Updated
from sbnn.networks.base import Ensemble, Functions
from sbnn.numerics.linalg import squared_norms
from sbnn.predictive import Predictive, Spread
from sbnn.predictive.scores import Scores, score
from sbnn.priors.simulator import SimulatedProcess, Simulator
from sbnn.shapes import Positions, Vector
from sbnn.tables.novelty import Novelty

_CALIBRATION_ROWS = 12_000
# Out of fold a team is one member, which is worse than the whole team that will predict.
_TEAM_BONUS = 1.3
_LEAST_SHARE = 0.02
# A prior that the user states is believed away from the data. The default's length scales are
# untested there, so its doubt counts up to triple, and the networks' dissent is heard further out.
_CAUTION = 3.0
_VEER, _VEERING_COLUMNS = 0.3, 8
# In ranges of a column.
_STATED_FADE, _DEFAULT_FADE = 0.25, 1.0


def assemble_model(
    name: str,
    sample: Sample,
    ground: Groundwork,
    ensembles: list[Ensemble],
    settings: Settings,
    recipe: Recipe,
) -> Model:
    if recipe.folds:
        posterior, scores = _cross_fitted(ground, ensembles, recipe, settings.likelihood)
    else:
        posterior, scores = _as_trained(ground, ensembles), None
    schema, link, prior = ground.schema, ground.link, ground.prior
    described: Expression | Simulator
    if isinstance(prior, SimulatedProcess):
        described = prior.simulator
    else:
        described = prior.in_user_units(schema, float(link.slope(np.median(ground.y))))
    seen = np.r_[ground.y, sample.y_range]
    seen = seen[target.within(seen, ground.plausible)]
    extremes = float(seen.min()), float(seen.max())
    summary = Summary(name, sample.total, *extremes, described, devices.describe(), scores)
    rng = np.random.default_rng([settings.seed, 4])
    novelty = Novelty.learn(schema, ground.cells, prior.relevance, rng)
    return Model(Updated(posterior, ground.cells[:0], np.zeros(0)), link, novelty, summary)


def _cross_fitted(
    ground: Groundwork, ensembles: list[Ensemble], recipe: Recipe, likelihood: str
) -> tuple[Posterior, Scores]:
    members = min(recipe.members if ensembles else recipe.folds, ground.folds.count)
    by_member = [own[: _CALIBRATION_ROWS // members] for own in held_out_rows(ground, members)]
    rows = np.concatenate(by_member)
    outputs = [_out_of_fold(ground, ensemble, by_member) for ensemble in ensembles]
    y, side, known = ground.data.y[rows], ground.side[rows], ground.data.known_variance[rows]
    prior_mean, prior_variance = ground.held_out.mean[rows], ground.held_out.variance[rows]

    shares, sigma_shares = _shares(ground, rows, outputs)
    bonus = min(_TEAM_BONUS, 1 / max(shares.sum(), 1e-9))
    blend = _blend(ground, ensembles, bonus * shares, sigma_shares)
    opinion = combine(prior_mean, prior_variance, outputs, shares, sigma_shares)
    if recipe.networks_alone:
        blend, opinion = replace(blend, conditioned=None), networks_alone(outputs)
    gaps = gap_factors(guess_unknown_cells(ground.schema, blend, ground.cells[rows])[0])

    miss = (y - opinion.mean) * np.sqrt(ground.optimism)
    independent = _independent_rows(miss, ground.keys[rows])
    # A variance judged from few residuals is itself uncertain, and that widens an interval.
    judged = miss * np.sqrt(1 + 3 / independent)
    held = Residuals(
        judged, opinion.mean, opinion.log_sigma, opinion.doubt, squared_norms(gaps), known, side
    )
    step = target.rounding_step(ground.y, ground.link, float(np.std(miss)))
    calibration = fit_calibration(held, likelihood, ground.prior.noise_variance, step, independent)
    calibration = calibration if ground.stated else replace(calibration, caution=_CAUTION)
    posterior = Posterior(ground.schema, blend, calibration)

    belief = posterior.believe(
        ground.data.features[:0], opinion, gaps * np.sqrt(calibration.gap_trust)
    )
    weights, offsets, variances = (part.T for part in belief.noise)
    variances = variances + (known - np.median(known))[:, None]
    predictive = Predictive(
        y - miss, belief.variance, weights, offsets, variances, ground.link, calibration.spread
    )
    some = slice(None, None, 1 + len(rows) // 4000)
    return posterior, score(predictive[some], ground.y[rows][some])


def _as_trained(ground: Groundwork, ensembles: list[Ensemble]) -> Posterior:
    """The paper's network as it is, with the noise that it learned."""
    blend = replace(_blend(ground, ensembles, np.ones(1), np.ones(1)), conditioned=None)
    opinion = blend(ground.data.features[:2])
    cues = Cues.learn(opinion.mean, opinion.log_sigma, opinion.doubt)
    sigma, known = float(np.exp(opinion.log_sigma[0])), float(np.median(ground.data.known_variance))
    calibration = Calibration(
        "gaussian", cues, 0 * gaussian.forms(0)[0].base, sigma, known, Spread()
    )
    return Posterior(ground.schema, blend, calibration)


def _independent_rows(miss: Vector, keys: np.ndarray) -> float:
    """What the rows are worth, given how alike the residuals within a group are."""
    sums = np.bincount(np.unique(keys, return_inverse=True)[1], miss)
    return len(miss) / max(float(sums @ sums / (miss @ miss + 1e-300)), 1.0)


def _out_of_fold(ground: Groundwork, ensemble: Ensemble, by_member: list[Positions]) -> Functions:
    parts = [ensemble.member(m)(ground.data.features[own]) for m, own in enumerate(by_member)]
    return Functions(*(np.concatenate(values, axis=1) for values in zip(*parts, strict=True)))


def _shares(ground: Groundwork, rows: Positions, outputs: list[Functions]) -> tuple[Vector, Vector]:
    """Each team's share in the mean, by non-negative least squares, and its share in σ."""
    if not outputs:
        return np.zeros(0), np.zeros(0)
    bounds = (
        ground.link.to_latent(np.array([ground.link.lower, ground.link.upper]))
        if ground.side.any()
        else (None, None)
    )
    y, prior = ground.data.y[rows], np.clip(ground.held_out.mean[rows], *bounds)
    weight = (ground.prior.noise_variance + ground.data.known_variance[rows]) ** -0.5
    departures = np.column_stack([weight * (np.clip(q.mean[0], *bounds) - prior) for q in outputs])
    shares = nnls(departures, weight * (y - prior))[0]
    shares = shares * (shares > _LEAST_SHARE) / max(shares.sum(), 1.0)
    errors = np.array([np.mean((q.mean[0] - y) ** 2) for q in outputs]) + 1e-300
    merit = (errors.min() / errors) ** 4
    return shares, merit / merit.sum()


def _blend(
    ground: Groundwork, ensembles: list[Ensemble], shares: Vector, sigma_shares: Vector
) -> Blend:
    low, high = ground.region._replace(query=ground.region.query[:0]).box(0.0)
    pull = ground.region.continuous * np.sqrt(ground.prior.relevance)
    rate = pull / np.maximum(high - low, 1e-3) / (_STATED_FADE if ground.stated else _DEFAULT_FADE)
    leading = np.argsort(np.argsort(-pull, kind="stable")) < _VEERING_COLUMNS * (not ground.stated)
    veer = pull**2 * leading
    veer *= _VEER / max(float(np.linalg.norm(veer)), 1.0)
    return Blend(ground.conditioned, tuple(ensembles), shares, sigma_shares, low, high, rate, veer)
