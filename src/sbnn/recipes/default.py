"""The default: the prior and ensembles of networks, blended and calibrated out of fold."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from sbnn import limits
from sbnn.encoding.source import Source
from sbnn.fitting import networks
from sbnn.fitting.borrowing import built_on, with_borrowing
from sbnn.fitting.calibration import calibrate
from sbnn.fitting.choice import bounded, fit_prior, noises
from sbnn.fitting.conditioning import ConditionedPrior, condition_prior
from sbnn.fitting.correlation import error_correlation
from sbnn.fitting.dataset import Dataset, read
from sbnn.fitting.levels import from_all_rows, with_effects
from sbnn.fitting.optimism import check_optimism
from sbnn.fitting.prior import PriorFit, widened, with_likelier_features
from sbnn.fitting.shuffle import InMemory, inlying_rows, shuffled
from sbnn.fitting.stacking import stack
from sbnn.fitting.summary import summarised
from sbnn.model.joint import Joint
from sbnn.model.model import RefitState
from sbnn.networks.base import Network
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.problem import Problem
from sbnn.processes.blend import Blend
from sbnn.processes.borrowing import Borrowing
from sbnn.processes.sparse import Prior, SparsePosterior
from sbnn.settings import PAPER_KL_WEIGHT, Report, Settings
from sbnn.shapes import Vector
from sbnn.threads import in_threads
from sbnn.training.devices import hosts, on_first_host
from sbnn.training.loop import STEPS_PER_CALL, Budget, cosine

_LEARNING_RATE = 1.2e-2
# A cap on a batch's rows times features. A call holds 50 batches several times over: about 1 GB.
_BATCH_CELLS = 640_000
# Up to this product of steps, batch size and outputs, NumPy finishes sooner than JAX.
_UNCOMPILED = 1_000_000
# An update trains on for this share of a fit's steps, plus the new rows' share, at a lower rate.
_UPDATE_STEPS, _UPDATE_RATE = 0.1, 0.6


def fit(problem: Problem, report: Report) -> Joint:
    source, settings = problem.source, problem.settings
    report("Reading the rows", 0)
    datasets = read(source, problem.query, settings, warp=not settings.prior)
    return fit_read(source, with_likelier_features(datasets), settings, report)


def fit_read(source: Source, datasets: list[Dataset], settings: Settings, report: Report) -> Joint:
    first, each_settings = datasets[0], settings.of_each(source.targets)
    plan = _plan(first.total, len(np.unique(first.sample.group)), datasets, settings)

    report("Fitting the prior", 0)
    dealt = [data.dealt(plan.folds) for data in datasets]
    possible = [
        np.r_[y, d.rare.y[:, 0]] for y, d in zip(source.possible_values, dealt, strict=True)
    ]
    found = on_first_host(in_threads, _prior, dealt, each_settings, possible)
    prior_fits = from_all_rows(source, [prior_fit for prior_fit, _ in found], settings.seed)
    fits = on_first_host(_conditioned, prior_fits, [own for _, own in found], plan, settings)
    conditioned_priors, optimisms = zip(*fits, strict=True)

    report("Shuffling the rows", 0)
    datasets, seed = [conditioned.data for conditioned in conditioned_priors], settings.seed
    starts = networks.untrained(conditioned_priors, plan, seed) if plan.budget.steps else ()
    with shuffled(source, datasets, seed, needed=bool(starts)) as rows:

        def trained(against: Sequence[ConditionedPrior], settings: Settings) -> networks.Trained:
            trainers = networks.out_of_fold_trainers(against, starts, rows, plan, seed)
            return networks.train(trainers, [each.data for each in against], settings, report)

        ensembles, history = trained(
            conditioned_priors, settings.halved() if datasets[0].forward else settings
        )
        final = ensembles
        if datasets[0].forward and starts:
            # Those networks were validated on later rows. The final ones train on the latest too.
            both_ways = [replace(data, forward=False) for data in datasets]
            priors = [each.priors for each in conditioned_priors]
            final, history = trained(
                on_first_host(
                    _reconditioned, both_ways, priors, _lenders(conditioned_priors), plan
                ),
                settings,
            )

    report("Calibrating", 0)
    stacked = partial(stack, members=plan.members, stated=bool(settings.prior))
    stacks = in_threads(stacked, conditioned_priors, ensembles, final)
    conditioned_priors = tuple(map(bounded, conditioned_priors, each_settings, possible))
    choices = list(map(noises, datasets, each_settings))
    fitted = on_first_host(in_threads, calibrate, conditioned_priors, stacks, choices, optimisms)
    models = [
        summarised(conditioned_prior, source, at, history, fitted[at], plan.budget.compiled)
        for at, conditioned_prior in enumerate(conditioned_priors)
    ]
    whole = first.sample.size == first.total and all(d.fair == d.inliers.sum() for d in datasets)
    if whole and first.total <= limits.KEPT_ROWS and first.sample.x.size <= limits.KEPT_CELLS:
        for at, data in enumerate(datasets):
            kept = RefitState(plan.members, plan.folds, optimisms[at], data.query)
            seen = replace(models[at].held, rows=data.sample, inliers=data.inliers, kept=kept)
            models[at] = replace(models[at], seen=seen)
    return Joint(tuple(models), source.targets, error_correlation(models, datasets, stacks))


def refit(joint: Joint, datasets: list[Dataset], added: int, settings: Settings) -> Joint:
    """Repeat the later stages on all rows, keeping the priors' parameters. Each target's networks
    continue from its own best step."""
    models, stacks, each_settings = list(joint.models), [], settings.of_each(joint.targets)
    kept = [model.held.kept for model in models if model.held.kept]
    plan, members = (
        _plan(models[0].summary.rows, datasets[0].total, datasets, settings),
        kept[0].members,
    )
    share = min(_UPDATE_STEPS + added / max(data.fair for data in datasets), 1)
    calls = share * plan.budget.steps / STEPS_PER_CALL
    steps, rate = STEPS_PER_CALL * max(round(calls), 1), _UPDATE_RATE * plan.budget.learning_rate
    budget = plan.budget._replace(steps=steps, learning_rate=rate)
    plan = plan._replace(members=members, budget=budget)

    priors = [[each.prior for each in model.layers(SparsePosterior)] for model in models]
    lenders = [sum((each.targets for each in model.layers(Borrowing)), ()) for model in models]
    datasets = list(map(with_effects, datasets, priors))
    conditioned_priors = _reconditioned(datasets, priors, lenders, plan)
    for at, (model, data, conditioned) in enumerate(
        zip(joint.models, datasets, conditioned_priors, strict=True)
    ):
        (blend,) = model.layers(Blend)
        order = np.random.default_rng(settings.seed).permutation(data.fair)
        rows = InMemory(inlying_rows([data]).take(order))
        trainers = networks.out_of_fold_trainers(
            [conditioned], blend.ensembles, rows, plan, settings.seed
        )
        (ensembles,), _ = networks.train(trainers, [data], settings, lambda stage, share: None)
        stacks.append(stack(conditioned, ensembles, ensembles, members, bool(settings.prior)))
        optimism = np.r_[kept[at].optimism, np.ones(data.sample.size)][: data.sample.size]
        choices = noises(data, each_settings[at])
        process, noise, scores = calibrate(conditioned, stacks[-1], choices, optimism)
        summary = replace(model.summary, scores=scores)
        models[at] = replace(model, predictor=process, noise=noise, summary=summary)
    return Joint(tuple(models), joint.targets, error_correlation(models, datasets, stacks))


def _prior(data: Dataset, settings: Settings, possible: Vector) -> tuple[PriorFit, Vector]:
    prior_fit, optimism = check_optimism(fit_prior(data, settings, possible))
    return prior_fit if settings.prior else widened(prior_fit), optimism


def _conditioned(
    prior_fits: list[PriorFit], optimisms: list[Vector], plan: networks.Plan, settings: Settings
) -> list[tuple[ConditionedPrior, Vector]]:
    alone = in_threads(
        lambda prior_fit: condition_prior(prior_fit.data, prior_fit.priors, plan.members),
        prior_fits,
    )
    return with_borrowing(list(zip(alone, optimisms, strict=True)), settings, plan.members)


def _lenders(conditioned_priors: Sequence[ConditionedPrior]) -> list[tuple[int, ...]]:
    return [getattr(each.posterior, "targets", ()) for each in conditioned_priors]


def _reconditioned(
    datasets: Sequence[Dataset],
    priors: Sequence[Sequence[Prior]],
    lenders: Sequence[tuple[int, ...]],
    plan: networks.Plan,
) -> list[ConditionedPrior]:
    """Condition again, keeping the priors' parameters and the targets that each borrows from."""

    @cache
    def of_target(at: int) -> ConditionedPrior:
        if others := {other: of_target(other) for other in lenders[at]}:
            return built_on(datasets[at], priors[at][0], others, plan.members)
        return condition_prior(datasets[at], priors[at], plan.members)

    return list(map(of_target, range(len(datasets))))


def _plan(rows: int, groups: int, datasets: list[Dataset], settings: Settings) -> networks.Plan:
    """The sizes of the ensembles and of their training. docs/scale.md has them as a table."""
    if rows <= 3000:
        steps = 50 * int(np.clip(rows // 10, 6, 26)) * (rows >= 16 or settings.monotone)
        # The prior covers smooth functions, so one ensemble is enough unless the model is monotone.
        layers: tuple[Network, ...] = (GaussianLastLayer(),) * (1 + settings.monotone)
        decay, members, folds, batch_size = 0.05, 8, 8, 64
    else:
        # With many rows, members differ little, and the time is better spent on wider ones.
        members, folds, width, decay = (4, 8, 64, 0.1) if rows < 20_000 else (2, 16, 128, 0.03)
        layers = GaussianLastLayer(3, width), GaussianLastLayer(3, width, smooth=False)
        batch_size, calls = (256, 36) if rows < 200_000 else (512, 28)
        steps = 50 * round(calls * (max(rows, 10_000) / 10_000) ** 0.25)
        # With few groups, each must be held out by some member, or too few are left to calibrate.
        members, folds = (5, 5) if groups < 500 else (members, folds)
    batch_size = min(batch_size, _BATCH_CELLS // len(datasets[0].schema.owner))
    budget = Budget(steps, batch_size, _LEARNING_RATE, PAPER_KL_WEIGHT, cosine)
    budget = budget._replace(**settings.budget)
    outputs = max(data.likelihood.outputs for data in datasets)
    long = budget.steps * budget.batch_size * outputs > _UNCOMPILED
    budget = budget._replace(compiled=long or hosts() > 1)
    return networks.Plan(layers, decay, members, folds, budget)
