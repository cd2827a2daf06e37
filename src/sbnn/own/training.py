"""Training a user's network by the SELBO, without the rows of fold 0."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np

from sbnn.distributions import Link
from sbnn.errors import DivergenceError
from sbnn.files import discard
from sbnn.kernels.base import Expression
from sbnn.likelihoods import Likelihood, output_slices
from sbnn.likelihoods.expectations import deviance
from sbnn.networks.base import Inputs
from sbnn.numerics.hats import Hats
from sbnn.numerics.trees import leaves, mapped
from sbnn.own import prior
from sbnn.own.body import Body, Headed
from sbnn.processes.ensemble import Ensemble, Ensembles
from sbnn.rows import Rows, side_by_side
from sbnn.settings import PAPER_KL_WEIGHT, Report, Settings
from sbnn.shapes import Features, Positions, Values, Vector
from sbnn.training import devices
from sbnn.training.checkpoints import Checkpoint
from sbnn.training.loop import (
    STEPS_PER_CALL,
    TRAINING_SHARE,
    Budget,
    EarlyStopping,
    History,
    Trainer,
    cosine,
)
from sbnn.training.optimiser import Optimiser
from sbnn.training.step import Method

_BATCH_SIZE, _LEARNING_RATE, _DECAY, _EPOCHS = 64, 3e-3, 0.05, 40
# Bounds on the number of steps. Regression needs a finer fit than classification.
_FEWEST_FOR_CLASSES, _FEWEST_FOR_NUMBERS, _MOST_STEPS = 500, 1500, 30_000
_LEAST_NOISE, _BETA = 1e-3, 0.5


class Target(NamedTuple):
    """`rows` are in the user's units, with their positions among the inputs as `x`."""

    likelihood: Likelihood
    link: Link
    rows: Rows

    def encoded(self, at: Positions) -> Rows:
        rows = self.link.encode(self.rows.take(at)._replace(exposure=np.ones(len(at))))
        offset = (
            np.zeros((len(at), self.likelihood.outputs)) if rows.offset is None else rows.offset
        )
        return rows._replace(offset=offset, known_error=np.nan_to_num(rows.known_error))

    def measured(self, held_out: bool) -> Positions:
        return np.flatnonzero(~np.isnan(self.rows.y[:, 0]) & ((self.rows.fold == 0) == held_out))


class Trained(NamedTuple):
    ensembles: Ensembles
    priors: list[prior.Conditioned]
    units: Vector
    history: History


def train(
    body: Body,
    x: Features,
    targets: Sequence[Target],
    query: Features,
    settings: Settings,
    report: Report,
) -> Trained:
    likelihoods = tuple(own.likelihood for own in targets)
    taught = np.flatnonzero(targets[0].rows.fold)
    fewest = _FEWEST_FOR_CLASSES if likelihoods[0].classifies else _FEWEST_FOR_NUMBERS
    steps = int(np.clip(_EPOCHS * len(taught) // _BATCH_SIZE, fewest, _MOST_STEPS))
    budget = Budget(steps, _BATCH_SIZE, _LEARNING_RATE, PAPER_KL_WEIGHT, cosine, looped=1)
    budget = budget._replace(**settings.budget)

    report("Fitting the prior", 0)
    some = x[targets[0].rows.x[taught[: prior.ROWS]]]
    units, priors = prior.units_of(body, some, bool(settings.prior)), []
    assert isinstance(settings.prior, Expression | None), "The settings refuse any other."
    for target in targets:
        sites = target.likelihood.first_sites(target.encoded(target.measured(False)[: prior.ROWS]))
        embedded = body.embedded(x[sites.x]) / units
        priors.append(prior.conditioned(settings.prior, embedded, sites.y, target.likelihood))

    network, outputs, none = Headed(body=body), sum(own.outputs for own in likelihoods), np.zeros(0)
    inputs = Inputs(none, none, none, none, Hats(*[none] * 4), np.full(outputs, _LEAST_NOISE))
    weights = network.initial(np.random.default_rng(settings.seed), inputs, 1)
    start = Ensemble(network, inputs, weights, {})
    # This raises a clear error, before compiling, if the network gives NaN from the start.
    start.functions(some)
    trainer = Trainer(
        Method(network, likelihoods, Optimiser(_DECAY, 0.99), _BETA),
        start,
        np.array([0]),
        _batches(x, body.form.dtype, targets, taught, budget, settings.seed),
        prior.sampler(body, priors, units, query),
        budget,
        settings.seed,
        # Classifiers do not stop early: calibration rescales overconfident logits.
        None if likelihoods[0].classifies else _early_stopping(x, targets),
    )
    checkpoint = _checkpoint(
        settings, [x, query, *weights.values(), *chain(*(leaves(t.rows) for t in targets))]
    )
    deadline = monotonic() + TRAINING_SHARE * (settings.deadline - monotonic())
    try:
        ensembles, history = trainer.train(
            deadline, checkpoint, lambda share: report("Training", share)
        )
    except DivergenceError as error:
        raise DivergenceError(
            f"{error} Or the network gives NaN, in a value or a gradient, at some input."
        ) from None
    if checkpoint:
        discard(checkpoint.path)
    return Trained(ensembles, priors, units, history)


def _batches(
    x: Features, dtype: str, targets: Sequence[Target], taught: Positions, budget: Budget, seed: int
) -> Callable[[int], Rows]:
    """The batches for each call of the loop. Only their rows are read, so `x` may be on disk."""
    cores = devices.counts(True)[0]
    size, censored = (
        cores * -(-budget.batch_size // cores),
        any(t.rows.censoring.any() for t in targets),
    )

    def of_call(call: int) -> Rows:
        turns = call * STEPS_PER_CALL * size + np.arange(STEPS_PER_CALL * size)
        at = np.random.default_rng([seed, call, 3]).permutation(taught[turns % len(taught)])
        parts = [target.encoded(at) for target in targets]
        rows = side_by_side(parts)._replace(offset=np.hstack([own.offset for own in parts]))
        rows = rows._replace(x=x[rows.x].astype(dtype), group=None)
        rows = rows if censored else rows._replace(censoring=None)
        return mapped(lambda part: part.reshape(STEPS_PER_CALL, size, *part.shape[1:]), rows)

    return of_call


def _early_stopping(x: Features, targets: Sequence[Target]) -> EarlyStopping:
    """Stops by the deviance of held-out rows, at a fixed noise. The targets share their features,
    so all stop at the same step."""
    held = [target.encoded(target.measured(True)) for target in targets]
    slices = output_slices([target.likelihood for target in targets])

    def errors(ensemble: Ensemble) -> Values:
        found = []
        for (likelihood, _, _), rows, outputs in zip(targets, held, slices, strict=True):
            mean = ensemble.functions(x[rows.x]).mean[0, :, outputs]
            found.append(deviance(likelihood, rows, mean, likelihood.noise(0 * mean[:1], np)))
        return np.full((len(targets), 1), np.prod(found) ** (1 / len(found)))

    return EarlyStopping(errors, np.full(len(targets), np.inf))


def _checkpoint(settings: Settings, arrays: Sequence[Values]) -> Checkpoint | None:
    if settings.checkpoint is None:
        return None
    run = replace(settings, checkpoint=None, max_time=None, keep_rows=False)
    digest = hashlib.sha256(repr(run).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return Checkpoint(Path(settings.checkpoint, f"{digest.hexdigest()[:16]}.safetensors"))
