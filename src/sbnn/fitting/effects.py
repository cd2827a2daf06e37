"""Fitting a random effect for each of many levels, at a cost that grows with the rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, UInt
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from sbnn.encoding.schema import Schema
from sbnn.fitting.sites import propagate
from sbnn.likelihoods import Gaussians, Likelihood, Noise
from sbnn.likelihoods.sites import working_noise
from sbnn.numerics.linalg import cholesky, inverse_factor, squared_norms, whiten
from sbnn.predictor.effects import Effects
from sbnn.processes.sparse import OnBasis
from sbnn.rows import Rows
from sbnn.shapes import Outputs, Vector

Keys = UInt[np.ndarray, " rows"]
PerColumn = Float[np.ndarray, "rows coded"]
# The first guess of the variance between levels, and the number of levels that it counts as.
_FIRST_SPREAD, _GUESS_WORTH = 0.1, 0.1
# The variance updates in each sweep of the sites, and the conjugate gradient steps in each update.
_ROUNDS, _SOLVER_STEPS = 2, 8
_NOISE_ROWS = 10_000


class LeftOut(NamedTuple):
    """The effects of a row's levels, estimated from the other rows. A new row gets its effects from
    other rows too, so the rest of the model is fitted with this `offset`. `weight` discounts the
    row for the offset's uncertainty. `held_out` also leaves out the row's group or later times."""

    offset: Outputs
    weight: Vector
    held_out: Gaussians


@dataclass(frozen=True, eq=False)
class FittedEffects:
    effects: Effects
    keys: pd.Index
    left_out: LeftOut

    def of(self, codes: PerColumn, keys: Keys) -> LeftOut:
        at, whole = self.keys.get_indexer(keys), self.effects.at(codes)
        fitted, (offset, weight, held_out) = (at >= 0)[:, None], self.left_out
        held = Gaussians(
            *(np.where(fitted, own[at], rest) for own, rest in zip(held_out, whole, strict=True))
        )
        return LeftOut(
            np.where(fitted, offset[at], whole.mean), np.where(at >= 0, weight[at], 1), held
        )


def fit_effects(
    schema: Schema,
    likelihood: Likelihood,
    rows: Rows,
    keys: Keys,
    functions: Sequence[OnBasis],
) -> FittedEffects:
    """Fit the effects with the rest of each function. `rows` are encoded, with codes as `x`."""
    sizes = np.array([len(count) + 1 for count in schema.counts])
    blank = np.zeros((sizes.sum(), 0))
    effects = Effects(schema.coded, np.cumsum(sizes) - sizes + 1, blank, blank)
    places, head = effects.places(rows.x), slice(_NOISE_ROWS)
    solvers = [_Solver(places, sizes, function) for function in functions]

    def cavity(sites: Rows) -> Gaussians:
        return _stacked([solver.sweep(sites.output(k)) for k, solver in enumerate(solvers)])

    def noise(f: Gaussians) -> Noise:
        return working_noise(likelihood, rows.take(head), Gaussians(f.mean[head], f.variance[head]))

    propagate(
        likelihood, rows, likelihood.first_sites(rows).with_noise(_FIRST_SPREAD), cavity, noise
    )
    alone = held_out = _stacked([own.without(lambda values, at: values) for own in solvers])
    if schema.time is not None or rows.grouped:
        unseen = _later if schema.time is not None else _same_group
        held_out = _stacked([own.without(lambda v, at: unseen(v, at, rows)) for own in solvers])
    weight = 1 / (1 + np.mean([solver.precision for solver in solvers] * alone.variance.T, axis=0))
    means, variances = _stacked([(solver.means, solver.variances) for solver in solvers])
    effects = replace(effects, means=means, variances=variances)
    return FittedEffects(effects, pd.Index(keys), LeftOut(alone.mean, weight, held_out))


class _Solver:
    """One function's effects given Gaussian rows, with the rest of it integrated out. Their means
    come from conjugate gradients, and the variances between levels from MacKay's updates."""

    def __init__(
        self,
        places: Int[np.ndarray, "rows coded"],
        sizes: Int[np.ndarray, " coded"],
        rest: OnBasis,
    ) -> None:
        self.places, self.rest = places, rest
        self.column = np.repeat(np.arange(len(sizes)), sizes)
        starts = np.arange(0, places.size + 1, len(sizes))
        self.design = csr_array(
            (np.ones(places.size), places.ravel(), starts), (len(places), sizes.sum())
        )
        self.means, self.spreads = np.zeros(sizes.sum()), np.full(len(sizes), _FIRST_SPREAD)

    def sweep(self, sites: Rows) -> tuple[Vector, Vector]:
        """Update the effects, and return the leave-one-out mean and variance at each row."""
        (basis, mean, unexplained), y = self.rest, sites.y[:, 0]
        self.precision = precision = 1 / (sites.variance[:, 0] + unexplained)
        if basis.size:
            scaled = basis * np.sqrt(precision)[:, None]
            inner = np.eye(basis.shape[1]) + scaled.T @ scaled
            basis = whiten(inverse_factor(cholesky(inner)), basis)

        def left_over(values: Vector) -> Vector:
            return values - basis @ (precision * values @ basis)

        for _ in range(_ROUNDS):
            self._solve(left_over, y - mean)
            alone = 1 / (1 / self.variances[self.places] - precision[:, None])
            learned = precision / (1 + precision * alone.sum(axis=1)) @ alone
            squares = np.bincount(self.column, self.means**2)
            self.spreads = (squares + _GUESS_WORTH * _FIRST_SPREAD * self.spreads) / (
                learned + _GUESS_WORTH
            )
        self.misses = left_over(y - mean - self.design @ self.means)
        error = squared_norms(basis)
        variance = alone.sum(axis=1) + error / np.maximum(1 - precision * error, 1e-6)
        return y - self.misses * (1 + precision * variance), variance + unexplained + 1e-12

    def without(self, total: Callable[[Vector, Vector], Vector]) -> tuple[Vector, Vector]:
        """The mean and variance of each row's effects with some rows of its levels left out.
        `total(values, places)` gives, for each row, the sum of `values` over those left out."""
        mean, variance = np.zeros((2, len(self.places)))
        for at in self.places.T:
            precision = 1 / self.variances[at] - total(self.precision, at)
            mean += self.means[at] - total(self.precision * self.misses, at) / precision
            variance += 1 / precision
        return mean, variance

    def _solve(self, left_over: Callable[[Vector], Vector], y: Vector) -> None:
        shrinking, shape = 1 / self.spreads[self.column], (len(self.means),) * 2
        self.variances = 1 / (self.precision @ self.design + shrinking)

        def pull(values: Vector) -> Vector:
            return self.precision * left_over(values) @ self.design

        curvature = LinearOperator(
            shape, lambda b: pull(self.design @ b) + shrinking * b, dtype=float
        )
        rough = LinearOperator(shape, lambda b: self.variances * b, dtype=float)
        self.means = cg(curvature, pull(y), self.means, rtol=1e-4, maxiter=_SOLVER_STEPS, M=rough)[
            0
        ]


def _stacked(outputs: Sequence[tuple[Vector, Vector]]) -> Gaussians:
    return Gaussians(*map(np.column_stack, zip(*outputs, strict=True)))


def _same_group(values: Vector, places: Vector, rows: Rows) -> Vector:
    return pd.Series(values).groupby([places, rows.units]).transform("sum").to_numpy()


def _later(values: Vector, places: Vector, rows: Rows) -> Vector:
    """For each row, the sum over its level's rows in the same fold or a later stretch of time."""
    cells = pd.Series(values).groupby([places, rows.fold])
    return cells.sum().groupby(level=0).cumsum().to_numpy()[cells.ngroup()]
