"""A contextual bandit by Thompson sampling, beside its linear form.

    python -m benchmarks.bandit [METHOD...]

Each round has a context of three numbers and four arms, whose rewards are far from linear in it.
Regret is the best arm's expected reward less the chosen one's, summed over the rounds.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import sbnn
from benchmarks.records import recorded
from sbnn.shapes import Vector

SEEDS, ROUNDS, NOISE, ARMS = 5, 2000, 0.3, list("ABCD")
Policy = tuple[Callable[[Vector], int], Callable[[Vector, int, float], Any]]


def rewards(context: Vector) -> Vector:
    a, b, c = context
    return np.array([np.sin(3 * a), 2 * a * b, 1 - 2 * (b**2 + c**2), np.cos(4 * c) * abs(a)])


def ours(rng: np.random.Generator) -> Policy:
    model = sbnn.SBNNRegressor(random_state=int(rng.integers(2**31)))

    def rows(context: Vector) -> pd.DataFrame:
        return pd.DataFrame({"arm": ARMS, **dict(zip("abc", context, strict=True))})

    return (
        lambda context: int(model.sample_functions(random_state=rng)(rows(context)).argmax()),
        lambda context, arm, reward: model.update(rows(context).iloc[[arm]], [reward]),
    )


def linear(rng: np.random.Generator) -> Policy:
    """Bayesian linear regression for each arm, which is told the noise."""
    precisions, pulls = np.tile(np.eye(4), (len(ARMS), 1, 1)), np.zeros((len(ARMS), 4))

    def choose(context: Vector) -> int:
        pairs = zip(np.linalg.inv(precisions), pulls, strict=True)
        drawn = [
            rng.multivariate_normal(covariance @ pull, covariance) for covariance, pull in pairs
        ]
        return int(np.argmax(np.array(drawn) @ np.r_[context, 1]))

    def learn(context: Vector, arm: int, reward: float) -> None:
        precisions[arm] += np.outer(row := np.r_[context, 1], row) / NOISE**2
        pulls[arm] += row * reward / NOISE**2

    return choose, learn


METHODS = {"sbnn": ours, "linear": linear}


def play(method: str, seed: int) -> dict[str, float]:
    world, (choose, learn) = (
        np.random.default_rng(seed),
        METHODS[method](np.random.default_rng([seed, 1])),
    )
    regret, started = 0.0, time.process_time()
    for context in world.uniform(-1, 1, (ROUNDS, 3)):
        expected, arm = rewards(context), choose(context)
        learn(context, arm, world.normal(expected[arm], NOISE))
        regret += expected.max() - expected[arm]
    return {"regret": regret, "seconds": (time.process_time() - started) / ROUNDS}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for seed in range(SEEDS):
        for method in sys.argv[1:] or METHODS:
            recorded("bandit", {"method": method, "seed": seed}, play, method, seed)
