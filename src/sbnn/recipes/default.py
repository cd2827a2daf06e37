"""The default: the prior and two ensembles, blended and calibrated out of fold."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from sbnn import limits
from sbnn.fitting import networks
from sbnn.fitting.borrowing import built_on, with_borrowing
from sbnn.fitting.calibration import calibrate
from sbnn.fitting.choice import fit_prior, leans_on_zero
from sbnn.fitting.conditioning import Baseline, condition_prior
from sbnn.fitting.correlation import error_correlation
from sbnn.fitting.dataset import Dataset, read
from sbnn.fitting.optimism import check_optimism
from sbnn.fitting.shuffle import InMemory, believed_rows, shuffled
from sbnn.fitting.stacking import stack
from sbnn.fitting.summary import summarised
from sbnn.inference.devices import on_first_host
from sbnn.inference.training import STEPS_PER_CALL, Budget, cosine
from sbnn.likelihoods import Likelihood, real_noises
from sbnn.model.joint import Joint
from sbnn.model.model import Kept
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.processes.blend import Blend
from sbnn.processes.borrowing import Borrowing
from sbnn.processes.sparse import SparsePosterior
from sbnn.settings import PAPER_KL_WEIGHT, Report, Settings
from sbnn.shapes import Vector
from sbnn.tables.source import Source

T = TypeVar("T")
_LEARNING_RATE = 1.2e-2
# An update trains on for this share of a fit's steps, plus the new rows' share, at a lower rate.
_UPDATE_STEPS, _UPDATE_RATE = 0.05, 0.3


def fit(source: Source, X_query: Any, settings: Settings, report: Report) -> Joint:
    report("Reading the rows", 0)
    return fit_read(
        source, read(source, X_query, settings, warp=not settings.prior), settings, report
    )


def fit_read(source: Source, datasets: list[Dataset], settings: Settings, report: Report) -> Joint:
    first, each_settings = datasets[0], settings.of_each(source.targets)
    plan = _plan(first.total, len(np.unique(first.sample.group)), settings)

    report("Fitting the prior", 0)
    baselines, optimisms = zip(
        *on_first_host(_priors, source, datasets, plan, settings), strict=True
    )

    report("Shuffling the rows", 0)
    datasets, seed = [baseline.data for baseline in baselines], settings.seed
    starts = networks.untrained(baselines, plan, seed) if plan.budget.steps else ()
    with shuffled(source, datasets, seed, needed=bool(starts)) as rows:
        trainers = networks.out_of_fold_trainers(baselines, starts, rows, plan, seed)
        ensembles, history = networks.train(trainers, datasets, settings, report)

    report("Calibrating", 0)
    stacks = _for_each(
        partial(stack, members=plan.members, stated=bool(settings.prior)), baselines, ensembles
    )
    baselines = tuple(map(_bounded, baselines, each_settings, _possible(source)))
    choices = list(map(_noises, datasets, each_settings))
    fitted = on_first_host(_for_each, calibrate, baselines, stacks, choices, optimisms)
    models = [
        summarised(each, source, at, history, fitted[at]) for at, each in enumerate(baselines)
    ]
    whole = all(
        data.sample.size == data.total and data.fair == data.believed.sum() for data in datasets
    )
    if whole and first.total <= limits.KEPT_ROWS and first.sample.x.size <= limits.KEPT_CELLS:
        for at, data in enumerate(datasets):
            kept = Kept(plan.members, plan.folds, optimisms[at], data.query)
            models[at] = replace(models[at], rows=data.sample, believed=data.believed, kept=kept)
    return Joint(tuple(models), source.targets, error_correlation(models, datasets, stacks))


def refit(joint: Joint, datasets: list[Dataset], added: int, settings: Settings) -> Joint:
    """The later stages again, on all rows, with the priors' parameters as they were. Each target's
    networks go on from its own best step."""
    models, stacks, each_settings = list(joint.models), [], settings.of_each(joint.targets)
    kept = [model.kept for model in models if model.kept]
    plan, members = _plan(models[0].summary.rows, datasets[0].total, settings), kept[0].members
    calls = (
        min(_UPDATE_STEPS + added / max(data.fair for data in datasets), 1)
        * plan.budget.steps
        / STEPS_PER_CALL
    )
    steps, rate = STEPS_PER_CALL * max(round(calls), 1), _UPDATE_RATE * plan.budget.learning_rate
    plan = plan._replace(
        members=members, budget=plan.budget._replace(steps=steps, learning_rate=rate)
    )

    @cache
    def conditioned(at: int) -> Baseline:
        priors = [each.prior for each in joint.models[at].layers(SparsePosterior)]
        for borrowing in joint.models[at].layers(Borrowing):
            lenders = {other: conditioned(other) for other in borrowing.targets}
            return built_on(datasets[at], priors[0], lenders, members)
        return condition_prior(datasets[at], priors, members)

    for at, (model, data) in enumerate(zip(joint.models, datasets, strict=True)):
        baseline, (blend,), order = (
            conditioned(at),
            model.layers(Blend),
            np.random.default_rng(settings.seed).permutation(data.fair),
        )
        rows = InMemory(believed_rows([data]).take(order))
        trainers = networks.out_of_fold_trainers(
            [baseline], blend.ensembles, rows, plan, settings.seed
        )
        (ensembles,), _ = networks.train(trainers, [data], settings, lambda stage, share: None)
        stacks.append(stack(baseline, ensembles, members, bool(settings.prior)))
        optimism = np.r_[kept[at].optimism, np.ones(data.sample.size)][: data.sample.size]
        process, noise, scores = calibrate(
            baseline, stacks[-1], _noises(data, each_settings[at]), optimism
        )
        models[at] = replace(
            model, posterior=process, noise=noise, summary=replace(model.summary, scores=scores)
        )
    return Joint(tuple(models), joint.targets, error_correlation(models, datasets, stacks))


def _priors(
    source: Source, datasets: list[Dataset], plan: networks.Plan, settings: Settings
) -> list[tuple[Baseline, Vector]]:
    def alone(data: Dataset, own: Settings, possible: Vector) -> tuple[Baseline, Vector]:
        draft, optimism = check_optimism(
            fit_prior(replace(data, sample=data.sample.dealt(plan.folds)), own, possible)
        )
        return condition_prior(draft.data, draft.priors, plan.members), optimism

    fits = _for_each(alone, datasets, settings.of_each(source.targets), _possible(source))
    return with_borrowing(fits, settings, plan.members)


def _possible(source: Source) -> list[Vector]:
    values = np.zeros((0, len(source.targets))) if source.possible is None else source.possible
    return [own[~np.isnan(own)] for own in values.T]


def _bounded(baseline: Baseline, settings: Settings, possible: Vector) -> Baseline:
    """An amount's noise is cut off at zero."""
    data, auto = baseline.data, settings.likelihood == "auto" and settings.target_range is None
    if (
        auto
        and np.all(possible >= 0)
        and leans_on_zero(data, baseline.held_out, baseline.noise_variance)
    ):
        return baseline._replace(data=replace(data, link=replace(data.link, lower=0.0)))
    return baseline


def _noises(data: Dataset, settings: Settings) -> list[Likelihood]:
    """Those among which calibration chooses."""
    return (
        real_noises()
        if data.likelihood.additive and settings.likelihood == "auto"
        else [data.likelihood]
    )


def _for_each(work: Callable[..., T], *arguments: Sequence[Any]) -> list[T]:
    """Several targets' work is shared among the cores."""
    if len(arguments[0]) == 1:
        return list(map(work, *arguments))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, *arguments))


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
