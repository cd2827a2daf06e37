"""Choosing λ by Bayesian optimisation of the held-out log-likelihood, as the paper does."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sbnn.errors import SbnnError, SbnnWarning, check_count
from sbnn.estimator import SBNNRegressor
from sbnn.evaluation.arguments import labelled_rows, seeded_copy
from sbnn.evaluation.splits import cross_validation
from sbnn.fitting.recipes import PAPER_KL_WEIGHT
from sbnn.fitting.settings import seed_from
from sbnn.progress import progress_bar
from sbnn.tables.source import Source, single_source

_RANGE = (1e-3, 10.0)


@dataclass(frozen=True, eq=False)
class Tuning:
    """`model` is fitted on all rows with the best `kl_weight`. `trials` starts with the paper's."""

    model: SBNNRegressor
    kl_weight: float
    trials: pd.DataFrame


def tune(
    data: Any,
    target: str,
    *,
    model: SBNNRegressor | None = None,
    trials: int = 12,
    y_std: str | None = None,
    groups: str | None = None,
    ignore: Sequence[str] = (),
    verbose: bool = False,
    random_state: Any = 0,
) -> Tuning:
    """Find the `kl_weight` with the best held-out log-likelihood, and fit `model` with it."""
    rows, name = labelled_rows(data, target, y_std, groups, ignore)
    return tune_source(single_source(rows, name), model, trials, verbose, random_state)


def tune_source(
    source: Source, model: SBNNRegressor | None, trials: int, verbose: bool, random_state: Any
) -> Tuning:
    try:
        import optuna
    except ImportError as error:
        raise SbnnError("Tuning needs Optuna. Install it with: pip install optuna") from error
    seed, count = seed_from(random_state), check_count("trials", trials)
    base = seeded_copy(model, seed)
    held_out_ll = (
        _out_of_fold(base, source) if base.recipe != "paper" else _validation(base, source, seed)
    )

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=4)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial({"kl_weight": PAPER_KL_WEIGHT})
        with progress_bar(verbose) as report, warnings.catch_warnings():
            # The last fit repeats whatever the trials would warn of.
            warnings.simplefilter("ignore", SbnnWarning)
            for at in range(count):
                report(f"Trial {at + 1} of {count}", at / count)
                trial = study.ask()
                study.tell(trial, held_out_ll(trial.suggest_float("kl_weight", *_RANGE, log=True)))
    finally:
        optuna.logging.set_verbosity(verbosity)
    table = pd.DataFrame(
        [{"kl_weight": t.params["kl_weight"], "ll": t.value} for t in study.trials]
    )
    best = float(study.best_params["kl_weight"])
    return Tuning(base.set_params(kl_weight=best)._fit_source(source), best, table)


def _out_of_fold(model: SBNNRegressor, source: Source) -> Callable[[float], float]:
    return lambda weight: clone(model).set_params(kl_weight=weight)._fit_source(source).scores_.ll


def _validation(model: SBNNRegressor, source: Source, seed: int) -> Callable[[float], float]:
    """The paper's recipe holds nothing out, so a fifth of the rows is set aside for it."""
    rows = source.whole()
    train, test = (
        rows.take(part) for part in cross_validation(len(rows.y), 5, rows.groups, seed)[0]
    )

    def held_out_ll(weight: float) -> float:
        fitted = clone(model).set_params(kl_weight=weight).fit(*train)
        return float(np.mean(fitted.predict_dist(test.table).logpdf(test.y)))

    return held_out_ll
