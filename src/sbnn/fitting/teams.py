"""Setting up the teams of networks, and training them side by side."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np

from sbnn.fitting.groundwork import Groundwork
from sbnn.fitting.recipes import Kind, Recipe
from sbnn.fitting.shuffle import Shuffled
from sbnn.inference.checkpoints import Checkpoint
from sbnn.inference.measurement import MARGIN, Bank, BatchAndBox, Sampler
from sbnn.inference.selbo import Batch
from sbnn.inference.training import STEPS_PER_CALL, Team
from sbnn.networks.base import Ensemble, Inputs
from sbnn.numerics.hats import Hats
from sbnn.shapes import Positions, Vector

_HATTED_COLUMNS = 24
_CHECKED_ROWS = 1000
# A team whose squared error is this many times the prior's after its pilot will not catch up.
_HOPELESS = 50.0


def build_teams(ground: Groundwork, rows: Shuffled, recipe: Recipe, seed: int) -> list[Team]:
    rng = np.random.default_rng([seed, 2])
    checked = [own[:_CHECKED_ROWS] for own in held_out_rows(ground, recipe.members)]
    prior_error = _error(ground, checked, [ground.held_out.mean[own] for own in checked])

    def held_out_error(ensemble: Ensemble) -> float:
        x = ground.data.features
        return _error(
            ground, checked, [ensemble.member(m)(x[own]).mean[0] for m, own in enumerate(checked)]
        )

    sampler = _sampler(ground, recipe, rng)
    return [
        Team(
            kind.method,
            _inputs(ground, kind, recipe),
            recipe.members,
            partial(_batches, ground, rows, recipe, seed + at),
            sampler,
            recipe.steps,
            recipe.learning_rate,
            recipe.kl_weight,
            seed + at,
            held_out_error if recipe.folds else None,
            np.inf if recipe.networks_alone else _HOPELESS * prior_error,
        )
        for at, kind in enumerate(recipe.kinds if recipe.steps else ())
    ]


def train_teams(
    teams: list[Team],
    time_left: Callable[[int], float],
    checkpoints: list[Checkpoint | None],
    report: Callable[[float], None],
) -> list[Ensemble]:
    """In threads, as one team keeps about one core busy. `time_left(n)` is the deadline for one
    of `n` teams in a row: across devices they take turns, lest their collectives interleave."""
    shares, abandoned = np.zeros(len(teams)), threading.Event()
    in_turn = jax.device_count() > 1

    def train(at: int) -> Ensemble:
        def advance(share: float) -> None:
            if abandoned.is_set():
                raise InterruptedError
            shares[at] = share
            report(float(shares.mean()))

        return teams[at].train(
            time_left(len(teams) - at if in_turn else 1), checkpoints[at], advance
        )

    if in_turn:
        return [train(at) for at in range(len(teams))]
    with ThreadPoolExecutor() as pool:
        try:
            return list(pool.map(train, range(len(teams))))
        finally:
            abandoned.set()


def held_out_rows(ground: Groundwork, members: int) -> list[Positions]:
    """The fair rows of the sample that each member never sees."""
    return [
        np.flatnonzero(ground.fair & (ground.fold == m % ground.folds.count))
        for m in range(members)
    ]


def _error(ground: Groundwork, rows: list[Positions], means: list[Vector]) -> float:
    at = np.concatenate(rows)
    miss = np.concatenate(means) - ground.data.y[at]
    known = ground.data.known_variance[at] / ground.prior.noise_variance
    # A prediction beyond the bound is right for a target on it.
    return float(np.mean(miss**2 * (miss * ground.side[at] <= 0) / (1 + known)))


def _sampler(ground: Groundwork, recipe: Recipe, rng: np.random.Generator) -> Sampler:
    if not recipe.folds:
        return BatchAndBox(
            ground.region, ground.prior, vars(recipe.kinds[0].method.network)["samples"]
        )
    weights = ground.held_out.fold_weights[:, np.arange(recipe.members) % ground.folds.count]
    gamma = max(ground.prior.noise_variance, 1e-3)
    return Bank.build(rng, ground.region, ground.conditioned, weights, gamma)


def _inputs(ground: Groundwork, kind: Kind, recipe: Recipe) -> Inputs:
    relevance, x = ground.prior.relevance, ground.data.features
    values = np.flatnonzero(ground.region.continuous)
    hatted = values[np.argsort(-relevance[values], kind="stable")][
        : _HATTED_COLUMNS * bool(kind.knots)
    ]
    hats = Hats.at_quantiles(x[:, hatted], kind.knots)
    if not recipe.folds:
        anywhere = np.full(x.shape[1], np.inf)
        return Inputs(
            -anywhere,
            anywhere,
            np.ones(x.shape[1]),
            hatted,
            hats,
            np.sqrt(ground.prior.noise_variance),
        )
    scales = np.sqrt(np.maximum(relevance, 0.01))
    return Inputs(*ground.region.box(2 * MARGIN), scales, hatted, hats, np.array(1e-3))


def _batches(ground: Groundwork, rows: Shuffled, recipe: Recipe, seed: int, call: int) -> Batch:
    """This host's share of the batches for one call, which divides evenly among its devices."""
    size = jax.local_device_count() * -(-recipe.batch_size // jax.device_count())
    count = STEPS_PER_CALL * size
    records = np.random.default_rng([seed, call, 3]).permutation(rows.window(call * count, count))
    x = ground.schema.features(records[:, :-4]).reshape(STEPS_PER_CALL, size, -1)
    y, known_variance, side, fold = records[:, -4:].T.reshape(4, STEPS_PER_CALL, size)
    spared = np.arange(recipe.members) % ground.folds.count if recipe.folds else np.array([-1])
    bounded = np.isfinite([ground.link.lower, ground.link.upper]).any()
    return Batch(x, y, known_variance, side if bounded else None, fold[:, None] != spared[:, None])
