"""A table of any length whose true density is known: Friedman's function, with varying noise."""

import numpy as np

from sbnn.shapes import Features, Vector


def large_table(rows: int, seed: int) -> tuple[Features, Vector, Vector]:
    """Inputs, targets, and the true log density of each target."""
    rng = np.random.default_rng(seed)
    X, z = rng.random((rows, 10)), rng.standard_normal(rows)
    mean = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    mean += 10 * X[:, 3] + 5 * X[:, 4]
    std = 0.1 + X[:, 5]
    return X, mean + std * z, -0.5 * (z**2 + np.log(2 * np.pi * std**2))
