import numpy as np
import pandas as pd

from sbnn import SBNNRegressor
from sbnn.encoding.learning import learn_schema


def quick(**settings):
    """A few steps: enough to put every part of the model to work."""
    return SBNNRegressor(**{"max_steps": 100, "random_state": 0, **settings})


def prior_alone(**settings):
    return quick(max_steps=0, **settings)


def wave(rows=200, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, (rows, 1))
    return x, np.sin(2 * x[:, 0]) + noise * rng.standard_normal(rows)


def plant(rows=200, seed=0):
    """A table with a number that matters, one that does not, levels and dates."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "load": rng.uniform(100, 5000, rows).round(2),
            "age": rng.integers(1, 366, rows),
            "site": rng.choice(["North", "South", "Côte"], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 12, rows) * 5, "D"),
        }
    )
    y = X["load"] / 500 + 3 * (X["site"] == "South") + 0.3 * rng.standard_normal(rows)
    return X, y.round(3).rename("output")


def covered(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage).T
    return np.mean((lower <= y) & (y <= upper))


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2))


def schema_of(X):
    frame = pd.DataFrame(X).rename(columns=lambda at: f"x{at}")
    return learn_schema(frame, {}, "array", warp=False)
