"""Choosing λ by Bayesian optimisation of the held-out log-likelihood, as the paper does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sbnn.distributions import pooled, row_scores
from sbnn.encoding.source import Facts, Source
from sbnn.errors import SbnnError, check_count, muted
from sbnn.estimators import Estimator
from sbnn.estimators.exact import exact_twin
from sbnn.evaluation.arguments import labelled_source, seeded_copy
from sbnn.evaluation.splits import cross_validation
from sbnn.progress import progress_bar
from sbnn.settings import PAPER_KL_WEIGHT, seed_from

_RANGE = (1e-3, 10.0)


@dataclass(frozen=True, eq=False)
class Tuning:
    """`model` is fitted on all rows with the best `kl_weight`. The first trial is the paper's λ."""

    model: Estimator
    kl_weight: float
    trials: pd.DataFrame


def tune(
    data: Any,
    target: str | Sequence[str],
    *,
    model: Estimator | None = None,
    trials: int = 12,
    y_std: str | None = None,
    groups: str | None = None,
    sample_weight: str | None = None,
    censored: str | None = None,
    ignore: Sequence[str] = (),
    verbose: bool = False,
    random_state: Any = 0,
) -> Tuning:
    """Find the `kl_weight` with the best held-out log-likelihood, and fit `model` with it."""
    source = labelled_source(
        data, target, Facts(y_std, groups, sample_weight, censored), ignore, model
    )
    return tune_source(source, model, trials, verbose, random_state)


def tune_source(
    source: Source, model: Estimator | None, trials: int, verbose: bool, random_state: Any
) -> Tuning:
    try:
        import optuna
    except ImportError as error:
        raise SbnnError("Tuning needs Optuna. Install it with: pip install optuna") from error
    seed, count = seed_from(random_state), check_count("trials", trials)
    base = seeded_copy(model, source, seed)

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=4)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial({"kl_weight": PAPER_KL_WEIGHT})
        with progress_bar(verbose) as report, muted():
            # The last fit repeats whatever the trials would warn of.
            for at in range(count):
                report(f"Trial {at + 1} of {count}", at / count)
                trial = study.ask()
                weight = trial.suggest_float("kl_weight", *_RANGE, log=True)
                study.tell(trial, _held_out_ll(base, source, seed, weight))
    finally:
        optuna.logging.set_verbosity(verbosity)
    table = pd.DataFrame([trial.params | {"ll": trial.value} for trial in study.trials])
    best = float(study.best_params["kl_weight"])
    return Tuning(base.set_params(kl_weight=best).fit(source, None), best, table)


def _held_out_ll(model: Estimator, source: Source, seed: int, weight: float) -> float:
    model = exact_twin(model, kl_weight=weight)
    if model.get_params().get("recipe") != "paper":
        fitted = model.fit(source, None).joint_.models
        return sum(each.summary.scores.ll for each in fitted if each.summary.scores)
    # The paper's recipe holds nothing out, so a fifth of the rows is set aside for it.
    rows = source.whole()
    train, test = map(rows.take, cross_validation(rows.size, 5, rows.group, seed)[0])
    own = model.fit(source.of(train), None).model_
    return pooled(row_scores(own.predictive(own.schema.cells_of_typed(test.x)), test)).ll
