"""Fitting a formula: its parameters by penalised least squares, and the variances in between.

With groups this is a nonlinear mixed model (Lindstrom and Bates, 1990). A likelihood that is not
Gaussian enters by its sites, and a kernel's departure as correlated noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve
from scipy.special import log_expit, ndtri
from scipy.stats import qmc

from sbnn.distributions import Intercepts
from sbnn.encoding.columns import NumberColumn
from sbnn.encoding.schema import Schema
from sbnn.errors import InputError, listed
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.prior import PriorFit
from sbnn.fitting.sites import sites_under
from sbnn.fitting.varying_noise import noise_variances
from sbnn.kernels import Constant
from sbnn.likelihoods.heteroscedastic import Heteroscedastic
from sbnn.numerics.linalg import cholesky, inverse_factor
from sbnn.parsing.frames import loose
from sbnn.priors.evidence import EVIDENCE_ROWS, Search
from sbnn.priors.formula import Estimate, Formula
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.linearised import Linearised
from sbnn.processes.sparse import Prior
from sbnn.rows import Rows
from sbnn.shapes import Gram, Parameters, Positions, Values, Vector

# Of so many draws from the prior, the best few start a search.
_DRAWS, _STARTS = 256, 6
_ROUNDS, _STEPS, _HALVINGS = 12, 30, 20
# All groups' parameters together.
_MOST_UNKNOWNS = 1500
_FIRST_SPREAD, _LEAST_NOISE = 0.2, 1e-10


def fit_formula(data: Dataset, formula: Formula) -> PriorFit:
    if isinstance(data.link, Intercepts):
        # A formula says how the mean goes on past the largest target.
        data = replace(data, link=replace(data.link, ceiling=np.inf))
    process, rows = _bound(data, formula), data.rows
    if formula.departure:
        rows = rows.take(slice(EVIDENCE_ROWS))
    if rows.grouped and not process.levels.size:
        rows = rows.take(rows.units < _MOST_UNKNOWNS // len(formula.ranges))
    alone = solved = _alternated(data, rows, _start(data, rows, process))
    if formula.departure:
        solved = _alternated(data, rows, _with_departure(data, alone))
    (process := solved.process).check(data.schema, data.given.x)
    estimate = solved.estimate(data.schema)._replace(gain=solved.evidence - alone.evidence)
    process = replace(process, formula=formula.having(formula.departure, estimate))
    return PriorFit(data, _priors(data, process), ())


@dataclass(frozen=True, eq=False)
class _Problem:
    """Gaussian `sites`, with their noise. The `unknowns` are standard normal under the prior: the
    common scores z, then each group's u, so that its own scores are z + spreads · u."""

    process: Linearised
    sites: Rows
    unknowns: Parameters

    @cached_property
    def groups(self) -> Positions:
        levels = self.process.levels
        return self.sites.x[:, levels].argmax(axis=1) if levels.size else self.sites.units

    @cached_property
    def whitening(self) -> Gram | Vector:
        """W such that Wᵀ W is the inverse covariance of all that is not the formula."""
        variance, departure = self.sites.variance[:, 0], self.process.departure
        if not departure:
            return variance**-0.5
        x = self.sites.x
        return inverse_factor(cholesky(departure.covariance(x, x) + np.diag(variance)))

    def whitened(self, values: Values) -> Values:
        w = self.whitening
        return w @ values if w.ndim == 2 else (values.T * w).T

    def split(self, unknowns: Parameters) -> tuple[Parameters, Values]:
        by_parameter = unknowns.reshape(-1, len(self.process.best))
        return by_parameter[0], by_parameter[1:]

    def scores(self, unknowns: Parameters) -> Values:
        common, own = self.split(unknowns)
        return common + self.process.spreads * own[self.groups] if own.size else common

    def misses(self, unknowns: Parameters) -> Vector:
        return self.sites.y[:, 0] - self.process.latent(self.sites.x, self.scores(unknowns))

    def loss(self, unknowns: Parameters) -> float:
        with np.errstate(all="ignore"):
            loss = (np.sum(self.whitened(self.misses(unknowns)) ** 2) + unknowns @ unknowns) / 2
        return float(np.nan_to_num(loss, nan=np.inf))

    def design(self, unknowns: Parameters) -> Gram:
        """The whitened slopes by the unknowns."""
        slopes = self.process.slopes(self.sites.x, self.scores(unknowns))
        design = np.zeros((len(slopes), len(unknowns) // slopes.shape[1], slopes.shape[1]))
        design[:, 0] = slopes
        if design.shape[1] > 1:
            design[np.arange(len(slopes)), 1 + self.groups] = slopes * self.process.spreads
        return self.whitened(design.reshape(len(slopes), -1))

    def solved(self) -> "_Problem":
        """By steps of Gauss and Newton, each halved until it gains."""
        at, loss = self.unknowns, self.loss(self.unknowns)
        for _ in range(_STEPS):
            design = self.design(at)
            pull = design.T @ self.whitened(self.misses(at)) - at
            step = cho_solve((_precision_factor(design), True), pull, check_finite=False)
            tries = (at + step / 2**halvings for halvings in range(_HALVINGS))
            at = next((each for each in tries if self.loss(each) < loss), at)
            loss, before = self.loss(at), loss
            if not before - loss > 1e-4:
                break
        common, own = self.split(at)
        shifts = (self.process.spreads * own)[: self.process.levels.size]
        return _Problem(replace(self.process, best=common, shifts=shifts), self.sites, at)

    @cached_property
    def root(self) -> Gram:
        """R such that Rᵀ R is the unknowns' posterior covariance."""
        return inverse_factor(_precision_factor(self.design(self.unknowns)))

    @property
    def settled(self) -> Parameters:
        """For each unknown, the share that the rows, and not its prior, have settled."""
        return 1 - np.sum(self.root**2, axis=0)

    @property
    def evidence(self) -> float:
        """Laplace's, but for a constant."""
        w = self.whitening
        scales = np.r_[w.diagonal() if w.ndim == 2 else w, self.root.diagonal()]
        return float(np.log(scales).sum()) - self.loss(self.unknowns)

    def estimate(self, schema: Schema) -> Estimate:
        process, (common, own) = self.process, self.split(self.unknowns)
        roots = self.root.reshape(len(self.root), -1, len(common))
        degrees = min(self.sites.size - self.settled.sum(), len(own) - 1 if own.size else np.inf)
        of_groups = (roots[:, :1] + process.spreads * roots[:, 1:])[:, : process.levels.size]
        column = schema.columns[schema.owner[process.levels[0]]] if process.levels.size else None
        population = common, roots[:, 0].T @ roots[:, 0], float(max(degrees, 1)), process.spreads
        groups = common + process.shifts, np.linalg.norm(of_groups, axis=0)
        return Estimate(*population, getattr(column, "levels", ()), *groups)


def _precision_factor(design: Gram) -> Gram:
    scatter = design.T @ design
    return cholesky(scatter + np.diag(1 + 1e-13 * scatter.diagonal()))


def _start(data: Dataset, rows: Rows, process: Linearised) -> _Problem:
    """With the same parameters in all groups."""
    sites = data.likelihood.first_sites(rows).output(0).with_noise(process.noise_variance)
    count = len(process.best)
    pooled = _Problem(replace(process, levels=process.levels[:0]), sites, process.best)
    draws = sorted(ndtri(qmc.Sobol(count, rng=0).random(_DRAWS)), key=pooled.loss)
    if pooled.loss(draws[0]) >= np.finfo(float).max:
        process.check(data.schema, data.given.x)
    starts = (replace(pooled, unknowns=draw).solved().unknowns for draw in draws[:_STARTS])
    best = min(starts, key=pooled.loss)
    groups = process.levels.size or (rows.units.max() + 1) * rows.grouped
    process = replace(process, best=best, spreads=np.full(count, _FIRST_SPREAD * bool(groups)))
    return _Problem(process, sites, np.r_[best, np.zeros(groups * count)]).solved()


def _alternated(data: Dataset, rows: Rows, problem: _Problem) -> _Problem:
    for _ in range(_ROUNDS):
        process, unknowns = _with_variances(data, problem)
        sites = sites_under(_priors(data, process), data.likelihood, rows)[0].output(0)
        varying = isinstance(data.likelihood, Heteroscedastic) and not rows.censoring.any()
        if varying and not rows.grouped:
            sites = rows.with_noise(noise_variances(process, rows)[:, None])
        problem = _Problem(process, sites, unknowns).solved()
    return problem


def _with_variances(data: Dataset, problem: _Problem) -> tuple[Linearised, Parameters]:
    """Each is a sum of squares over the degrees of freedom that it has (MacKay, 1992)."""
    process, sites, (common, own) = problem.process, problem.sites, problem.split(problem.unknowns)
    if not data.likelihood.additive:
        process = replace(process, noise_variance=float(1 / np.mean(1 / sites.variance)))
    elif not process.departure:
        squares = np.sum(problem.whitened(problem.misses(problem.unknowns)) ** 2)
        # The last size counts as one more row, so that an exact fit keeps some noise.
        ratio = (squares + 1) / (sites.size - problem.settled.sum() + 1)
        process = replace(process, noise_variance=max(process.noise_variance * ratio, _LEAST_NOISE))
    if own.size:
        # One degree less keeps a spread from falling to 0 among few groups (Chung et al., 2013).
        degrees = np.maximum(problem.split(problem.settled)[1].sum(axis=0) - 1, 0.1)
        spreads = np.clip(process.spreads * np.sqrt(np.sum(own**2, axis=0) / degrees), 1e-4, 1)
        own, slopes = own * process.spreads / spreads, process.slopes(sites.x, common)
        shared = np.mean(slopes**2 @ spreads**2) * (not process.levels.size)
        process = replace(process, spreads=spreads, group_variance=float(shared))
    return process, np.r_[common, own.ravel()]


def _with_departure(data: Dataset, alone: _Problem) -> _Problem:
    """The kernel is fitted to what the formula leaves, and then each to what the other leaves."""
    problem, process, sites = alone, alone.process, alone.sites
    noise = process.noise_variance * data.likelihood.additive
    stated = sites._replace(known_error=np.sqrt(np.maximum(sites.known_error**2 - noise, 0)))
    for _ in range(2):
        left = stated._replace(y=problem.misses(problem.unknowns)[:, None], group=0 * sites.group)
        search = Search.start(data.schema, left, process.formula.departure, 1 / process.factor)
        kernel = search.continued(left, _STEPS).process
        process = replace(process, departure=kernel, noise_variance=kernel.noise_variance)
        noisy = stated.with_noise(kernel.noise_variance)
        problem = _Problem(process, noisy, problem.unknowns).solved()
    return problem


def _priors(data: Dataset, process: Linearised) -> tuple[Prior, ...]:
    """A hurdle's chance of zero is the same everywhere, so that its mean keeps to the formula."""
    if data.likelihood.outputs == 1:
        return (process,)
    chance = GaussianProcess.bind(Constant(), data.schema, data.rows.x, data.rows.y[:, 0])
    return process, replace(chance, noise_variance=4.0)


def _bound(data: Dataset, formula: Formula) -> Linearised:
    schema, link, likelihood = data.schema, data.link, data.likelihood
    if likelihood.classifies and likelihood.outputs > 1:
        raise InputError("A formula gives one chance, so it takes a target of two classes.")
    if clash := [name for name in formula.ranges if name in schema.names]:
        raise InputError(f"In the formula, {listed(clash)} is both a parameter and a column.")
    columns = [_position(schema, name) for name in formula.columns]
    links = [cast(NumberColumn, schema.columns[at]).link for at in columns]
    origins, ends = (np.array([own.to_target(np.array(x)) for own in links]) for x in (0.0, 1.0))
    reads = np.searchsorted(schema.owner, np.array(columns, int)), origins, ends - origins
    if isinstance(link, Intercepts):
        offset = -link.intercepts[0] - log_expit(link.intercepts[1:]).sum()
        scale = "logit" if likelihood.classifies else "log", float(offset), 1.0
    else:
        scale = "none", float(link.to_latent(np.zeros(1))[0]), 1 / (link.unit * link.scale)
    levels, none = _levels_of_groups(schema, data.rows), np.zeros(len(formula.ranges))
    if levels.size * none.size > _MOST_UNKNOWNS:
        raise InputError(
            f"The groups have over {_MOST_UNKNOWNS:,} parameters. Leave out their column."
        )
    shifts = np.zeros((levels.size, none.size))
    return Linearised(formula, len(schema.owner), *reads, *scale, none, levels, shifts, none)


def _position(schema: Schema, name: str) -> int:
    if loose(name) not in map(loose, schema.names):
        raise InputError(
            f"In the formula, {name!r} is no column and has no range. The columns are "
            f"{listed(schema.names)}; a parameter is given as {name}=(low, high)."
        )
    column = schema.columns[at := schema.position(name)]
    if column.kind != "number" or column.gaps:
        fault = "has gaps" if column.gaps else f"is of the kind {column.kind!r}"
        raise InputError(f"A formula reads a number in every row, and column {name!r} {fault}.")
    return at


def _levels_of_groups(schema: Schema, rows: Rows) -> Positions:
    """The features of a column whose levels are the groups, if there is one."""
    for at in np.unique(schema.owner[schema.roles == "level"]) if rows.grouped else ():
        own = np.flatnonzero(schema.owner == at)
        same = np.array_equal(pd.factorize(rows.x[:, own].argmax(axis=1))[0], rows.units)
        if same and not schema.columns[at].gaps:
            return own
    return np.zeros(0, int)
