"""Feeding all rows to the networks, and training ensembles side by side."""

import hashlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sbnn.files import discard
from sbnn.fitting.conditioning import ConditionedPrior
from sbnn.fitting.dataset import Dataset, region_of
from sbnn.fitting.inputs import ensembles_inputs, partly_undated
from sbnn.fitting.shuffle import Shuffled
from sbnn.likelihoods import output_slices
from sbnn.networks.base import Network
from sbnn.networks.monotone import Monotone
from sbnn.numerics.trees import leaves, mapped
from sbnn.processes.ensemble import Ensemble, Ensembles
from sbnn.processes.independent import together
from sbnn.rows import Rows, side_by_side
from sbnn.settings import Report, Settings
from sbnn.shapes import Features, Positions, Values
from sbnn.threads import available, pool_of
from sbnn.training import devices
from sbnn.training.checkpoints import Checkpoint
from sbnn.training.loop import (
    STEPS_PER_CALL,
    TRAINING_SHARE,
    Budget,
    EarlyStopping,
    History,
    Trainer,
)
from sbnn.training.measurement import fixed_sets
from sbnn.training.optimiser import Optimiser
from sbnn.training.step import Method

# The β of β-NLL. Weighting rows by their noise scale keeps a network from giving up on hard ones.
BETA = 0.5
# A count or a class says so little that, up to this many rows, networks overfit within a hundred
# steps. So a measurement point counts as 20 rows and weak features are scaled down, which cut log
# losses by up to 9%. Both fade with more rows, where they hid what the prior had missed.
_FEW_ROWS, _POINT_WORTH = 4000, 20.0
# On such tables a lasso on the second ensemble finds thresholds. It cut a log loss by a tenth.
LASSO = 0.25
# The held-out rows that choose the best step. With only 1,000, chance cost up to 2% of the RMSE.
_CHECKED_ROWS = 3000
# An ensemble whose deviance is this many times the prior's early in training will not catch up.
_HOPELESS = 50.0


Trained = tuple[list[Ensembles], tuple[History, ...]]


class Plan(NamedTuple):
    """The sizes of the default recipe's ensembles, whose member k never sees fold k."""

    networks: tuple[Network, ...]
    decay: float
    members: int
    folds: int
    budget: Budget


def untrained(conditioned_priors: Sequence[ConditionedPrior], plan: Plan, seed: int) -> Ensembles:
    """The initial ensembles. All targets share the hidden layers, and each has its own outputs."""
    region = region_of([each.data for each in conditioned_priors])
    outputs = sum(len(each.priors) for each in conditioned_priors)
    relevance, ensembles = np.max([each.relevance for each in conditioned_priors], axis=0), []
    restraint, schema = min(map(_restraint, conditioned_priors)), conditioned_priors[0].data.schema
    read = ensembles_inputs(schema, region, relevance, outputs, restraint, len(plan.networks))
    for at, (network, inputs) in enumerate(zip(plan.networks, read, strict=True)):
        network = network if schema.directions is None else Monotone(**vars(network))
        weights = network.initial(np.random.default_rng(seed + at), inputs, plan.members)
        ensembles.append(Ensemble(network, inputs, weights, {}))
    return tuple(ensembles)


def out_of_fold_trainers(
    conditioned_priors: Sequence[ConditionedPrior],
    starts: Ensembles,
    rows: Shuffled,
    plan: Plan,
    seed: int,
) -> list[Trainer]:
    """A trainer for each ensemble. A member's KL is to the prior given that member's own rows."""
    if not starts:
        return []
    datasets = [each.data for each in conditioned_priors]
    rng = np.random.default_rng([seed, 2])
    trainers = []
    folds = np.arange(plan.members) % datasets[0].folds
    stopping = _early_stopping(conditioned_priors, plan.members)

    def means(x: Features) -> Values:
        return np.hstack([each.means_without(folds, x) for each in conditioned_priors])

    posterior = together(tuple(each.posterior for each in conditioned_priors))
    noise = np.hstack(
        [each.noise_variance / _POINT_WORTH ** _restraint(each) for each in conditioned_priors]
    )
    # Each measurement set takes longer to build than a step, so a short run has few.
    sets = fixed_sets(
        rng, region_of(datasets), posterior, means, noise, min(plan.budget.steps // 8 + 1, 64)
    )
    forward = datasets[0].forward
    likelihoods = tuple(data.likelihood for data in datasets)
    lassos = 0.0, LASSO * min(map(_restraint, conditioned_priors))
    for own, (start, lasso) in enumerate(zip(starts, lassos, strict=False), seed):
        method = Method(start.network, likelihoods, Optimiser(plan.decay, 0.99, lasso), BETA)
        feed = batches(datasets, rows, plan.budget, own)
        trainers.append(
            Trainer(method, start, folds, feed, sets, plan.budget, own, stopping, forward)
        )
    return trainers


def _restraint(conditioned: ConditionedPrior) -> float:
    return (
        0.0 if conditioned.data.likelihood.additive else min(_FEW_ROWS / conditioned.data.total, 1)
    )


def _early_stopping(conditioned_priors: Sequence[ConditionedPrior], members: int) -> EarlyStopping:
    most = _CHECKED_ROWS // (members - 1)
    slices = output_slices([each.data.likelihood for each in conditioned_priors])
    checked = [[at[:most] for at in each.data.held_out(members)] for each in conditioned_priors]

    def of_target(
        ensemble: Ensemble, conditioned: ConditionedPrior, own: list[Positions], outputs: slice
    ) -> list[float]:
        x = conditioned.data.as_tested
        means = (
            ensemble.member(m).functions(x[at]).mean[0, :, outputs] for m, at in enumerate(own)
        )
        return list(map(conditioned.deviance, own, means))

    def errors(ensemble: Ensemble) -> Values:
        return np.array(
            list(map(partial(of_target, ensemble), conditioned_priors, checked, slices))
        )

    pairs = zip(conditioned_priors, map(np.concatenate, checked), strict=True)
    # A monotone ensemble is never given up, since the prior cannot take its place.
    hopeless = _HOPELESS if conditioned_priors[0].data.schema.directions is None else np.inf
    return EarlyStopping(
        errors, hopeless * np.array([b.deviance(at, b.held_out.mean[at]) for b, at in pairs])
    )


def batches(
    datasets: Sequence[Dataset], rows: Shuffled, budget: Budget, seed: int
) -> Callable[[int], Rows]:
    """A function from a call's number to this host's batches, which divide among its devices."""
    here, everywhere = devices.counts(budget.compiled)
    size = here * -(-budget.batch_size // everywhere)
    schema, slices = datasets[0].schema, output_slices([data.likelihood for data in datasets])
    count, censored = STEPS_PER_CALL * size, any(data.rows.censoring.any() for data in datasets)

    def of_call(call: int) -> Rows:
        some = rows.window(call * count, count)
        rng = np.random.default_rng([seed, call, 3])
        some = some.take(rng.permutation(count))
        x = partly_undated(schema, schema.features(some.x), rng)
        some = some._replace(x=x, exposure=schema.exposure(some.x), group=None)
        plain = some._replace(offset=None)
        parts = [data.link.encode(plain.output(at)) for at, data in enumerate(datasets)]
        if some.offset is not None:
            parts = [own.less(some.offset[:, at]) for own, at in zip(parts, slices, strict=True)]
        some = side_by_side(parts)
        zeros = (np.zeros((count, data.likelihood.outputs)) for data in datasets)
        offset = np.hstack(
            [
                none if own.offset is None else own.offset
                for own, none in zip(parts, zeros, strict=True)
            ]
        )
        some = some._replace(known_error=np.nan_to_num(some.known_error), offset=offset)
        some = some if censored else some._replace(censoring=None)
        return mapped(lambda part: part.reshape(STEPS_PER_CALL, size, *part.shape[1:]), some)

    return of_call


def train(
    trainers: list[Trainer], datasets: Sequence[Dataset], settings: Settings, report: Report
) -> Trained:
    """Train the ensembles in threads, since each keeps about one core busy. On several devices they
    take turns, so that their collective operations cannot interleave."""
    shares, abandoned = np.zeros(len(trainers)), threading.Event()
    in_turn = available() == 1 or any(devices.counts(t.budget.compiled)[1] > 1 for t in trainers)
    checkpoints = _checkpoints(trainers, datasets, settings)

    def run(at: int) -> tuple[Ensembles, History]:
        def advance(share: float) -> None:
            if abandoned.is_set():
                raise InterruptedError
            shares[at] = share
            report("Training", float(shares.mean()))

        now, sharing = time.monotonic(), len(trainers) - at if in_turn else 1
        deadline = now + TRAINING_SHARE * (settings.deadline - now) / sharing
        return trainers[at].train(deadline, checkpoints[at] if checkpoints else None, advance)

    with pool_of(len(trainers)) as pool:
        try:
            trained = list((map if in_turn else pool.map)(run, range(len(trainers))))
        finally:
            abandoned.set()
    for checkpoint in checkpoints:
        discard(checkpoint.path)
    by_target = [tuple(each[0][at] for each in trained) for at in range(len(datasets))]
    return by_target, tuple(each[1] for each in trained)


def _checkpoints(
    trainers: list[Trainer], datasets: Sequence[Dataset], settings: Settings
) -> list[Checkpoint]:
    if settings.checkpoint is None or devices.host() or not trainers:
        return []
    run = (
        replace(settings, checkpoint=None, max_time=None, keep_rows=False),
        devices.counts(trainers[0].budget.compiled)[1],
        trainers[0].budget[:4],
        datasets[0].forward,
    )
    digest = hashlib.sha256(repr(run).encode())
    for array in chain(*([*leaves(data.sample), data.query] for data in datasets)):
        digest.update(array.tobytes())
    names = (f"{digest.hexdigest()[:16]}-{at}.safetensors" for at in range(len(trainers)))
    return [Checkpoint(Path(settings.checkpoint, name)) for name in names]
