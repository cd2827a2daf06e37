from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from sbnn.kernels import RBF, Constant, Linear, Matern, Periodic, RationalQuadratic
from sbnn.numerics.linalg import cholesky, inverse_factor
from sbnn.priors.evidence import Hyperprior, evidence_and_gradient, log_evidence
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.processes.base import Conditioned
from sbnn.processes.independent import Independent
from sbnn.processes.sparse import Inducing, condition
from sbnn.rows import Rows
from tests.helpers import schema_of

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(0, 5, (60, 2)), RNG.uniform(-2, 7, (8, 2))
Y, KNOWN = np.sin(X[:, 0]) + 0.2 * RNG.standard_normal(60), RNG.uniform(0, 0.05, 60)
SCHEMA, FOLDS = schema_of(X), np.arange(60) % 3
DATA = Rows.of(SCHEMA.features(X), Y, np.sqrt(KNOWN))._replace(fold=FOLDS)


def process(kernel=None):
    kernel = kernel or Matern([1.0, 2.0], amplitude=1.5)
    return replace(GaussianProcess.bind(kernel, SCHEMA, DATA.x, Y), noise_variance=0.04)


def oracle(rows=slice(None)):
    kernel = 2.25 * sk.Matern([1.0, 2.0], nu=2.5)
    return GaussianProcessRegressor(kernel, alpha=0.04 + KNOWN[rows], optimizer=None).fit(
        X[rows], Y[rows]
    )


def exact(by_fold=False):
    to_basis = inverse_factor(cholesky(process().covariance(DATA.x, DATA.x)))
    rows = DATA.with_noise(0.04)._replace(group=by_fold * (1 + FOLDS))
    return condition(Inducing(process(), DATA.x, to_basis), rows, 3)


def test_marginal_likelihood_is_scikit_learns():
    assert log_evidence(process(), DATA) == pytest.approx(oracle().log_marginal_likelihood_value_)


@pytest.mark.parametrize(
    "kernel",
    [
        *(Matern(nu=nu) for nu in (0.5, 1.5, 2.5)),
        (Linear() + RBF(columns=0)) * Periodic(3.0, columns=1) + RationalQuadratic() + Constant(),
    ],
    ids=repr,
)
def test_gradient_is_the_finite_difference(kernel):
    start = process(kernel)
    numeric = approx_fprime(
        start.parameters, lambda p: log_evidence(start.with_parameters(p), DATA), 1e-5
    )
    assert evidence_and_gradient(start, DATA)[1] == pytest.approx(numeric, rel=0.01, abs=0.01)


@pytest.mark.parametrize("charge", [0, 0.7])
def test_hyperprior_gradient_is_the_finite_difference(charge):
    hyperprior = Hyperprior(process(Matern() + Linear()), charge=charge)
    at = hyperprior.start.parameters + np.linspace(-1, 2, 7)
    assert hyperprior.penalty(at)[1] == pytest.approx(
        approx_fprime(at, lambda p: hyperprior.penalty(p)[0]), abs=1e-5
    )


def test_conditional_is_scikit_learns():
    conditioned, x = exact()[0], SCHEMA.features(NEW)
    mean, covariance = oracle().predict(NEW, return_cov=True)
    assert np.hstack(conditioned.marginals(x)[:2]) == pytest.approx(
        np.c_[mean, covariance.diagonal()], abs=1e-7
    )
    assert conditioned.covariance(x, x) == pytest.approx(covariance, abs=1e-7)


def test_chosen_inducing_points_lose_nothing_that_shows():
    assert process().condition(DATA.with_noise(0.04)).mean(DATA.x)[:, 0] == pytest.approx(
        oracle().predict(X), abs=0.005
    )


@pytest.mark.parametrize("by_fold", [False, True])
def test_held_out_values_are_those_of_a_fit_without_the_rows(by_fold):
    held_out, rows = exact(by_fold=by_fold)[1], FOLDS == 1 if by_fold else np.arange(60) == 7
    mean, std = oracle(~rows).predict(X[rows], return_std=True)
    assert held_out.mean[rows, 0] == pytest.approx(mean, abs=1e-6)
    assert held_out.variance[rows, 0] == pytest.approx(std**2, abs=1e-6)


def test_pathwise_draws_have_the_conditional_correlation():
    x = np.linspace([1, 1], [7, 6], 12)
    covariance = oracle().predict(x, return_cov=True)[1]
    draws = exact()[0].sample(np.random.default_rng(0), 4000)(SCHEMA.features(x))[:, 0]
    scales = np.sqrt(covariance.diagonal())
    assert (np.cov(draws) - covariance) / np.outer(scales, scales) == pytest.approx(0, abs=0.1)


def test_conditioning_twice_is_conditioning_once():
    rows, x = DATA.with_noise(0.04), SCHEMA.features(NEW)
    twice = Conditioned(process().condition(rows.take(slice(20))), rows.take(slice(20, None)))
    mean, covariance = oracle().predict(NEW, return_cov=True)
    assert twice.mean(x)[:, 0] == pytest.approx(mean, abs=1e-6)
    assert twice.covariance(x, x) == pytest.approx(covariance, abs=1e-6)
    draws = twice.sample(np.random.default_rng(0), 4000)(x)[:, 0]
    assert draws.var(axis=1) == pytest.approx(twice.marginals(x).variance[:, 0], rel=0.25)


def test_independent_outputs_are_each_their_own_process():
    parts, x = (process(), process(RBF([2.0, 0.7]))), SCHEMA.features(NEW)
    rows = Rows.of(DATA.x, np.c_[Y, X[:, 1]], 0.2)
    both = Conditioned(Independent(parts), rows)
    covariances = both.covariances(x, x)
    for at, part in enumerate(parts):
        alone = part.condition(rows.output(at))
        assert both.mean(x)[:, at] == pytest.approx(alone.mean(x)[:, 0], abs=1e-3)
        assert covariances[at] == pytest.approx(alone.covariance(x, x), abs=1e-3)
    # A conditioned prior's draws have the error of its random features, which many seeds remove.
    draws = np.concatenate([both.sample(np.random.default_rng(s), 500)(x) for s in range(8)], 2)
    assert draws.var(axis=2) == pytest.approx(both.marginals(x).variance, rel=0.1)
