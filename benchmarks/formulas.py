"""A formula's parameters, and the input behind a reading, beside least squares.

    python -m benchmarks.formulas [SEEDS]

The truth is drawn anew for each seed. Least squares starts from it, and has Wald's intervals.
"""

import sys
import warnings
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, stats

import sbnn
from benchmarks.records import recorded
from sbnn.priors import Formula
from sbnn.shapes import Vector

ROWS, NOISE, UNKNOWNS = (12, 40, 200), 0.03, 20


class Curve(NamedTuple):
    """`true` has the ranges of the truth, and `steep` that of the unknowns."""

    formula: Formula
    function: Callable[..., Vector]
    true: list[tuple[float, float]]
    standards: Vector
    steep: tuple[float, float]


CURVES = {
    "Michaelis-Menten": Curve(
        Formula("top * x / (half + x)", top=(50, 400), half=(0.005, 1)),
        lambda x, top, half: top * x / (half + x),
        [(120, 300), (0.05, 0.2)],
        np.geomspace(0.02, 1.1, 6),
        (0.03, 0.2),
    ),
    "logistic": Curve(
        Formula(
            "low + (top - low) * x^hill / (half^hill + x^hill)",
            low=(-1, 1),
            top=(0.5, 5),
            half=(0.1, 10),
            hill=(0.3, 3),
        ),
        lambda x, low, top, half, hill: low + (top - low) / (1 + (half / x) ** hill),
        [(0, 0.3), (1.5, 3), (0.5, 2), (0.8, 1.6)],
        np.geomspace(0.03, 30, 12),
        (0.4, 2.5),
    ),
    "decay": Curve(
        Formula("start * exp(-rate * x)", start=(10, 1000), rate=(0.01, 3)),
        lambda x, start, rate: start * np.exp(-rate * x),
        [(50, 200), (0.2, 0.5)],
        np.linspace(0, 10, 12),
        (0.7, 4),
    ),
}


def run(name: str, rows: int, seed: int, default: bool = True) -> dict[str, float]:
    (formula, function, true, standards, steep), rng = (
        CURVES[name],
        np.random.default_rng([seed, rows]),
    )
    truth, x = rng.uniform(*np.transpose(true)), np.resize(standards, rows)
    noise, unknowns = NOISE * function(x, *truth).max(), rng.uniform(*steep, UNKNOWNS)
    y, readings = (rng.normal(function(own, *truth), noise) for own in (x, unknowns))

    best, covariance = optimize.curve_fit(function, x, y, truth)
    degrees, grid = rows - len(best), np.linspace(1e-6, x.max(), 20_000)
    score, squares = stats.t.ppf(0.95, degrees), np.sum((y - function(x, *best)) ** 2)
    slopes = optimize.approx_fprime(best, lambda own: function(grid, *own))
    band = score * np.sqrt(squares / degrees + np.sum(slopes @ covariance * slopes, axis=1))
    widths = (
        np.sum(abs(readings[:, None] - function(grid, *best)) < band, axis=1) * np.diff(grid)[0]
    )

    def beside(found: pd.DataFrame, truth: Vector, theirs: Vector, what: str) -> dict[str, float]:
        covered = np.mean((found["lower"] <= truth) & (truth <= found["upper"]))
        ratios = (found["upper"] - found["lower"]).fillna(np.inf) / theirs
        return {f"{what} covered": covered, f"{what} width": np.median(ratios)}

    X = pd.DataFrame({"x": x})
    model = sbnn.SBNNRegressor(prior=formula, random_state=seed).fit(X, y)
    theirs = 2 * score * np.sqrt(covariance.diagonal())
    figures = beside(model.parameters_, truth, theirs, "parameters")
    figures |= beside(sbnn.invert(model, readings, "x"), unknowns, widths, "inverse")
    if default:
        model = sbnn.SBNNRegressor(random_state=seed).fit(X, y)
        figures |= beside(sbnn.invert(model, readings, "x"), unknowns, widths, "default's inverse")
    return figures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for seed, name, rows in product(range(int(sys.argv[1]) if sys.argv[1:] else 100), CURVES, ROWS):
        recorded(
            "formulas",
            {"curve": name, "rows": rows, "seed": seed},
            run,
            name,
            rows,
            seed,
            seed < 20,
        )
