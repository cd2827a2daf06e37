"""Feeding all rows to the networks, and training ensembles side by side."""

import hashlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from sbnn.fitting.conditioning import Baseline
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.shuffle import Shuffled
from sbnn.inference.checkpoints import Checkpoint
from sbnn.inference.kl import gaussian_kl
from sbnn.inference.measurement import MARGIN, fixed_sets
from sbnn.inference.optimiser import Optimiser
from sbnn.inference.selbo import Method
from sbnn.inference.training import STEPS_PER_CALL, Budget, EarlyStopping, History, Trainer
from sbnn.networks.base import Inputs, Network
from sbnn.numerics.hats import Hats
from sbnn.processes.ensemble import Ensemble, Ensembles
from sbnn.processes.sparse import Prior
from sbnn.rows import Rows
from sbnn.settings import Report, Settings

# Weighting rows by their noise's size keeps a network from giving up on the hard ones.
BETA = 0.5
# Plain inputs suit a smooth function and hats a jagged one, so held-out rows weigh both.
_KNOTS, _HATTED_COLUMNS, _HAT_HEIGHT = (0, 17), 24, 2.0
# Every feature reaches the networks, however little the prior makes of it.
_LEAST_RELEVANCE = 0.01
_LEAST_NOISE = 1e-3
# A step is chosen on the other members' folds. On 1,000 rows, chance cost up to 2% of the RMSE.
_CHECKED_ROWS = 3000
# An ensemble whose deviance is this many times the prior's after its pilot will not catch up.
HOPELESS = 50.0
# Of the time left, the rest is for calibration.
_TRAINING_SHARE = 0.8


class Plan(NamedTuple):
    """The sizes of the default's ensembles, whose member k never sees fold k."""

    networks: tuple[Network, ...]
    decay: float
    members: int
    folds: int
    budget: Budget


def scaled_inputs(data: Dataset, prior: Prior, knots: int) -> Inputs:
    """Features scaled by their relevance, and the most relevant spread over `knots` hats each."""
    region, relevance = data.region, prior.relevance
    values = np.flatnonzero(region.continuous)
    hatted = values[np.argsort(-relevance[values], kind="stable")][: _HATTED_COLUMNS * bool(knots)]
    hats = Hats.at_quantiles(region.rows[:, hatted], knots)
    hats = hats._replace(height=_HAT_HEIGHT * hats.height)
    scales = np.sqrt(np.maximum(relevance, _LEAST_RELEVANCE))
    least = np.full(data.likelihood.outputs, _LEAST_NOISE)
    return Inputs(*region.box(2 * MARGIN), scales, hatted, hats, least)


def untrained(baseline: Baseline, plan: Plan, seed: int) -> Ensembles:
    ensembles = []
    for at, (network, knots) in enumerate(zip(plan.networks, _KNOTS, strict=True)):
        inputs = scaled_inputs(baseline.data, baseline.prior, knots)
        weights = network.initial(np.random.default_rng(seed + at), inputs, plan.members)
        ensembles.append(Ensemble(network, inputs, weights, {}))
    return tuple(ensembles)


def out_of_fold_trainers(
    baseline: Baseline, starts: Ensembles, rows: Shuffled, plan: Plan, seed: int
) -> list[Trainer]:
    """Each member's KL is to the prior given that member's own rows."""
    if not starts:
        return []
    data, rng, trainers = baseline.data, np.random.default_rng([seed, 2]), []
    folds, stopping = np.arange(plan.members) % data.folds, _early_stopping(baseline, plan.members)
    # Each measurement set takes longer to build than a step, so a short run has few.
    weights, count = baseline.held_out.fold_weights[:, folds], min(plan.budget.steps // 8 + 1, 64)
    sets = fixed_sets(rng, data.region, baseline.posterior, weights, count)
    for own, start in enumerate(starts, seed):
        method = Method(start.network, data.likelihood, gaussian_kl, Optimiser(plan.decay), BETA)
        feed = batches(data, rows, plan.budget, own)
        trainers.append(Trainer(method, start, folds, feed, sets, plan.budget, own, stopping))
    return trainers


def _early_stopping(baseline: Baseline, members: int) -> EarlyStopping:
    checked = [at[: _CHECKED_ROWS // (members - 1)] for at in baseline.data.held_out(members)]
    x, every = baseline.data.rows.x, np.concatenate(checked)

    def errors(ensemble: Ensemble) -> np.ndarray:
        means = (ensemble.member(m).functions(x[at]).mean[0] for m, at in enumerate(checked))
        return np.array(list(map(baseline.deviance, checked, means)))

    return EarlyStopping(errors, HOPELESS * baseline.deviance(every, baseline.held_out.mean[every]))


def batches(data: Dataset, rows: Shuffled, budget: Budget, seed: int) -> Callable[[int], Rows]:
    """This host's share of the batches for each call, which divides evenly among its devices."""
    size = jax.local_device_count() * -(-budget.batch_size // jax.device_count())
    count, bounded = STEPS_PER_CALL * size, np.isfinite([data.link.lower, data.link.upper]).any()

    def of_call(call: int) -> Rows:
        some = rows.window(call * count, count)
        some = some.take(np.random.default_rng([seed, call, 3]).permutation(count))
        some = some._replace(x=data.schema.features(some.x), group=None)
        some = some if bounded or data.rows.censoring.any() else some._replace(censoring=None)
        return jax.tree.map(lambda part: part.reshape(STEPS_PER_CALL, size, *part.shape[1:]), some)

    return of_call


def train(
    trainers: list[Trainer], data: Dataset, settings: Settings, report: Report
) -> tuple[Ensembles, tuple[History, ...]]:
    """In threads, as one ensemble keeps about one core busy. Across devices they take turns, lest
    their collectives interleave."""
    shares, abandoned = np.zeros(len(trainers)), threading.Event()
    in_turn, checkpoints = jax.device_count() > 1, _checkpoints(trainers, data, settings)

    def run(at: int) -> tuple[Ensemble, History]:
        def advance(share: float) -> None:
            if abandoned.is_set():
                raise InterruptedError
            shares[at] = share
            report("Training", float(shares.mean()))

        now, sharing = time.monotonic(), len(trainers) - at if in_turn else 1
        deadline = now + _TRAINING_SHARE * (settings.deadline - now) / sharing
        return trainers[at].train(deadline, checkpoints[at] if checkpoints else None, advance)

    with ThreadPoolExecutor() as pool:
        try:
            trained = list((map if in_turn else pool.map)(run, range(len(trainers))))
        finally:
            abandoned.set()
    for checkpoint in checkpoints:
        checkpoint.discard()
    return tuple(each[0] for each in trained), tuple(each[1] for each in trained)


def _checkpoints(trainers: list[Trainer], data: Dataset, settings: Settings) -> list[Checkpoint]:
    if settings.checkpoint is None or jax.process_index():
        return []
    run = replace(settings, checkpoint=None, max_time=None), jax.device_count()
    digest = hashlib.sha256(repr([*run, *(each.budget[:-1] for each in trainers)]).encode())
    for array in (*data.sample, data.query):
        digest.update(array.tobytes())
    names = (f"{digest.hexdigest()[:16]}-{at}.safetensors" for at in range(len(trainers)))
    return [Checkpoint(Path(settings.checkpoint, name)) for name in names]
