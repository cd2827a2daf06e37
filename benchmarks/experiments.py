"""Campaigns, beside BoTorch's noisy log expected improvement (of hypervolume, for two goals).

    python -m benchmarks.experiments [METHOD...]

All methods have the same random starts, and get each round's results at once. Regret is measured on
the true values of the runs: from the best that meets the limits to the best possible or, for two
goals, as the hypervolume that is missing.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import sbnn
from benchmarks.records import recorded
from sbnn.shapes import Features, Values, Vector

SEEDS, STARTS, ROUNDS, BATCH = 10, 10, 10, 4
# The constants of Hartmann's function (Dixon and Szegő, 1978).
HEIGHTS = np.array([1, 1.2, 3, 3.2])
WIDTHS = np.reshape(
    [
        10,
        3,
        17,
        3.5,
        1.7,
        8,
        0.05,
        10,
        17,
        0.1,
        8,
        14,
        3,
        3.5,
        1.7,
        10,
        17,
        8,
        17,
        8,
        0.05,
        10,
        0.1,
        14,
    ],
    (4, 6),
)
CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def hartmann(x: Features) -> Values:
    return np.exp(-np.sum(WIDTHS * (x[:, None] - CENTRES) ** 2, axis=2)) @ HEIGHTS[:, None]


def gramacy(x: Features) -> Values:
    """A goal, and two columns that must stay above zero (Gramacy et al., 2016)."""
    a, b = x.T
    wave = a + 2 * b + 0.5 * np.sin(2 * np.pi * (a**2 - 2 * b)) - 1.5
    return np.c_[-a - b, wave, 1.5 - a**2 - b**2]


def blend(x: Features) -> Values:
    """Four shares, and one of three binders. Each binder has its own best blend, and height."""
    bests = np.array([[0.1, 0.2, 0.3, 0.4], [0.2, 0.1, 0.45, 0.25], [0.35, 0.3, 0.25, 0.1]])
    binder = x[:, -1].astype(int)
    away = x[:, :-1] - bests[binder]
    squares = 8 * np.sum(away**2, axis=1) + 20 * (away[:, 0] - away[:, 2]) ** 2
    return (np.array([0.85, 1, 0.7])[binder] / (1 + squares))[:, None]


def branin_currin(x: Features) -> Values:
    """Less than the usual reference point, which is (18, 6)."""
    (a, b), (u, v) = x.T, (15 * x - [5, 0]).T
    branin = (v - 5.1 * u**2 / (4 * np.pi**2) + 5 * u / np.pi - 6) ** 2
    branin += 10 * (1 - 1 / (8 * np.pi)) * np.cos(u) + 10
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return np.c_[branin, -np.expm1(-0.5 / np.maximum(b, 1e-12)) * ratio]


class Problem(NamedTuple):
    """Inputs run from 0 to 1. One goal is to be raised, and later columns kept above zero; or two
    are to be lowered from a `reference`. With `levels`, the inputs add up to 1, and there is
    a category."""

    function: Callable[[Features], Values]
    inputs: int
    best: float
    noise: float = 0.0
    levels: int = 0
    reference: tuple[float, ...] = ()

    def random(self, rng: np.random.Generator, count: int) -> Features:
        if not self.levels:
            return rng.random((count, self.inputs))
        return np.c_[
            rng.dirichlet(np.ones(self.inputs), count), rng.integers(0, self.levels, count)
        ]

    def regret(self, x: Features) -> float:
        y = self.function(x)
        if not self.reference:
            return self.best - y[(y[:, 1:] >= 0).all(axis=1), 0].max(initial=y[:, 0].min())
        first, second = np.minimum(y[np.argsort(y[:, 0])], self.reference).T
        widths = np.diff(first, append=self.reference[0])
        return self.best - widths @ (self.reference[1] - np.minimum.accumulate(second))


PROBLEMS = {
    "Hartmann-6": Problem(hartmann, 6, 3.32237),
    "Hartmann-6 with noise": Problem(hartmann, 6, 3.32237, noise=0.1),
    "two limits": Problem(gramacy, 2, -0.599788),
    "a mixture and a category": Problem(blend, 4, 1.0, noise=0.01, levels=3),
    "Branin-Currin": Problem(branin_currin, 2, 59.3601, reference=(18, 6)),
}


def ours(problem: Problem, x: Features, y: Values, seed: int) -> Features:
    names, columns = [f"x{at}" for at in range(x.shape[1])], [f"y{at}" for at in range(y.shape[1])]
    inputs: dict[str, Any] = {name: [0, 1] for name in names}
    goals, rules, limits = {"y0": "max"}, [], [f"{name} >= 0" for name in columns[1:]]
    if problem.levels:
        inputs[names[-1]] = {"levels": list(range(problem.levels))}
        rules = [" + ".join(names[:-1]) + " == 1"]
    if problem.reference:
        goals = dict.fromkeys(columns, "min")
        limits = [f"{n} <= {most}" for n, most in zip(columns, problem.reference, strict=True)]
    runs = pd.DataFrame(np.c_[x, y], columns=names + columns)
    return (
        sbnn.Campaign(inputs, goals, rules, limits)
        .suggest(runs, BATCH, seed)[names]
        .to_numpy(float)
    )


def at_random(problem: Problem, x: Features, y: Values, seed: int) -> Features:
    return problem.random(np.random.default_rng([seed, len(x)]), BATCH)


def with_botorch(problem: Problem, x: Features, y: Values, seed: int) -> Features:
    """With its default model, one-hot levels, and the restarts and samples of its tutorials."""
    import torch
    from botorch import models, optim
    from botorch.acquisition import LinearMCObjective, qLogNoisyExpectedImprovement
    from botorch.acquisition.multi_objective import qLogNoisyExpectedHypervolumeImprovement
    from botorch.fit import fit_gpytorch_mll
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    inputs, one_hot = problem.inputs, np.eye(problem.levels)
    x = np.c_[x[:, :-1], one_hot[x[:, -1].astype(int)]] if problem.levels else x
    X, Y = torch.tensor(x), torch.tensor(-y if problem.reference else y)
    model = models.SingleTaskGP(X, Y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    if problem.reference:
        reference = [-own for own in problem.reference]
        gain = qLogNoisyExpectedHypervolumeImprovement(model, reference, X, prune_baseline=True)
    elif y.shape[1] > 1:
        limits = [lambda draws, at=at: -draws[..., at] for at in range(1, y.shape[1])]
        first = LinearMCObjective(torch.eye(y.shape[1], dtype=X.dtype)[0])
        gain = qLogNoisyExpectedImprovement(model, X, objective=first, constraints=limits)
    else:
        gain = qLogNoisyExpectedImprovement(model, X)
    bounds = torch.tensor([[0.0], [1.0]], dtype=X.dtype).repeat(1, x.shape[1])
    if not problem.levels:
        return optim.optimize_acqf(gain, bounds, BATCH, 10, 512)[0].numpy()
    total = [(torch.arange(inputs), torch.ones(inputs, dtype=X.dtype), 1.0)]
    levels = [dict(enumerate(own.tolist(), inputs)) for own in one_hot]
    # With its default chains, drawing the starts would take most of its time.
    within = {"equality_constraints": total, "options": {"n_burnin": 200, "n_thinning": 2}}
    found = optim.optimize_acqf_mixed(gain, bounds, BATCH, 10, levels, 512, **within)
    return np.c_[found[0][:, :inputs], found[0][:, inputs:].argmax(dim=1)]


METHODS = {"sbnn": ours, "BoTorch": with_botorch, "random": at_random}


def campaign(method: str, name: str, seed: int) -> dict[str, float]:
    problem, rng, seconds = PROBLEMS[name], np.random.default_rng(seed), []

    def measured(x: Features) -> Vector:
        return rng.normal(problem.function(x), problem.noise)

    y = measured(x := problem.random(rng, STARTS))
    for _ in range(ROUNDS):
        started = time.process_time()
        new = METHODS[method](problem, x, y, seed)
        seconds.append(time.process_time() - started)
        x, y = np.r_[x, new], np.r_[y, measured(new)]
    return {"regret": float(problem.regret(x)), "seconds": float(np.mean(seconds))}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for seed in range(SEEDS):
        for name in PROBLEMS:
            for method in sys.argv[1:] or METHODS:
                case = {"data": name, "seed": seed, "method": method}
                recorded("experiments", case, campaign, method, name, seed)
