"""What each part is worth: the KL term, the prior and the networks.

python -m benchmarks.ablation
"""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from benchmarks.records import recorded
from sbnn import SBNNRegressor
from sbnn.evaluation import uci
from sbnn.evaluation.splits import SHIFTS, Split, named_split, standard_split
from sbnn.fitting import recipes
from sbnn.predictive.scores import score
from sbnn.shapes import Features, Vector

FEW_ROWS = 60


def networks_alone(rows: int) -> recipes.Recipe:
    return replace(recipes.default(rows), networks_alone=True)


VARIANTS: dict[str, dict[str, Any]] = {
    "whole": {},
    "whole, no KL": {"kl_weight": 0.0},
    "prior alone": {"max_steps": 0},
    "networks alone": {"recipe": networks_alone},
    "networks alone, no KL": {"recipe": networks_alone, "kl_weight": 0.0},
}


def regimes(X: Features, y: Vector) -> Iterator[tuple[str, int, Split]]:
    for index in range(2):
        train, test = standard_split(len(y), index)
        yield "standard", index, Split(train, test)
        yield "few rows", index, Split(train[:FEW_ROWS], np.r_[test, train[FEW_ROWS:]])
    for shift in SHIFTS:
        yield shift, 0, named_split(X, y, shift)


def run(settings: dict[str, Any], X: Features, y: Vector, split: Split) -> dict[str, float]:
    model = SBNNRegressor(random_state=0, **settings).fit(X[split.train], y[split.train])
    return asdict(score(model.predict_dist(X[split.test]), y[split.test]))


if __name__ == "__main__":
    for name in uci.SMALL:
        X, y = uci.load_uci(name)
        for regime, index, split in regimes(X, y):
            for variant, settings in VARIANTS.items():
                case = {"data": name, "regime": regime, "split": index, "variant": variant}
                recorded("ablation", case, run, settings, X, y, split)
