"""The gap and edge splits, each with three seeds and orders of the rows.

python -m benchmarks.shifted
"""

from dataclasses import asdict

import numpy as np

from benchmarks.records import recorded
from sbnn import SBNNRegressor
from sbnn.distributions.scores import score
from sbnn.evaluation import uci
from sbnn.evaluation.splits import SHIFTS, named_split


def run(name: str, shift: str, seed: int) -> dict[str, float]:
    X, y = uci.load_uci(name)
    train, test = named_split(X, y, shift)
    train = np.random.default_rng(seed).permutation(train)
    model = SBNNRegressor(random_state=seed).fit(X[train], y[train])
    return asdict(score(model.predict_dist(X[test]), y[test]))


if __name__ == "__main__":
    for name in uci.SMALL:
        for shift in SHIFTS:
            for seed in range(3):
                case = {"data": name, "split": shift, "seed": seed}
                recorded("shifted", case, run, name, shift, seed)
