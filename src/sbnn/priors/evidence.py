"""Fitting a Gaussian process by its marginal likelihood, the evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.linalg import cho_solve, lapack

from sbnn.encoding.schema import Schema
from sbnn.kernels import RBF
from sbnn.numerics.linalg import cholesky
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.starting import starting_process, with_fixed_effects
from sbnn.rows import Rows
from sbnn.shapes import Gram, Parameters, Vector

# The least noise variance. Below it, typical rows are fitted at the cost of large errors on a few.
LEAST_NOISE = 1e-6
# The hyperprior's standard deviations, wide enough for the rows to decide: of the log noise
# variance, of the mean of a kernel's log length scales, and of any other log parameter.
_NOISE_SPREAD, _SHARED_SPREAD, _SPREAD = 5.0, 2.5, 3.0
# A log length scale has the standard deviation 1 about that mean, or this one if they are tied.
_TIED_SPREAD = 0.2
# The range of a standardised input, and the most inputs along which roughness is charged in full.
# Charged along all of 40 inputs, it hid an interaction between two of them.
_RANGE, _CHARGED = 4.0, 12
PILOT_ROWS, EVIDENCE_ROWS = 300, 800
_PILOT_EVALUATIONS = 50
# A handful of rows can be fitted exactly in many ways, so at this many the penalty is doubled.
_HANDFUL = 150**0.5
# Noise variances of a standardised target that mean a pilot fit found hardly any signal, or noise.
# Heeding them gained up to 90 nats of evidence on noisy waves, and 39 on a real table.
_ALL_NOISE, _NO_NOISE = 0.7, 1e-3
# Below the first noise variance the targets may be exact, and an RBF may go down to the second.
_EXACT, _LEAST_EXACT = 1e-5, 1e-9


def gaussian_evidence(covariance: Gram, noise: float, data: Rows) -> tuple[float, Gram, Vector]:
    """The log evidence, the Cholesky factor of K, and K⁻¹ y. K is `covariance` with the noise added
    to its diagonal, which is done in place."""
    covariance[np.diag_indices_from(covariance)] += data.with_noise(noise).variance[:, 0]
    factor, y = cholesky(covariance), data.y[:, 0]
    solved = cho_solve((factor, True), y, check_finite=False)
    value = -0.5 * (y @ solved + len(y) * np.log(2 * np.pi)) - np.log(factor.diagonal()).sum()
    return float(value), factor, solved


def log_evidence(process: GaussianProcess, data: Rows) -> float:
    covariance, noise = process.between(data), process.noise_variance
    return sum(gaussian_evidence(gram, noise, own)[0] for gram, own in _outputs(covariance, data))


def evidence_and_gradient(process: GaussianProcess, data: Rows) -> tuple[float, Parameters]:
    covariance, pullback = process.with_pullback(data)
    parts = (
        gaussian_evidence(gram, process.noise_variance, own)
        for gram, own in _outputs(covariance, data)
    )
    values, factors, solved = zip(*parts, strict=True)
    half = reduce(iadd, (lapack.dpotri(each, lower=True, overwrite_c=True)[0] for each in factors))
    half[np.diag_indices_from(half)] /= 2
    gradient = np.transpose(solved) @ solved
    gradient -= half
    gradient -= half.T
    return sum(values), pullback(gradient) / 2


def _outputs(covariance: Gram, data: Rows) -> Iterator[tuple[Gram, Rows]]:
    """Each output's rows, with a copy of their common covariance that the caller may overwrite."""
    for at in reversed(range(data.y.shape[1])):
        yield covariance.copy() if at else covariance, data.output(at)


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """Weak log-normal priors on a process's parameters, centred on those of `start`.

    A kernel's length scales move freely together, and less freely apart: with many columns and
    few rows, the evidence alone would pick out columns that fit by chance. `tied` holds them
    nearly equal, and `firmness` multiplies the whole penalty. The last term may be `fixed`.

    A function that is rough enough looks just like noise, and the evidence cannot tell them apart.
    So the penalty gains `charge` times the log of the number of patches that the first kernel fits
    separately. A kernel that the user `stated` is never charged.
    """

    start: GaussianProcess
    least_noise: float = LEAST_NOISE
    firmness: float = 1.0
    tied: bool = False
    most_noise: float = 10.0
    fixed: bool = False
    stated: bool = False
    charge: float = 0.0

    def penalty(self, parameters: Parameters) -> tuple[float, Parameters]:
        moved = parameters - self.start.parameters
        gradient = moved / np.r_[_NOISE_SPREAD, np.full(len(moved) - 1, _SPREAD)] ** 2
        for lengths, pull in zip(self._lengths(moved), self._lengths(gradient), strict=True):
            shared, count = lengths.mean(), len(lengths)
            apart = (lengths - shared) / (_TIED_SPREAD if self.tied else 1) ** 2
            pull[:] = apart + shared / _SHARED_SPREAD**2 / count
        value, gradient = self.firmness * float(moved @ gradient) / 2, self.firmness * gradient
        if self.charge:
            log_patches, slopes = _log_patches(self._lengths(parameters)[0])
            value += self.charge * log_patches
            self._lengths(gradient)[0] += self.charge * slopes
        return value, gradient

    def bounds(self) -> list[tuple[float, float]]:
        low, high = self.start.parameters - 9, self.start.parameters + 9
        low[0] = np.log(self.least_noise)
        high[0] = np.log(max(self.most_noise, 2 * self.least_noise))
        self.start.split(high)[1][:] = np.maximum(np.log(self.start.amplitudes), 0) + 4
        for ends in map(self.start.split, (low, high) * self.fixed):
            ends[1][-1], ends[-1][:] = (
                np.log(self.start.amplitudes[-1]),
                self.start.factors[-1].parameters,
            )
        return list(zip(low, high, strict=True))

    def _lengths(self, parameters: Parameters) -> list[Parameters]:
        parts = zip(self.start.factors, self.start.split(parameters)[2:], strict=True)
        return [part[: len(factor.lengthscales)] for factor, part in parts]


def _log_patches(log_lengths: Parameters) -> tuple[float, Parameters]:
    """log Π (1 + range / length scale) over at most `_CHARGED` inputs' worth, and its gradient."""
    cuts = _RANGE / np.exp(log_lengths)
    share = min(_CHARGED / len(cuts), 1)
    return share * np.log1p(cuts).sum(), -share * cuts / (1 + cuts)


def best_start(hyperprior: Hyperprior, data: Rows) -> GaussianProcess:
    """The best of a few starting length scales, since from a long one a wave looks like noise."""

    start, least = hyperprior.start, hyperprior.least_noise
    free = [f.kernel.lengthscale is None and f.kernel._in_column_units for f in start.factors]
    free[-1] &= not hyperprior.fixed

    def shortened(stretch: float, noise: float) -> GaussianProcess:
        pairs = zip(start.factors, np.where(free, stretch, 1), strict=True)
        factors = tuple(replace(f, lengthscales=f.lengthscales * by) for f, by in pairs)
        return replace(start, factors=factors, noise_variance=max(noise, least))

    starts = [shortened(s, n) for s in (3, 1, 0.3, 0.1, 0.03) for n in (0.5, 0.05)]
    return max(starts, key=lambda p: log_evidence(p, data) - hyperprior.penalty(p.parameters)[0])


def maximise_evidence(
    process: GaussianProcess, hyperprior: Hyperprior, data: Rows, evaluations: int
) -> tuple[GaussianProcess, float]:
    """The fitted process, and its log evidence less the hyperprior's penalty."""
    rows = data.size
    # A small change of period shifts the phase a long way, so the search takes it in small steps.
    steps = np.ones(len(process.parameters))
    for factor, part in zip(process.factors, process.split(steps)[2:], strict=True):
        part[len(factor.lengthscales) :][[n == "period" for n in factor.kernel.fitted]] = 0.01

    def loss(scaled: Parameters) -> tuple[float, Parameters]:
        value, gradient = evidence_and_gradient(process.with_parameters(scaled * steps), data)
        penalty, pull = hyperprior.penalty(scaled * steps)
        return (penalty - value) / rows * 10, (pull - gradient) * steps / rows * 10

    options: dict[str, float] = {"maxfun": evaluations, "maxiter": evaluations}
    options |= {"ftol": 1e-5, "gtol": 3e-3, "maxcor": 30}
    bounds = np.array(hyperprior.bounds()) / steps[:, None]
    start = np.clip(process.parameters / steps, *bounds.T)
    found = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return process.with_parameters(found.x * steps), -found.fun * rows / 10


class Search(NamedTuple):
    """The state of a search for the greatest evidence. Rows must be Gaussian, in random order."""

    process: GaussianProcess
    hyperprior: Hyperprior
    evidence: float = 0.0

    @classmethod
    def start(cls, schema: Schema, rows: Rows, stated: Any = None, unit: float = 1) -> "Search":
        """Start with a pilot fit of the default or `stated` kernel on few rows. `unit` is the size
        of a latent 1 in the user's units."""
        bound = starting_process(schema, rows, stated, unit)
        start = (
            with_fixed_effects(bound, schema, rows)
            if bound.group_variance and not stated
            else bound
        )
        firmness = 1 + (_HANDFUL / rows.size) ** 2
        fixed = start is not bound
        hyperprior = Hyperprior(start, firmness=firmness, fixed=fixed, stated=bool(stated))
        return cls.afresh(hyperprior, rows.take(slice(PILOT_ROWS)))

    @classmethod
    def afresh(cls, hyperprior: Hyperprior, rows: Rows) -> "Search":
        search = cls(best_start(hyperprior, rows), hyperprior).continued(rows, _PILOT_EVALUATIONS)
        # On a handful of rows the search often stalls on a plateau, which a restart escapes.
        return search.continued(rows, _PILOT_EVALUATIONS) if rows.size < 2 * _HANDFUL else search

    def continued(self, rows: Rows, evaluations: int) -> "Search":
        process, evidence = maximise_evidence(self.process, self.hyperprior, rows, evaluations)
        return Search(process, self.hyperprior, evidence)

    def smoothed(self, rows: Rows) -> "Search":
        """If the default kernel found no noise, swap in an RBF if that is likelier. Exact values
        can show that a function is smoother than a Matérn's, as a formula's are."""
        if self.process.noise_variance > _EXACT:
            return self
        start, (first, *others) = self.hyperprior.start, self.hyperprior.start.factors
        start = replace(start, factors=(replace(first, kernel=RBF()), *others))
        smooth = self.afresh(replace(self.hyperprior, start=start, least_noise=_LEAST_EXACT), rows)
        return max(self, smooth, key=lambda search: search.evidence)

    def pilots(self, rows: Rows, error: float) -> list["Search"]:
        """The pilots to extend to all the `rows`. The evidence often has a rough maximum and a
        smooth one, and only all the rows can choose. The default kernel's roughness is charged in
        proportion to the leave-one-out `error`, since only what is unpredictable can be noise."""
        pilots = [self]
        if not self.hyperprior.stated:
            charged = replace(self.hyperprior, charge=min(error, 1.0))
            smooth = self.afresh(charged, rows.take(slice(PILOT_ROWS)))
            pilots = [smooth, Search(self.process, charged)]
        if rows.size <= PILOT_ROWS:
            return pilots[:1]
        process, hyperprior, _ = pilots[0]
        if process.noise_variance > _ALL_NOISE:
            # More rows can reveal a wave that the pilots took for noise.
            pilots.append(Search(best_start(hyperprior, rows), hyperprior))
        return pilots

    def extended(self, rows: Rows, least_noise: float, evaluations: int) -> "Search":
        """Continue the pilot search on more rows, with a floor on the noise variance."""
        process, hyperprior = self.process, replace(self.hyperprior, least_noise=least_noise)
        if rows.size <= PILOT_ROWS and process.noise_variance >= least_noise:
            return self._replace(hyperprior=hyperprior)
        if process.noise_variance < _NO_NOISE:
            # A pilot without conflicting rows finds no noise, which is a poor start for more rows.
            noisier = replace(process, noise_variance=10 * _NO_NOISE)
            process = max((process, noisier), key=lambda each: log_evidence(each, rows))
        return Search(process, hyperprior).continued(rows, evaluations)
