"""Letting a target that is measured in few rows build on the functions of better-measured ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from sbnn.fitting.choice import stages
from sbnn.fitting.conditioning import ConditionedPrior, condition_prior
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.optimism import COST_OF_A_PARAMETER, check_optimism
from sbnn.fitting.sites import sites_under
from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.mixture_noise import is_gaussian
from sbnn.priors.evidence import EVIDENCE_ROWS
from sbnn.processes.borrowing import Borrowing
from sbnn.processes.sparse import Prior
from sbnn.rows import Rows
from sbnn.settings import Settings
from sbnn.shapes import Gram, Parameters, Vector

Design = Float[np.ndarray, "rows terms"]
# A lender must be measured in this many further rows for each row of the borrower.
_MORE_ROWS = 0.2
# The prior variance of a coefficient, between functions that are each of about unit size.
_SPREAD = 4.0
# Borrowing must leave less than this share of the held-out deviance, or chance may be behind it.
_CLEARLY = 0.9


def with_borrowing(
    fits: Sequence[tuple[ConditionedPrior, Vector]], settings: Settings, members: int
) -> list[tuple[ConditionedPrior, Vector]]:
    """Each target's conditioned prior and optimism: as given, or built on other targets if that
    predicts clearly better."""
    done: dict[int, tuple[ConditionedPrior, Vector]] = {}
    for at in sorted(range(len(fits)), key=lambda at: -fits[at][0].data.used.sum()):
        (own, optimism), data = fits[at], fits[at][0].data
        lenders = {other: each for other, (each, _) in done.items() if _can_lend(each.data, data)}
        done[at] = fits[at]
        if lenders and not settings.prior:
            built, its_optimism = _fitted(data, lenders, settings, members)
            every = np.arange(data.fair)
            means = (each.held_out.mean[: data.fair] for each in (own, built))
            alone, helped = (own.deviance(every, mean) for mean in means)
            if helped * its_optimism.max() < _CLEARLY * alone * optimism.max():
                done[at] = built, its_optimism
    return [done[at] for at in range(len(fits))]


def built_on(
    data: Dataset, prior: Prior, lenders: Mapping[int, ConditionedPrior], members: int
) -> ConditionedPrior:
    """Condition a target as a regression on the lenders' functions, with `prior` for the rest."""
    design, count = _design(data, lenders), len(lenders)
    coefficients = _coefficients(data, design, prior)
    own = condition_prior(replace(data, borrowed=design @ coefficients), [prior], members)
    constant, factors = float(coefficients[0]), coefficients[1 : 1 + count]
    mean, variance, shifts = own.held_out.mean + constant, own.held_out.variance, own.shifts
    for factor, lender in zip(factors, lenders.values(), strict=True):
        # A new row has no measurement of any target, so a held-out one has none either.
        there = lender.posterior.marginals(data.rows.x).gaussians
        for part, held_out in zip(there, lender.held_out, strict=True):
            part[lender.data.used[data.used]] = held_out[data.used[lender.data.used]]
        mean, variance = mean + factor * there.mean, variance + factor**2 * there.variance
        shifts += tuple(shift._replace(weights=factor * shift.weights) for shift in lender.shifts)
    functions = tuple(lender.posterior for lender in lenders.values())
    posterior = Borrowing(own.posterior, functions, tuple(lenders), factors, constant)
    return ConditionedPrior(
        data, own.priors, own.noise, posterior, Gaussians(mean, variance), shifts
    )


def _can_lend(lender: Dataset, data: Dataset) -> bool:
    simple = lender.likelihood.outputs == data.likelihood.outputs == 1
    return simple and np.sum(lender.used & ~data.used) >= _MORE_ROWS * data.used.sum()


def _fitted(
    data: Dataset, lenders: Mapping[int, ConditionedPrior], settings: Settings, members: int
) -> tuple[ConditionedPrior, Vector]:
    """Fit the lenders' coefficients and the prior of the remainder in turn, twice each."""
    design, prior = _design(data, lenders), None
    for _ in range(2):
        rest = replace(data, borrowed=design @ _coefficients(data, design, prior))
        prior_fit = stages(data).pilot(rest, None, settings.seed)
        (prior,) = prior_fit.priors
    prior_fit, optimism = check_optimism(stages(data).finished(prior_fit))
    optimism *= np.exp(min(COST_OF_A_PARAMETER * design.shape[1] / data.fair, 1))
    return built_on(data, prior_fit.priors[0], lenders, members), optimism


def _design(data: Dataset, lenders: Mapping[int, ConditionedPrior]) -> Design:
    """The regressors: a constant, each lender's function, and each Gaussian lender's residual."""
    means, misses = [], []
    for lender in lenders.values():
        means.append(mean := lender.posterior.mean(data.rows.x)[:, 0])
        if is_gaussian(lender.data.likelihood, lender.data.rows):
            measured, shared = mean.copy(), lender.data.used[data.used]
            measured[shared] = lender.data.rows.y[data.used[lender.data.used], 0]
            misses.append(measured - mean)
    return np.column_stack([np.ones(data.rows.size), *means, *misses])


def _coefficients(data: Dataset, design: Design, prior: Prior | None) -> Parameters:
    """The coefficients by generalised least squares, from the first sites if there is no prior."""
    head = slice(EVIDENCE_ROWS)
    rough = data.likelihood.first_sites(data.rows.take(head))
    coefficients = _solved(design[head], rough, 0.1 * np.eye(rough.size))
    if prior is None:
        return coefficients
    rest = replace(data, borrowed=design @ coefficients).rows.take(head)
    sites = sites_under([prior], data.likelihood, rest)[0]
    sites = sites._replace(y=sites.y + (design @ coefficients)[head, None])
    return _solved(design[head], sites, prior.covariance(rest.x, rest.x))


def _solved(design: Design, rows: Rows, covariance: Gram) -> Parameters:
    weighted = np.linalg.solve(covariance + np.diag(rows.variance[:, 0]), design).T
    return np.linalg.solve(
        weighted @ design + np.eye(len(weighted)) / _SPREAD, weighted @ rows.y[:, 0]
    )
