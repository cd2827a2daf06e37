"""The default: the prior and two ensembles, blended and calibrated out of fold."""

from dataclasses import replace
from typing import Any

import numpy as np

from sbnn import limits
from sbnn.fitting import networks
from sbnn.fitting.calibration import calibrate
from sbnn.fitting.conditioning import Baseline, condition_prior
from sbnn.fitting.dataset import Dataset, read
from sbnn.fitting.optimism import check_optimism
from sbnn.fitting.prior import fit_prior
from sbnn.fitting.shuffle import InMemory, shuffled
from sbnn.fitting.stacking import stack
from sbnn.fitting.summary import summarised
from sbnn.inference.devices import on_first_host
from sbnn.inference.training import STEPS_PER_CALL, Budget, cosine
from sbnn.likelihoods import candidates
from sbnn.model.model import Kept, Model
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.processes.blend import Blend
from sbnn.processes.sparse import SparsePosterior
from sbnn.settings import PAPER_KL_WEIGHT, Report, Settings
from sbnn.shapes import Vector
from sbnn.tables.source import Source

_LEARNING_RATE = 1.2e-2
# An update trains on for this share of a fit's steps, plus the new rows' share, at a lower rate.
_UPDATE_STEPS, _UPDATE_RATE = 0.05, 0.3


def fit(source: Source, X_query: Any, settings: Settings, report: Report) -> Model:
    report("Reading the rows", 0)
    likelihoods = candidates(settings.likelihood)
    data = read(source, X_query, settings, likelihoods[0], warp=not settings.prior)
    plan = _plan(data.total, len(np.unique(data.sample.group)), settings)

    report("Fitting the prior", 0)
    baseline, optimism = on_first_host(_prior, data, plan, settings)

    report("Shuffling the rows", 0)
    ensembles = networks.untrained(baseline, plan, settings.seed) if plan.budget.steps else ()
    with shuffled(source, baseline.data, settings.seed, needed=bool(ensembles)) as rows:
        trainers = networks.out_of_fold_trainers(baseline, ensembles, rows, plan, settings.seed)
        ensembles, history = networks.train(trainers, data, settings, report)

    report("Calibrating", 0)
    stacked, data = stack(baseline, ensembles, plan.members, bool(settings.prior)), baseline.data
    calibration = on_first_host(calibrate, baseline, stacked, likelihoods, optimism)
    model = summarised(data, baseline.prior, source.target, history, calibration)
    whole = data.sample.size == data.total and data.fair == data.believed.sum()
    if whole and data.total <= limits.KEPT_ROWS and data.sample.x.size <= limits.KEPT_CELLS:
        kept = Kept(plan.members, plan.folds, optimism, data.query)
        return replace(model, rows=data.sample, believed=data.believed, kept=kept)
    return model


def refit(model: Model, data: Dataset, added: int, settings: Settings) -> Model:
    """The later stages again, on all rows, with the prior's parameters as they were."""
    blend, posterior, kept = model.layer(Blend), model.layer(SparsePosterior), model.kept
    assert blend and posterior and kept
    plan = _plan(model.summary.rows, data.total, settings)
    calls = min(_UPDATE_STEPS + added / data.fair, 1) * plan.budget.steps / STEPS_PER_CALL
    steps, rate = STEPS_PER_CALL * max(round(calls), 1), _UPDATE_RATE * plan.budget.learning_rate
    budget = plan.budget._replace(steps=steps, learning_rate=rate)
    plan = plan._replace(members=kept.members, budget=budget)

    baseline = condition_prior(data, posterior.prior, plan.members)
    order = np.random.default_rng(settings.seed).permutation(data.fair)
    rows = InMemory(data.link.encode(data.given.take(order)))
    trainers = networks.out_of_fold_trainers(baseline, blend.ensembles, rows, plan, settings.seed)
    ensembles, _ = networks.train(trainers, data, settings, lambda stage, share: None)
    stacked = stack(baseline, ensembles, plan.members, bool(settings.prior))
    optimism = np.r_[kept.optimism, np.ones(data.sample.size - len(kept.optimism))]
    process, noise, scores = calibrate(baseline, stacked, candidates(settings.likelihood), optimism)
    summary = replace(model.summary, scores=scores)
    return replace(model, posterior=process, noise=noise, summary=summary)


def _prior(data: Dataset, plan: networks.Plan, settings: Settings) -> tuple[Baseline, Vector]:
    data = replace(data, sample=data.sample.dealt(plan.folds))
    data, prior, searches = fit_prior(data, settings.prior, settings.seed)
    prior, optimism = check_optimism(data, prior, searches)
    return condition_prior(data, prior, plan.members), optimism


def _plan(rows: int, groups: int, settings: Settings) -> networks.Plan:
    """docs/scale.md has these sizes as a table."""
    if rows <= 3000:
        steps = 50 * int(np.clip(rows // 10, 6, 26)) * (rows >= 16)
        layers, decay, members, folds, batch_size = (GaussianLastLayer(),) * 2, 0.05, 8, 8, 64
    else:
        # With many rows, members differ little, and the time is better spent on wider ones.
        members, width, decay = (4, 64, 0.1) if rows < 20_000 else (2, 128, 0.03)
        layers = GaussianLastLayer(3, width), GaussianLastLayer(3, width, smooth=False)
        steps = 50 * round(36 * (max(rows, 10_000) / 10_000) ** 0.25)
        batch_size = 256 if rows < 200_000 else 512
        # Of few groups, each must be held out by some member, or too few are left to calibrate on.
        members, folds = (5, 5) if groups < 500 else (members, 16)
    budget = Budget(steps, batch_size, _LEARNING_RATE, PAPER_KL_WEIGHT, cosine)
    return networks.Plan(layers, decay, members, folds, budget._replace(**settings.budget))
