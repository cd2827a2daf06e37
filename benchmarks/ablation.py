"""What each part of the default is worth.

    python -m benchmarks.ablation

A variant replaces one constant or stage. Those that leave training alone reuse its networks.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import real_tables
from benchmarks.records import recorded
from sbnn import SBNNRegressor
from sbnn.evaluation import uci
from sbnn.evaluation.splits import SHIFTS, Split, named_split, standard_split
from sbnn.fitting import calibration, networks, stacking
from sbnn.inference.measurement import fixed_sets
from sbnn.predictive import ScaleMixture
from sbnn.predictive.scores import score
from sbnn.processes.base import Marginals
from sbnn.processes.blend import combine
from sbnn.recipes import default
from sbnn.shapes import Vector

FEW_ROWS = 60


def sets_under_the_prior(rng: Any, region: Any, posterior: Any, means: Any, *rest: Any) -> Any:
    return fixed_sets(rng, region, posterior.prior, lambda x: 0 * means(x), *rest)


def networks_alone(baseline: Any, ensembles: Any, members: int, stated: bool) -> stacking.Stacked:
    """The second ensemble, blended evenly with the first in place of the prior."""
    whole, half = stacking.stack(baseline, ensembles, members, stated), np.array([0.5])
    by_member, x = baseline.data.held_out(members), baseline.data.rows.x
    first, second = (stacking.out_of_fold(ensemble, x, by_member) for ensemble in ensembles)
    own = Marginals.of(first.mean[0], np.sum(first.factors[0] ** 2, axis=-1))
    parts = {"base": ensembles[0], "ensembles": ensembles[1:], "noise_shares": 2 * half}
    blend = replace(whole.process, shares=half, fade_rate=0 * whole.process.low, **parts)
    held_out = combine(own, [second], half, 2 * half)
    tested = np.quantile(held_out.variance, 0.95) + baseline.noise_variance[0]
    return stacking.Stacked(blend, whole.at, held_out, tested)


def without_optimism(baseline: Any, stacked: Any, likelihoods: Any, optimism: Vector) -> Any:
    return calibration.calibrate(baseline, stacked, likelihoods, optimism**0)


def prior_alone(baseline: Any, ensembles: Any, members: int, stated: bool) -> stacking.Stacked:
    return stacking.stack(baseline, (), members, stated)


def fixed_factor(at: int) -> list[tuple[Any, str, Any]]:
    free = np.arange(2) != at
    return [
        (calibration, "FACTOR_MEDIANS", calibration.FACTOR_MEDIANS**free),
        (calibration, "FACTOR_SPREADS", calibration.FACTOR_SPREADS * free),
    ]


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
    "no heavy tails": [(calibration, "HEAVY_TAILS", ScaleMixture())],
    "no caution": [(stacking, "CAUTION", 1.0)],
    "no fade": [(stacking, "FADE", np.inf)],
}
VARIANTS = {"whole": [], **TRAINING, **AFTERWARDS}


def cases() -> Iterator[tuple[str, str, int, pd.DataFrame, Vector, Split]]:
    for name in uci.SMALL:
        X, y = uci.load_uci(name)
        train, test = standard_split(len(y), 0)
        few = Split(train[:FEW_ROWS], np.r_[test, train[FEW_ROWS:]])
        yield name, "standard", 0, pd.DataFrame(X), y, Split(train, test)
        yield name, "few rows", 0, pd.DataFrame(X), y, few
        for shift in SHIFTS:
            yield name, shift, 0, pd.DataFrame(X), y, named_split(X, y, shift)
    for name in real_tables.ABLATED:
        X, y = real_tables.load_table(name)
        tested = np.arange(len(y)) % 4 == 0
        yield name, "tables", 0, X, y, Split(np.flatnonzero(~tested), np.flatnonzero(tested))


def run(variant: str, X: pd.DataFrame, y: Vector, split: Split, kept: dict) -> dict[str, float]:
    def once(stage: Any) -> Any:
        def remembered(*arguments: Any) -> Any:
            if stage not in kept:
                kept[stage] = stage(*arguments)
            return kept[stage]

        return remembered

    shared = [(default, "fit_prior"), (default, "check_optimism")]
    shared += [] if variant in TRAINING else [(networks, "train")]
    with ExitStack() as stack:
        for module, name in shared:
            stack.enter_context(patch.object(module, name, once(getattr(module, name))))
        for change in VARIANTS[variant]:
            stack.enter_context(patch.object(*change))
        model = SBNNRegressor(random_state=0).fit(X.iloc[split.train], y[split.train])
    return asdict(score(model.predict_dist(X.iloc[split.test]), y[split.test]))


if __name__ == "__main__":
    for name, regime, index, X, y, split in cases():
        kept: dict = {}
        for variant in VARIANTS:
            case = {"data": name, "regime": regime, "split": index, "variant": variant}
            recorded("ablation", case, run, variant, X, y, split, kept)
