"""Whether intervals hold for the function itself, on made-up books of policies with a known truth.

    python -m benchmarks.functions [SEEDS]

The peer is a GLM with the true family, and a line for each number.
"""

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd

import sbnn
from benchmarks.records import recorded

KINDS, ROWS = ("Gaussian", "counts", "amounts"), (50, 500, 10_000)
# The standard deviation of the function, which for counts and amounts is the log mean.
SIGNALS = {"weak": 0.25, "strong": 1.0}
REGIONS, NEW_ROWS, DRAWS = list("ABCDEFGH"), 1500, 400
CHANGES = [{"age": (22, 45)}, {"power": (150, 80)}, {"region": ("A", "B")}, {"urban": (1, 0)}]


def policies(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    columns = {
        "age": rng.uniform(18, 80, rows).round(),
        "power": rng.lognormal(4.6, 0.3, rows).round(),
        "region": rng.choice(REGIONS, rows),
        "urban": rng.integers(2, size=rows),
        "unrelated": rng.normal(size=rows),
    }
    return pd.DataFrame(columns)


class Book:
    """The effects are drawn anew for each seed. The young are riskier, and more so with power."""

    def __init__(self, kind: str, signal: str, rng: np.random.Generator) -> None:
        self.kind, self.rng = kind, rng
        self.regions = dict(zip(REGIONS, rng.normal(0, 0.5, len(REGIONS)), strict=True))
        self.sizes = rng.normal([2, 1.2, 0.4, 0], [0.6, 0.5, 0.4, 0.7])
        raw = self._raw(policies(5000, rng))
        self.centre, self.scale = raw.mean(), SIGNALS[signal] / raw.std()
        self.level = 0.1 if (kind, signal) == ("counts", "weak") else 2.0

    def _raw(self, X: pd.DataFrame) -> np.ndarray:
        young, power = np.exp((18 - X["age"]) / 10), np.log(X["power"] / 100)
        terms = np.c_[young, power, X["urban"], young * power]
        return terms @ self.sizes + X["region"].map(self.regions).to_numpy(float)

    def mean(self, X: pd.DataFrame) -> np.ndarray:
        f = (self._raw(X) - self.centre) * self.scale
        return f if self.kind == "Gaussian" else self.level * np.exp(f)

    def draw(self, X: pd.DataFrame) -> np.ndarray:
        mean = self.mean(X)
        if self.kind == "Gaussian":
            return self.rng.normal(mean, 0.7)
        return self.rng.poisson(mean) if self.kind == "counts" else self.rng.gamma(2, mean / 2)


def segments(X: pd.DataFrame) -> np.ndarray:
    """A row of weights for each segment's mean."""
    members = [X["age"] < 25, X["age"].between(35, 50), X["age"] > 70, X["power"] > 140]
    members += [X["power"] < 75, X["urban"] == 1, *(X["region"] == each for each in REGIONS[:4])]
    return np.array([each / each.sum() for each in members])


def glm(kind: str, X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame) -> np.ndarray:
    import statsmodels.api as sm

    def design(X: pd.DataFrame) -> np.ndarray:
        regions = np.equal.outer(X["region"].to_numpy(str), REGIONS)
        return np.c_[X.drop(columns="region"), regions]

    log = sm.families.links.Log()
    families = sm.families.Gaussian(), sm.families.Poisson(), sm.families.Gamma(log)
    # With few rows it may lack a region, or fail to converge.
    with warnings.catch_warnings(action="ignore"):
        return sm.GLM(y, design(X), families[KINDS.index(kind)]).fit().predict(design(new))


def run(kind: str, rows: int, signal: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([seed, rows, KINDS.index(kind), list(SIGNALS).index(signal)])
    book, X, new = Book(kind, signal, rng), policies(rows, rng), policies(NEW_ROWS, rng)
    y, truth, weights = book.draw(X), book.mean(new), segments(new)
    model = sbnn.SBNNRegressor(random_state=seed).fit(X, y)

    low, high = np.quantile(weights @ model.sample_functions(DRAWS, 0)(new), [0.05, 0.95], axis=1)
    inside, held = (low <= weights @ truth) & (weights @ truth <= high), []
    for ((column, values),) in map(dict.items, CHANGES):
        changed, baseline = (new[:16].assign(**{column: value}) for value in values)
        found = sbnn.contrast(model, changed, baseline)
        true = book.mean(changed) - book.mean(baseline)
        held.append(np.mean((found["lower"] <= true) & (true <= found["upper"])))
    errors = (np.mean((mean - truth) ** 2) for mean in (model.predict(new), glm(kind, X, y, new)))
    figures = {"segments": inside.mean(), "contrasts": np.mean(held)}
    return figures | {"error over the GLM's": np.divide(*errors) ** 0.5}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seeds = int(sys.argv[1]) if sys.argv[1:] else 10
    for seed, kind, rows, signal in product(range(seeds), KINDS, ROWS, SIGNALS):
        case = {"kind": kind, "rows": rows, "signal": signal, "seed": seed}
        recorded("functions", case, run, kind, rows, signal, seed)
