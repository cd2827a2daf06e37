"""The prior's hyperparameters, integrated out by importance sampling.

One set of samples, the members, serves every series. Each forecast weighs them by the evidence of
its own past alone, so a forecast from an earlier origin is an honest test.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import norm, qmc

from sbnn.forecasting.cases import Batch, Changes
from sbnn.forecasting.structure import Lags, Member, Structure
from sbnn.shapes import Gram, Mask, Positions, Values, Vector

Members = Float[np.ndarray, "members hyperparameters"]
Evidence = Float[np.ndarray, "members series"]
# The half-lives of a row's weight in the evidence and in the scale, as polynomials in the past's
# length. Short series tend to have changed their behaviour, and a long one needs its whole record.
_EVIDENCE_LIFE, _SCALE_LIFE = (4.0, 0.5, 0.01), (4.0, 0.15)
# A past with fewer changes than this is padded with pseudo-observations of the usual change.
_FEWEST_CHANGES = 3
# With half as many added members, the error of a ten-year forecast of carbon dioxide doubled.
_FIRST_MEMBERS, _ADDED_MEMBERS, _ROUNDS, _ELITE = 128, 64, 5, 8
# `KEPT` members are kept, chosen by their posterior weights raised to the power `_FAINT`.
KEPT, _FAINT = 96, 0.3
_TARGETS_AT_ONCE, _NEGLIGIBLE = 2048, 1e-5


class Moments(NamedTuple):
    """The moments of each row ahead, minus the first row's value. `variance` is the mean variance
    within members, which includes `noise`, and `between` is the variance of their means."""

    mean: Float[np.ndarray, "scales ahead"]
    variance: Float[np.ndarray, "scales ahead"]
    noise: Float[np.ndarray, "scales ahead"]
    between: Float[np.ndarray, "scales ahead"]
    log_evidence: Float[np.ndarray, "scales cases"]
    best: Float[np.ndarray, "scales cases"]
    degrees: Float[np.ndarray, " cases"]


@dataclass(frozen=True, eq=False)
class ParameterSamples:
    """Weighted samples of the hyperparameters. After `adapted`, the first is the likeliest.
    `usual_change` is a step's typical change, as a share of the series' mean absolute value."""

    structure: Structure
    members: Members
    log_weights: Vector
    usual_change: float
    evidence_life: tuple[float, ...] = _EVIDENCE_LIFE
    scale_life: tuple[float, ...] = _SCALE_LIFE

    @classmethod
    def drawn(
        cls, structure: Structure, usual_change: float, count: int = _FIRST_MEMBERS
    ) -> "ParameterSamples":
        members = ndtri(qmc.Sobol(structure.dimensions, rng=0).random(count))
        return cls(structure, members, np.full(count, -np.log(count)), usual_change)

    def adapted(self, evidence: Callable[["ParameterSamples"], Evidence]) -> "ParameterSamples":
        """Add members where the posteriors lie (Cornuet et al., 2012), and then thin them."""
        samples, found, rng = self, evidence(self), np.random.default_rng(0)
        ones = np.ones(self.structure.dimensions)
        proposals = [(len(self.members), 0 * ones, ones)]
        for _ in range(_ROUNDS):
            posterior = found + norm.logpdf(samples.members).sum(axis=1, keepdims=True)
            merit = logsumexp(posterior - logsumexp(posterior, axis=0), axis=1)
            elite = samples.members[np.argsort(-merit)[:_ELITE]]
            centre = np.average(elite, axis=0, weights=1 / np.arange(1, _ELITE + 1))
            proposals.append((_ADDED_MEMBERS, centre, elite.std(axis=0) + 0.1))
            added = rng.normal(*proposals[-1][1:], (_ADDED_MEMBERS, len(centre)))
            found = np.r_[found, evidence(self._of(added, np.zeros(_ADDED_MEMBERS)))]
            members = np.r_[samples.members, added]
            drawn = [np.log(n) + norm.logpdf(members, *own).sum(axis=1) for n, *own in proposals]
            samples = self._of(members, norm.logpdf(members).sum(axis=1) - logsumexp(drawn, axis=0))
        shares = softmax(_FAINT * (found + samples.log_weights[:, None]), axis=0).mean(axis=1)
        kept, chances = _thinned(shares)
        return self._of(samples.members[kept], samples.log_weights[kept] - np.log(chances))

    def evidence(self, batch: Batch, changes: Changes) -> Float[np.ndarray, "members scales cases"]:
        weights = _recency(batch, self.evidence_life)
        each = (self.innovations(batch, member, changes) for member in self.members)
        return np.array([self._log_evidence(batch, weights, *own) for own in each])

    def forecast(self, batch: Batch, changes: Changes) -> Moments:
        weights, recent = _recency(batch, self.evidence_life), _recency(batch, self.scale_life)
        owners = np.repeat(np.arange(len(batch.cases)), [len(case.ahead) for case in batch.cases])
        ahead = [case.series.places[case.ahead] - case.series.places[0] for case in batch.cases]
        codes, places = pd.factorize(np.concatenate(ahead))
        lags = Lags.between(batch.places, places) if len(places) <= _TARGETS_AT_ONCE else None
        total = np.full(changes.shape[:2], -np.inf)
        top, best = total.copy(), np.zeros(total.shape, int)
        sums = np.zeros((4, len(total), len(owners)))
        for at, member in enumerate(self.members):
            factor, innovations = self.innovations(batch, member, changes)
            merit = self.log_weights[at] + self._log_evidence(batch, weights, factor, innovations)
            total, best = np.logaddexp(total, merit), np.where(merit > top, at, best)
            top, shares = np.maximum(top, merit), np.exp(merit - total)
            # A long past rules out most members, whose forecasts are then not worked out.
            rows = np.flatnonzero((shares > _NEGLIGIBLE).any(axis=0)[owners])
            scale = self._scale(batch, recent, innovations)
            for own in (rows[part] for part in _pieces(codes[rows])):
                cases, case = np.unique(owners[own], return_inverse=True)
                needed, place = np.unique(codes[own], return_inverse=True)
                some = lags.to(needed) if lags else Lags.between(batch.places, places[needed])
                means, variances = self._ahead(
                    member, factor, innovations[:, cases], batch.cuts[cases], some
                )
                mean, size = means[:, case, place], scale[:, owners[own]]
                variance, noise = size * variances[case, place], size * self.structure.noise(member)
                # Update the weighted means and the variance between members, by Welford's method.
                share, so_far = shares[:, owners[own]], sums[..., own]
                between = (1 - share) * (mean - so_far[0]) ** 2
                sums[..., own] += share * (np.array([mean, variance, noise, between]) - so_far)
        degrees = recent.sum(axis=1) ** 2 / np.maximum(np.sum(recent**2, axis=1), 1e-9)
        mean, variance, noise, between = sums
        return Moments(
            mean, variance, noise, between, total, best, np.maximum(degrees, _FEWEST_CHANGES)
        )

    def log_jacobian(self, batch: Batch, log_slopes: Changes) -> Vector:
        """What a transformation adds to the log evidence, given its log slope at each row."""
        return np.sum(_recency(batch, self.evidence_life) * log_slopes, axis=-1)

    def _of(self, members: Members, log_weights: Vector) -> "ParameterSamples":
        return replace(self, members=members, log_weights=log_weights)

    def innovations(self, batch: Batch, member: Member, changes: Changes) -> tuple[Gram, Changes]:
        """The Cholesky factor, and each row's one-step error, standardised up to the scale."""
        factor, flat = batch.factor(self.structure, member), changes.reshape(-1, len(batch.places))
        whitened = solve_triangular(factor, flat.T, lower=True, check_finite=False).T
        return factor, whitened.reshape(changes.shape) * batch.seen

    def _scale(self, batch: Batch, weights: Changes, innovations: Changes) -> Values:
        lent = np.maximum(_FEWEST_CHANGES - batch.cuts, 1e-15)
        squares = np.einsum("cr,scr,scr->sc", weights, innovations, innovations)
        return (squares + lent * self.usual_change**2) / (weights.sum(axis=1) + lent)

    def _log_evidence(
        self, batch: Batch, weights: Changes, factor: Gram, innovations: Changes
    ) -> Values:
        """The log evidence with the scale integrated out, which gives a Student-t process."""
        scale = self._scale(batch, weights, innovations)
        return -weights @ np.log(factor.diagonal()) - weights.sum(axis=1) * np.log(scale) / 2

    def _ahead(
        self, member: Member, factor: Gram, innovations: Changes, cuts: Positions, lags: Lags
    ) -> tuple[Values, Values]:
        """Each case's means and variances at all the places that the `lags` lead to."""
        across, prior = self.structure.covariance(member, lags)
        loadings = solve_triangular(factor, across, lower=True, check_finite=False)
        explained = np.cumsum(loadings**2, axis=0)[cuts - 1] * (cuts > 0)[:, None]
        variances = np.maximum(prior - explained, 0) + self.structure.noise(member)
        return innovations @ loadings, variances


def _pieces(codes: Positions) -> Iterator[Mask]:
    """The rows ahead, in parts that have a bounded number of distinct places."""
    parts = codes // _TARGETS_AT_ONCE
    return (parts == part for part in np.unique(parts))


def _thinned(shares: Vector) -> tuple[Positions, Vector]:
    """The members to keep, and their chances of being kept. The likeliest all stay, and a sample of
    the rest stands for those that are dropped (Fearnhead and Clifford, 2003)."""
    shares = shares[order := np.argsort(-shares)] + 1e-300
    rests = np.cumsum(shares[::-1])[::-1][:KEPT]
    chances = np.minimum(shares / np.min(rests / np.arange(KEPT, 0, -1)), 1)
    kept = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    return order[kept], chances[kept]


def _recency(batch: Batch, life: tuple[float, ...]) -> Changes:
    cuts: Positions = batch.cuts[:, None]
    ages = np.maximum(cuts - 1 - np.arange(len(batch.places)), 0)
    return batch.seen * 0.5 ** (ages / np.polynomial.polynomial.polyval(cuts, life))
