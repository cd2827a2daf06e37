"""What each part of the default is worth.

    python -m benchmarks.ablation

A variant replaces one constant or stage. Those that leave training alone reuse its networks.
"""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import real_tables
from benchmarks.records import recorded
from benchmarks.suite import Fold, folds
from sbnn.estimators.exact import ExactRegressor
from sbnn.evaluation import uci
from sbnn.evaluation.splits import SHIFTS, Split, named_split, standard_split
from sbnn.fitting import calibration, networks, stacking
from sbnn.likelihoods import Gaussians
from sbnn.processes.independent import together
from sbnn.recipes import default
from sbnn.shapes import Vector
from sbnn.training.measurement import fixed_sets

FEW_ROWS = 60


def sets_under_the_prior(rng: Any, region: Any, posterior: Any, means: Any, *rest: Any) -> Any:
    priors = tuple(each.prior for each in getattr(posterior, "parts", [posterior]))
    return fixed_sets(rng, region, together(priors), lambda x: 0 * means(x), *rest)


def networks_alone(conditioned: Any, ensembles: Any, final: Any, members: int, stated: bool) -> Any:
    """The first ensemble in place of the prior, blended evenly with any second. Any levels keep
    their random effects."""
    by_member, half = conditioned.data.held_out(members), np.full(len(ensembles) - 1, 0.5)
    first = stacking.out_of_fold(ensembles[0], conditioned.data.rows.x, by_member)
    at, (mean, variance) = np.concatenate(by_member), map(np.copy, conditioned.held_out)
    mean[at], variance[at] = first.mean[0], np.sum(first.factors[0] ** 2, axis=-1)
    alone = conditioned._replace(posterior=final[0], held_out=Gaussians(mean, variance))
    plain = {"ENSEMBLE_GAIN": 1.0, "INFLATION": 1.0, "FADE": np.inf}
    with patch.multiple(stacking, **plain, _shares=lambda *_: (half, half)):
        return stacking.stack(alone, ensembles[1:], final[1:], members, stated)


def without_optimism(conditioned: Any, stacked: Any, likelihoods: Any, optimism: Vector) -> Any:
    return calibration.calibrate(conditioned, stacked, likelihoods, optimism**0)


def prior_alone(conditioned: Any, ensembles: Any, final: Any, members: int, stated: bool) -> Any:
    return stacking.stack(conditioned, (), (), members, stated)


def fixed_factor(at: int) -> list[tuple[Any, str, Any]]:
    return [(calibration, "FACTOR_SPREADS", calibration.FACTOR_SPREADS * (np.arange(2) != at))]


TRAINING = {
    "no KL": [(default, "PAPER_KL_WEIGHT", 0.0)],
    "KL to the prior itself, β = 0": [
        (networks, "fixed_sets", sets_under_the_prior),
        (networks, "BETA", 0.0),
    ],
}
AFTERWARDS = {
    "prior alone": [(default, "stack", prior_alone)],
    "networks alone": [(default, "stack", networks_alone)],
    "no ensemble gain": [(stacking, "ENSEMBLE_GAIN", 1.0)],
    "no optimism": [(default, "calibrate", without_optimism)],
    "no variance factor": fixed_factor(0),
    "no gap factor": fixed_factor(1),
    "no inflation": [(stacking, "INFLATION", 1.0)],
    "no fade": [(stacking, "FADE", np.inf)],
}
VARIANTS = {"whole": [], **TRAINING, **AFTERWARDS}
# These regimes have every variant, and the larger tables the main ones.
REGIMES = ("standard", "small", "few rows", *SHIFTS)
MAIN = ("whole", "prior alone", "networks alone", "no KL")


def cases() -> Iterator[tuple[str, str, Fold]]:
    for name in uci.SMALL:
        X, y = uci.load_uci(name)
        train, test = standard_split(len(y), 0)
        few = Split(train[:FEW_ROWS], np.r_[test, train[FEW_ROWS:]])
        splits = {"standard": Split(train, test), "few rows": few}
        for regime, split in (splits | {each: named_split(X, y, each) for each in SHIFTS}).items():
            parts = ((pd.DataFrame(X[at]), pd.Series(y[at])) for at in split)
            yield name, regime, Fold(*chain(*parts))
    for kind, tables in real_tables.KINDS.items():
        for name, table in tables.items():
            yield name, kind, next(folds(table))[1]


def run(variant: str, fold: Fold, kept: dict) -> dict[str, float]:
    def once(stage: Any) -> Any:
        def remembered(*arguments: Any) -> Any:
            if stage not in kept:
                kept[stage] = stage(*arguments)
            return kept[stage]

        return remembered

    shared = [(default, "_prior"), (default, "_conditioned")]
    shared += [] if variant in TRAINING else [(networks, "train")]
    with ExitStack() as stack:
        for module, name in shared:
            stack.enter_context(patch.object(module, name, once(getattr(module, name))))
        for change in VARIANTS[variant]:
            stack.enter_context(patch.object(*change))
        model = ExactRegressor(random_state=0).fit(fold.X, fold.y)
    predictive, y = model.predict_dist(fold.X_test), fold.y_test.to_numpy(float)
    predicted = predictive.mean(), predictive.ppf(real_tables.LEVELS[:, None])
    return real_tables.scores(fold, predicted) | {"ll": predictive.logpdf(y).mean()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, regime, fold in cases():
        kept: dict = {}
        for variant in VARIANTS if regime in REGIMES else MAIN:
            case = {"data": name, "regime": regime, "variant": variant}
            recorded("ablation", case, run, variant, fold, kept)
