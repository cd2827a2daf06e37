"""The paper's recipe: one network with random weights, used as trained, with no calibration."""

from dataclasses import replace

import numpy as np

from sbnn.encoding.source import Source
from sbnn.errors import InputError
from sbnn.fitting import networks
from sbnn.fitting.conditioning import ConditionedPrior, condition_prior
from sbnn.fitting.dataset import read, region_of
from sbnn.fitting.inputs import scaled_inputs
from sbnn.fitting.prior import finished, pilot
from sbnn.fitting.shuffle import shuffled
from sbnn.fitting.summary import summarised
from sbnn.kernels import RBF
from sbnn.likelihoods.noise import NoiseModel
from sbnn.model.joint import Joint
from sbnn.networks.base import Inputs
from sbnn.networks.mean_field import MeanField
from sbnn.predictor.predictor import Predictor
from sbnn.priors import Formula
from sbnn.problem import Problem
from sbnn.processes.ensemble import Ensemble
from sbnn.settings import PAPER_KL_WEIGHT, Report, Settings
from sbnn.training.devices import hosts
from sbnn.training.kl import stein_kl
from sbnn.training.loop import Budget, Trainer, constant
from sbnn.training.measurement import batch_and_box
from sbnn.training.optimiser import Optimiser
from sbnn.training.step import Method

_EPOCHS, _BATCH_SIZE, _LEARNING_RATE = 2000, 16, 2e-4
# These steps take about two minutes. All the epochs of a large table would take hours.
_MOST_STEPS = 100_000
# The folds that measure the prior's held-out error, if rows come in groups.
_FOLDS = 5
# From this share of noise in the variance, features are scaled by their relevance, which keeps the
# network from fitting noise with the weak ones. A precise target needs them at full scale.
_NOISY = 0.05


def fit(problem: Problem, report: Report) -> Joint:
    source, settings = problem.source, problem.settings
    settings = replace(
        _checked(source, settings), likelihood="gaussian", prior=settings.prior or RBF()
    )
    report("Reading the rows", 0)
    (data,), seed = read(source, problem.query, settings, warp=False), settings.seed

    report("Fitting the prior", 0)
    assert not isinstance(settings.prior, Formula), "The settings refuse that."
    data, priors, _ = finished(
        pilot(replace(data, sample=data.sample.dealt(_FOLDS)), settings.prior, seed)
    )
    conditioned = condition_prior(data, priors, 0)

    network, inputs = MeanField(50 if data.total <= 3000 else 100), _inputs(conditioned)
    start = Ensemble(network, inputs, network.initial(np.random.default_rng(seed), inputs, 1), {})
    method = Method(network, (data.likelihood,), Optimiser(), kl=stein_kl)
    steps = min(_EPOCHS * -(-data.total // _BATCH_SIZE), _MOST_STEPS)
    budget = Budget(steps, _BATCH_SIZE, _LEARNING_RATE, PAPER_KL_WEIGHT, constant)
    budget = budget._replace(**settings.budget)
    sets = batch_and_box(region_of([data]), priors[0], network.samples)
    with shuffled(source, [data], seed) as rows:
        feed, no_fold = networks.batches([data], rows, budget, seed), np.array([-1])
        trainer = Trainer(method, start, no_fold, feed, sets, budget, seed)
        ((ensemble,),), history = networks.train([trainer], [data], settings, report)

    sources = ensemble.marginals(data.rows.x[:2]).sources
    noise = NoiseModel.as_trained(data.likelihood, sources, data.rows)
    model = summarised(
        conditioned, source, 0, history, (Predictor(ensemble, data.schema), noise, None), True
    )
    return Joint((model,), source.targets)


def _inputs(conditioned: ConditionedPrior) -> Inputs:
    """How the network reads the features. Its noise stays above the prior's held-out error."""
    rows = conditioned.data.rows
    inputs = scaled_inputs(region_of([conditioned.data]), conditioned.relevance, 1, knots=0)
    misses = (conditioned.held_out.mean - rows.y)[rows.censoring == 0]
    excess = np.sum(misses**2) / max(len(misses), 1) - np.mean(rows.known_error**2)
    least_noise, far = np.sqrt(np.maximum(excess, conditioned.noise_variance)), inputs.low + np.inf
    scales = inputs.scales ** (2 * min(least_noise[0] ** 2 / _NOISY, 1))
    return inputs._replace(low=-far, high=far, scales=scales, least_noise=least_noise)


def _checked(source: Source, given: Settings) -> Settings:
    settings = given.of_each(source.targets)[0]
    refusals = {
        "takes one target": len(source.targets) > 1,
        "has Gaussian noise only": settings.likelihood not in ("auto", "gaussian"),
        "needs max_steps of at least 1": settings.max_steps == 0,
        "takes no time column": settings.time is not None,
        "has no monotone effects": settings.monotone,
        "runs on one host": hosts() > 1,
    }
    for refusal in (words for words, applies in refusals.items() if applies):
        raise InputError(f"The paper's recipe {refusal}. The default recipe has no such limit.")
    return settings
