"""Totals by segment on made-up books of policies, beside a GLM of the true form with a bootstrap.

python -m benchmarks.totals [SEEDS]
"""

import sys
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.api as sm

import sbnn
from benchmarks.functions import REGIONS, Book, policies
from benchmarks.records import recorded
from sbnn.shapes import Values, Vector

KINDS, ROWS, NEW_ROWS, DRAWS = ("counts", "amounts"), 3000, 8000, 200
# Of an amount's logarithm. The largest amount in a hundred is five times the mean or more.
SPREAD = 1.0


def outcomes(book: Book, X: pd.DataFrame) -> Vector:
    mean = book.mean(X) * X["years"].to_numpy()
    if book.kind == "counts":
        return book.rng.poisson(mean)
    return mean * book.rng.lognormal(-(SPREAD**2) / 2, SPREAD, len(X))


def bootstrap(kind: str, X: pd.DataFrame, y: Vector, new: pd.DataFrame) -> Values:
    """Draws for the new rows: from a refit on resampled rows, plus noise."""

    def design(X: pd.DataFrame) -> Values:
        young, power = np.exp((18 - X["age"]) / 10), np.log(X["power"] / 100)
        regions = np.equal.outer(X["region"].to_numpy(str), REGIONS)
        return np.c_[young, power, X["urban"], young * power, regions]

    family = (
        sm.families.Poisson() if kind == "counts" else sm.families.Gamma(sm.families.links.Log())
    )
    rng, x, later, years, draws = np.random.default_rng(0), design(X), design(new), X["years"], []
    for rows in rng.integers(len(y), size=(DRAWS, len(y))):
        fit = sm.GLM(y[rows], x[rows], family, exposure=years.to_numpy()[rows]).fit()
        mean, ratios = np.exp(later @ fit.params) * new["years"].to_numpy(), y[rows] / fit.mu
        draws.append(rng.poisson(mean) if kind == "counts" else mean * rng.choice(ratios, len(new)))
    return np.transpose(draws)


def books(kind: str, seed: int, new_rows: int) -> tuple[Book, pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    book = Book(kind, "weak" if seed % 2 else "strong", rng)
    X, new = (policies(n, rng).assign(years=rng.uniform(0.2, 1, n)) for n in (ROWS, new_rows))
    return book, X, new


def run(kind: str, seed: int) -> dict[str, float]:
    book, X, new = books(kind, seed, NEW_ROWS)
    y, later = outcomes(book, X), pd.Series(outcomes(book, new))
    model = sbnn.SBNNRegressor(exposure="years", random_state=seed).fit(X, y)
    ages = pd.cut(new["age"], [0, 25, 40, 60, 99], labels=False).to_numpy()
    slicings = new["region"].to_numpy(), ages, np.zeros(len(new))
    draws, truths, ours, theirs = pd.DataFrame(bootstrap(kind, X, y, new)), [], [], []
    for labels in slicings:
        truths += [*later.groupby(labels).sum()]
        ours += [*sbnn.total(model, new, labels)[["lower", "upper"]].to_numpy()]
        theirs += [*np.quantile(draws.groupby(labels).sum(), [0.05, 0.95], axis=1).T]
    covered = [
        np.mean(np.ptp(np.c_[own, truths], axis=1) == np.ptp(own, axis=1)) for own in (ours, theirs)
    ]
    width = np.exp(np.mean(np.log(np.diff(ours) / np.diff(theirs))))
    return {"covered": covered[0], "the GLM covers": covered[1], "width over the GLM's": width}


def speed(kind: str) -> dict[str, float]:
    book, X, new = books(kind, 0, 1_000_000)
    model = sbnn.SBNNRegressor(exposure="years", random_state=0).fit(X, outcomes(book, X))
    clock = [time.perf_counter()]
    model.predict(new)
    clock.append(time.perf_counter())
    sbnn.total(model, new, by="region")
    return {"predict": clock[1] - clock[0], "total": time.perf_counter() - clock[1]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for kind in KINDS:
        recorded("totals_speed", {"kind": kind}, speed, kind)
    for seed, kind in product(range(int(sys.argv[1]) if sys.argv[1:] else 20), KINDS):
        recorded("totals", {"kind": kind, "seed": seed}, run, kind, seed)
