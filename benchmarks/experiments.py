"""Choosing experiments, beside random search and BoTorch's batch log expected improvement.

    python -m benchmarks.experiments [METHOD...]

All methods minimise over one pool of candidates from the same starts. Regret is the distance
from the best row tried to the best in the pool.
"""

import sys
import time
import warnings

import numpy as np
from scipy.stats import qmc

import sbnn
from benchmarks.records import recorded
from sbnn.evaluation.uci import load_uci
from sbnn.shapes import Features, Positions, Vector

SEEDS, STARTS, ROUNDS, BATCH, POOL = 10, 10, 8, 5, 2048


def pool(problem: str, seed: int) -> tuple[Features, Vector]:
    """Distinct candidates in the unit cube, and the value to minimise."""
    if problem in ("concrete", "energy"):
        X, y = load_uci(problem)
        X, first = np.unique(X, axis=0, return_index=True)
        # The strongest concrete, and the building with the least heating load.
        return (X - X.min(axis=0)) / np.ptp(X, axis=0), y[first] * (
            -1 if problem == "concrete" else 1
        )
    import torch
    from botorch.test_functions import Branin, Hartmann

    function = Branin() if problem == "branin" else Hartmann(dim=6)
    X, (low, high) = qmc.Sobol(function.dim, rng=seed).random(POOL), function.bounds.numpy()
    return X, function(torch.tensor(low + (high - low) * X)).numpy()


def ours(X: Features, y: Vector, candidates: Features, seed: int) -> Positions:
    return sbnn.suggest(
        sbnn.SBNNRegressor(random_state=seed).fit(X, y), candidates, BATCH, "min", random_state=seed
    )


def at_random(X: Features, y: Vector, candidates: Features, seed: int) -> Positions:
    return np.random.default_rng([seed, len(y)]).choice(len(candidates), BATCH, replace=False)


def with_botorch(X: Features, y: Vector, candidates: Features, seed: int) -> Positions:
    import torch
    from botorch.acquisition import qLogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf_discrete
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    model = SingleTaskGP(torch.tensor(X), torch.tensor(-y[:, None]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    chosen, _ = optimize_acqf_discrete(
        qLogExpectedImprovement(model, -y.min()), BATCH, torch.tensor(candidates)
    )
    return np.array([abs(candidates - row).sum(axis=1).argmin() for row in chosen.numpy()])


METHODS = {"sbnn": ours, "random": at_random, "BoTorch": with_botorch}


def campaign(method: str, problem: str, seed: int) -> dict[str, float]:
    X, y = pool(problem, seed)
    tried, started = (
        np.random.default_rng(seed).choice(len(y), STARTS, replace=False),
        time.process_time(),
    )
    for _ in range(ROUNDS):
        left = np.setdiff1d(np.arange(len(y)), tried)
        tried = np.r_[tried, left[METHODS[method](X[tried], y[tried], X[left], seed)]]
    return {
        "regret": float(y[tried].min() - y.min()),
        "seconds": (time.process_time() - started) / ROUNDS,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for problem in ("branin", "hartmann-6", "concrete", "energy"):
        for seed in range(SEEDS):
            for method in sys.argv[1:] or METHODS:
                recorded(
                    "experiments",
                    {"data": problem, "seed": seed, "method": method},
                    campaign,
                    method,
                    problem,
                    seed,
                )
