"""Fitting a formula: its parameters by penalised least squares, in turn with the variances.

With groups this is a nonlinear mixed model (Lindstrom and Bates, 1990). A likelihood that is not
Gaussian enters by its sites, and a kernel's departure as correlated noise.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import scipy
from scipy.linalg import cho_solve
from scipy.special import log_expit, ndtri

from sbnn.distributions import Intercepts
from sbnn.encoding.columns import NumberColumn
from sbnn.encoding.schema import Schema
from sbnn.errors import InputError, listed
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.prior import PriorFit
from sbnn.fitting.sites import sites_under
from sbnn.fitting.varying_noise import noise_may_vary, noise_variances
from sbnn.kernels import Constant
from sbnn.numerics.linalg import cholesky, inverse_factor
from sbnn.parsing.frames import loose
from sbnn.priors.evidence import EVIDENCE_ROWS, Search
from sbnn.priors.formula import Estimate, Formula
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.linearised import Linearised
from sbnn.priors.starting import column_of_groups
from sbnn.processes.sparse import Prior
from sbnn.rows import Rows
from sbnn.shapes import Gram, Parameters, Positions, Values, Vector

# Searches start from the best `_STARTS` of `_DRAWS` draws from the prior, and from as many draws
# that are multiplied by powers of ten within `_DECADES`.
_DRAWS, _STARTS, _DECADES = 256, 4, (-5, 2)
# Multiplying the errors by this lets the rows outweigh the stated ranges.
_FREE = 1e-4
# A range is refused if it costs this many nats, and the best fit is this many deviations from it.
_CONFLICT, _FAR_SCORE = 6.0, 4.0
# The shares of the noise variance that may scale with the formula, and their cost in nats. Without
# them, a decay with proportional noise had its rate covered 69% of the time.
_PROPORTIONAL, _COST = (0.0, 0.9, 0.99, 0.9999), 2.0
_ROUNDS, _STEPS, _HALVINGS, _SETTLED = 20, 30, 20, 1e-3
# A cap on the number of parameters of all the groups together.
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
    start, free = _start(data, rows, process)
    shares = _PROPORTIONAL if noise_may_vary(data) and not formula.departure else (0.0,)
    fits = (_alternated(data, rows, _with_share(start, share)) for share in shares)
    alone = solved = max(
        fits, key=lambda fit: fit.evidence - _COST * (fit.process.proportional > 0)
    )
    if formula.departure:
        solved = _alternated(data, rows, _with_departure(data, alone))
    else:
        _check_ranges(free, solved.process.best)
    (process := solved.process).check(data.schema, data.given.x)
    estimate = solved.estimate(data.schema)._replace(gain=solved.evidence - alone.evidence)
    process = replace(process, formula=formula.having(formula.departure, estimate))
    return PriorFit(data, _priors(data, process), ())


@dataclass(frozen=True, eq=False)
class _Problem:
    """Least squares on Gaussian `sites`. The `unknowns` are standard normal under the prior: the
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
        """W such that Wᵀ W is the inverse covariance of the noise plus any departure."""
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
        """The whitened Jacobian in the unknowns."""
        slopes = self.process.slopes(self.sites.x, self.scores(unknowns))
        design = np.zeros((len(slopes), len(unknowns) // slopes.shape[1], slopes.shape[1]))
        design[:, 0] = slopes
        if design.shape[1] > 1:
            design[np.arange(len(slopes)), 1 + self.groups] = slopes * self.process.spreads
        return self.whitened(design.reshape(len(slopes), -1))

    def solved(self) -> "_Problem":
        """Find the mode by Gauss-Newton steps, each halved until it lowers the loss."""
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

    def solved_from(self, start: Parameters) -> "_Problem":
        """Solve twice, since the steps of the finite differences are sized for the start."""
        return _Problem(replace(self.process, best=start), self.sites, start).solved().solved()

    @cached_property
    def root(self) -> Gram:
        """R such that Rᵀ R is the unknowns' posterior covariance."""
        return inverse_factor(_precision_factor(self.design(self.unknowns)))

    @property
    def settled(self) -> Parameters:
        """For each unknown, the share of its prior variance that the rows have removed."""
        return 1 - np.sum(self.root**2, axis=0)

    @property
    def evidence(self) -> float:
        """Laplace's approximation to the log evidence, up to a constant."""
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


def _start(data: Dataset, rows: Rows, process: Linearised) -> tuple[_Problem, _Problem]:
    """A first fit, started from pooled groups, and a fit that all but ignores the stated ranges."""
    sites = data.likelihood.first_sites(rows).output(0).with_noise(process.noise_variance)
    count = len(process.best)
    pooled = _Problem(replace(process, levels=process.levels[:0]), sites, process.best)
    free = replace(pooled, sites=sites._replace(known_error=_FREE * sites.known_error))
    levels = scipy.stats.qmc.Sobol(2 * count, rng=0).random(_DRAWS)
    draws = ndtri(levels[:, :count])
    # A range may be off by decades.
    far = process.formula.scaled(draws, 10 ** np.interp(levels[:, count:], [0, 1], _DECADES))
    starts = [each for own in (draws, far) for each in sorted(own, key=free.loss)[:_STARTS]]
    if free.loss(starts[0]) >= np.finfo(float).max:
        process.check(data.schema, data.given.x)
    free = min((free.solved_from(each) for each in starts), key=lambda fit: fit.loss(fit.unknowns))
    fits = (pooled.solved_from(each).unknowns for each in (free.unknowns, *starts[:_STARTS]))
    best = min(fits, key=pooled.loss)

    groups = process.levels.size or (rows.units.max() + 1) * rows.grouped
    process = replace(process, best=best, spreads=np.full(count, _FIRST_SPREAD * bool(groups)))
    return _Problem(process, sites, np.r_[best, np.zeros(groups * count)]).solved(), free


def _check_ranges(free: _Problem, best: Parameters) -> None:
    """Refuse a stated range that the rows contradict. It would hold its parameter back, and a
    larger fitted noise would hide that."""
    squares = [np.sum(free.whitened(free.misses(each)) ** 2) + 1 for each in (best, free.unknowns)]
    formula, gain = free.process.formula, free.sites.size / 2 * np.log(squares[0] / squares[1])
    at = int(abs(free.unknowns).argmax())
    if gain > _CONFLICT and abs(free.unknowns[at]) > _FAR_SCORE:
        name, (low, high) = list(formula.ranges.items())[at]
        found = formula.parameters_at(free.unknowns)[at]
        raise InputError(
            f"The rows put {name!r} near {found:.3g}, far outside its range ({low:g}, {high:g}). "
            "Widen the range, or correct the formula or its units."
        )


def _with_share(problem: _Problem, share: float) -> _Problem:
    values = problem.process.stated(problem.sites.x, problem.process.best)
    size = float(np.mean(values**2)) or 1.0
    return replace(problem, process=replace(problem.process, proportional=share, mean_square=size))


def _alternated(data: Dataset, rows: Rows, problem: _Problem) -> _Problem:
    for _ in range(_ROUNDS):
        before, (process, unknowns) = problem.evidence, _with_variances(data, problem)
        if not noise_may_vary(data):
            sites = sites_under(_priors(data, process), data.likelihood, rows)[0].output(0)
        else:
            noise = process.noise_at(rows.x) if rows.grouped else noise_variances(process, rows)
            sites = rows.with_noise(noise[:, None])
        problem = _Problem(process, sites, unknowns).solved()
        if abs(problem.evidence - before) < _SETTLED:
            break
    return problem


def _with_variances(data: Dataset, problem: _Problem) -> tuple[Linearised, Parameters]:
    """Update each variance to a sum of squares over its degrees of freedom (MacKay, 1992)."""
    process, sites, (common, own) = problem.process, problem.sites, problem.split(problem.unknowns)
    if not data.likelihood.additive:
        process = replace(process, noise_variance=float(1 / np.mean(1 / sites.variance)))
    elif not process.departure:
        squares = np.sum(problem.whitened(problem.misses(problem.unknowns)) ** 2)
        # The previous variance counts as one more row, so that an exact fit keeps some noise.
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
    """Fit the kernel and the formula in turn, each to the other's residuals."""
    problem, process, sites = alone, alone.process, alone.sites
    noise = process.noise_variance * data.likelihood.additive
    stated = sites._replace(known_error=np.sqrt(np.maximum(sites.known_error**2 - noise, 0)))
    for _ in range(2):
        left = stated._replace(y=problem.misses(problem.unknowns)[:, None], group=0 * sites.group)
        unit = data.link.unit * data.link.scale
        search = Search.start(data.schema, left, process.formula.departure, unit)
        kernel = search.continued(left, _STEPS).process
        process = replace(process, departure=kernel, noise_variance=kernel.noise_variance)
        noisy = stated.with_noise(kernel.noise_variance)
        problem = _Problem(process, noisy, problem.unknowns).solved()
    return problem


def _priors(data: Dataset, process: Linearised) -> tuple[Prior, ...]:
    """A prior for each output. A hurdle's chance of zero is the same at every row, so that its mean
    follows the formula."""
    if data.likelihood.outputs == 1:
        return (process,)
    chance = GaussianProcess.bind(Constant(), data.schema, data.rows.x, data.rows.y[:, 0])
    return process, replace(chance, noise_variance=4.0)


def _bound(data: Dataset, formula: Formula) -> Linearised:
    schema, link, likelihood = data.schema, data.link, data.likelihood
    if likelihood.classifies and likelihood.outputs > 1:
        raise InputError("A formula gives one chance, so it takes a target of two classes.")
    for name in set(formula.names) & set(schema.names) - set(formula.columns):
        other = "a parameter" if name in formula.ranges else "a constant"
        raise InputError(f"In the formula, {name!r} is both {other} and a column.")
    columns = [_position(schema, name) for name in formula.columns]
    links = [cast(NumberColumn, schema.columns[at]).link for at in columns]
    origins, ends = (np.array([own.to_target(np.array(x)) for own in links]) for x in (0.0, 1.0))
    reads = np.searchsorted(schema.owner, np.array(columns, int)), origins, ends - origins
    # The latent function is for an average exposure, and the formula for one unit of it.
    average = 1 / schema.exposure(np.ones((1, len(schema.columns))))[0]
    if isinstance(link, Intercepts):
        offset = np.log(average) - link.intercepts[0] - log_expit(link.intercepts[1:]).sum()
        scale = "logit" if likelihood.classifies else "log", float(offset), 1.0
    else:
        scale = "none", float(link.to_latent(np.zeros(1))[0]), average / (link.unit * link.scale)
    levels, none = _levels_of_groups(schema, data.rows), np.zeros(len(formula.ranges))
    if levels.size * none.size > _MOST_UNKNOWNS:
        raise InputError(
            f"The groups have over {_MOST_UNKNOWNS:,} parameters in all, which is too many. "
            "Leave the column of groups out of the inputs."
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
    at = column_of_groups(schema, rows) if rows.grouped else None
    if at is None or schema.columns[at].gaps:
        return np.zeros(0, int)
    return np.flatnonzero((schema.owner == at) & (schema.roles == "level"))
