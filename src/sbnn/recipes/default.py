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
from sbnn.fitting.choice import bounded, fit_prior, noises
from sbnn.fitting.conditioning import Baseline, condition_prior
from sbnn.fitting.correlation import error_correlation
from sbnn.fitting.dataset import Dataset, read
from sbnn.fitting.optimism import check_optimism
from sbnn.fitting.shuffle import InMemory, believed_rows, shuffled
from sbnn.fitting.stacking import stack
from sbnn.fitting.summary import summarised
from sbnn.inference.devices import on_first_host
from sbnn.inference.training import STEPS_PER_CALL, Budget, cosine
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
    datasets = read(source, X_query, settings, warp=not settings.prior)
    return fit_read(source, datasets, settings, report)


def fit_read(source: Source, datasets: list[Dataset], settings: Settings, report: Report) -> Joint:
    first, each_settings = datasets[0], settings.of_each(source.targets)
    plan = _plan(first.total, len(np.unique(first.sample.group)), settings)

    report("Fitting the prior", 0)
    fits = on_first_host(_priors, source, datasets, plan, settings)
    baselines, optimisms = zip(*fits, strict=True)

    report("Shuffling the rows", 0)
    datasets, seed = [baseline.data for baseline in baselines], settings.seed
    starts = networks.untrained(baselines, plan, seed) if plan.budget.steps else ()
    with shuffled(source, datasets, seed, needed=bool(starts)) as rows:
        trainers = networks.out_of_fold_trainers(baselines, starts, rows, plan, seed)
        ensembles, history = networks.train(trainers, datasets, settings, report)

    report("Calibrating", 0)
    stacked = partial(stack, members=plan.members, stated=bool(settings.prior))
    stacks = _for_each(stacked, baselines, ensembles)
    baselines = tuple(map(bounded, baselines, each_settings, source.possible_values))
    choices = list(map(noises, datasets, each_settings))
    fitted = on_first_host(_for_each, calibrate, baselines, stacks, choices, optimisms)
    models = [summarised(own, source, at, history, fitted[at]) for at, own in enumerate(baselines)]
    whole = first.sample.size == first.total and all(d.fair == d.believed.sum() for d in datasets)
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
    share = min(_UPDATE_STEPS + added / max(data.fair for data in datasets), 1)
    calls = share * plan.budget.steps / STEPS_PER_CALL
    steps, rate = STEPS_PER_CALL * max(round(calls), 1), _UPDATE_RATE * plan.budget.learning_rate
    budget = plan.budget._replace(steps=steps, learning_rate=rate)
    plan = plan._replace(members=members, budget=budget)

    @cache
    def conditioned(at: int) -> Baseline:
        priors = [each.prior for each in joint.models[at].layers(SparsePosterior)]
        for borrowing in joint.models[at].layers(Borrowing):
            lenders = {other: conditioned(other) for other in borrowing.targets}
            return built_on(datasets[at], priors[0], lenders, members)
        return condition_prior(datasets[at], priors, members)

    for at, (model, data) in enumerate(zip(joint.models, datasets, strict=True)):
        baseline = conditioned(at)
        (blend,) = model.layers(Blend)
        order = np.random.default_rng(settings.seed).permutation(data.fair)
        rows = InMemory(believed_rows([data]).take(order))
        trainers = networks.out_of_fold_trainers(
            [baseline], blend.ensembles, rows, plan, settings.seed
        )
        (ensembles,), _ = networks.train(trainers, [data], settings, lambda stage, share: None)
        stacks.append(stack(baseline, ensembles, members, bool(settings.prior)))
        optimism = np.r_[kept[at].optimism, np.ones(data.sample.size)][: data.sample.size]
        choices = noises(data, each_settings[at])
        process, noise, scores = calibrate(baseline, stacks[-1], choices, optimism)
        summary = replace(model.summary, scores=scores)
        models[at] = replace(model, posterior=process, noise=noise, summary=summary)
    return Joint(tuple(models), joint.targets, error_correlation(models, datasets, stacks))


def _priors(
    source: Source, datasets: list[Dataset], plan: networks.Plan, settings: Settings
) -> list[tuple[Baseline, Vector]]:
    def alone(data: Dataset, own: Settings, possible: Vector) -> tuple[Baseline, Vector]:
        data = replace(data, sample=data.sample.dealt(plan.folds))
        draft, optimism = check_optimism(fit_prior(data, own, possible))
        return condition_prior(draft.data, draft.priors, plan.members), optimism

    fits = _for_each(alone, datasets, settings.of_each(source.targets), source.possible_values)
    return with_borrowing(fits, settings, plan.members)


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
