"""The stages of a fit, in order: sample, schema, prior, networks, calibration."""

import hashlib
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from sbnn.errors import InputError
from sbnn.fitting import target
from sbnn.fitting.assembly import assemble_model
from sbnn.fitting.groundwork import Groundwork, lay_groundwork
from sbnn.fitting.recipes import RECIPES, Recipe
from sbnn.fitting.sample import Sample, merge, survey, tickets
from sbnn.fitting.settings import Report, Settings
from sbnn.fitting.shuffle import InMemory, OnDisk, Records, Shuffled
from sbnn.fitting.teams import build_teams, train_teams
from sbnn.inference import devices
from sbnn.inference.checkpoints import Checkpoint
from sbnn.model.model import Model
from sbnn.networks.base import Ensemble
from sbnn.tables.leaks import warn_of_leaks
from sbnn.tables.schema import Schema
from sbnn.tables.source import Source

_QUERY_ROWS = 5000
_TRAINING_SHARE = 0.8
_FEW_GROUPS = 500


@devices.lost_hosts_named()
def fit_model(source: Source, X_query: Any, settings: Settings, report: Report) -> Model:
    deadline = time.monotonic() + (settings.max_time or np.inf)
    report("Reading the rows", 0)
    sample = _gather_sample(source, settings)
    recipe = _recipe(settings, sample)
    warp = settings.prior is None and bool(recipe.folds)
    schema = Schema.learn(sample.rows.table, source.spellings, source.form, warp)
    rng = np.random.default_rng([settings.seed, 0])
    query = (
        schema.typical[:0]
        if X_query is None
        else rng.permutation(schema.cells(X_query))[:_QUERY_ROWS]
    )

    # The matrices are small, and one thread gives the same digits on any number of cores.
    with threadpool_limits(1, "blas"):
        report("Fitting the prior", 0)
        ground = _on_first_host(lambda: lay_groundwork(sample, schema, query, settings, recipe))
        warn_of_leaks(schema, ground.cells, ground.y, sample.total)
        ensembles = _train(source, sample, ground, settings, recipe, deadline, report)
        report("Calibrating", 0)
        return _on_first_host(
            lambda: assemble_model(source.target, sample, ground, ensembles, settings, recipe)
        )


def _gather_sample(source: Source, settings: Settings) -> Sample:
    def own() -> Sample:
        def check(y: np.ndarray) -> None:
            target.check_range(y, *settings.bounds)

        if sample := survey(source.chunks(), settings.seed, jax.process_index(), check):
            return sample
        raise InputError("There are no rows to fit (0 samples).")

    samples = devices.gather(own)
    if len({sample.layout for sample in samples}) > 1:
        raise InputError(
            "The hosts' tables differ in their columns, or in which of those are numbers."
        )
    sample = merge(samples)
    if sample.total < 2:
        raise InputError("A fit needs at least 2 rows to judge its error, and got 1 sample.")
    return sample


def _recipe(settings: Settings, sample: Sample) -> Recipe:
    choose = settings.recipe if callable(settings.recipe) else RECIPES[settings.recipe]
    recipe = choose(sample.total)
    if recipe.members < recipe.folds and len(np.unique(sample.keys)) < _FEW_GROUPS:
        # Every group must be held out by some member, or too few are left to calibrate on.
        recipe = replace(recipe, members=5, folds=5)
    given = {name: getattr(settings, name) for name in ("kl_weight", "batch_size", "learning_rate")}
    given["steps"] = settings.max_steps
    recipe = replace(recipe, **{name: value for name, value in given.items() if value is not None})
    if not recipe.folds:
        refusals = {
            "has Gaussian noise only": settings.likelihood not in ("auto", "gaussian"),
            "needs max_steps of at least 1": not recipe.steps,
            "runs on one host": jax.process_count() > 1,
        }
        for refusal in (words for words, applies in refusals.items() if applies):
            raise InputError(f"The paper's recipe {refusal}. The default recipe has no such limit.")
    return recipe


def _train(
    source: Source,
    sample: Sample,
    ground: Groundwork,
    settings: Settings,
    recipe: Recipe,
    deadline: float,
    report: Report,
) -> list[Ensemble]:
    if not recipe.steps:
        return []

    def time_left(teams: int) -> float:
        return time.monotonic() + _TRAINING_SHARE * (deadline - time.monotonic()) / teams

    with tempfile.TemporaryDirectory(prefix="sbnn-") as folder:
        report("Shuffling the rows", 0)
        shuffled: list[Shuffled] = []
        devices.gather(
            lambda: shuffled.append(_shuffle(source, sample, ground, settings.seed, Path(folder)))
        )
        teams = build_teams(ground, shuffled[0], recipe, settings.seed)
        checkpoints = _checkpoints(sample, ground, settings, recipe)
        ensembles = train_teams(
            teams, time_left, checkpoints, lambda share: report("Training", share)
        )
    for checkpoint in filter(None, checkpoints):
        checkpoint.discard()
    return ensembles


def _shuffle(
    source: Source, sample: Sample, ground: Groundwork, seed: int, folder: Path
) -> Shuffled:
    host, hosts = jax.process_index(), jax.process_count()
    if sample.uniform == sample.total:
        return InMemory(ground.records(sample.rows, sample.keys)[host::hosts])

    def records() -> Iterator[Records]:
        start = 0
        for chunk in source.chunks():
            keys = (
                tickets(start, len(chunk.y), seed, host) if chunk.groups is None else chunk.groups
            )
            start += len(chunk.y)
            yield ground.records(chunk, keys)

    return OnDisk(folder, records(), (sample.counts[host], ground.cells.shape[1] + 4), seed)


def _checkpoints(
    sample: Sample, ground: Groundwork, settings: Settings, recipe: Recipe
) -> list[Checkpoint | None]:
    if settings.checkpoint is None or jax.process_index():
        return [None] * len(recipe.kinds)
    run = (
        sample.counts,
        replace(settings, checkpoint=None, max_time=None),
        recipe.steps,
        jax.device_count(),
    )
    digest = hashlib.sha256(repr(run).encode())
    for array in (ground.cells, ground.y, ground.fold, sample.rows.y_std, ground.region.query):
        digest.update(array.tobytes())
    folder = Path(settings.checkpoint)
    return [
        Checkpoint(folder / f"{digest.hexdigest()[:16]}-{at}.safetensors")
        for at in range(len(recipe.kinds))
    ]


def _on_first_host(work: Callable[[], Any]) -> Any:
    """Done once and sent to the others, since hosts can differ in their last digits."""
    return devices.gather(lambda: None if jax.process_index() else work())[0]
