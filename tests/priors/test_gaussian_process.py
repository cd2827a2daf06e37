from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from sbnn.kernels import RBF, Constant, Linear, Matern, Periodic, RationalQuadratic
from sbnn.numerics.linalg import cholesky, inverse_factor
from sbnn.priors.base import Observations
from sbnn.priors.conditioning import choose_anchors, condition
from sbnn.priors.evidence import Hyperprior, evidence_and_gradient, log_evidence
from sbnn.priors.gaussian_process import GaussianProcess
from tests.helpers import schema_of

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(0, 5, (60, 2)), RNG.uniform(-2, 7, (8, 2))
Y, KNOWN = np.sin(X[:, 0]) + 0.2 * RNG.standard_normal(60), RNG.uniform(0, 0.05, 60)
SCHEMA, FOLDS = schema_of(X), np.arange(60) % 3
DATA = Observations(SCHEMA.features(X), Y, KNOWN)


def process(kernel=None):
    kernel = kernel or Matern([1.0, 2.0], amplitude=1.5)
    return replace(GaussianProcess.bind(kernel, SCHEMA, DATA.features, Y), noise_variance=0.04)


def oracle(rows=slice(None)):
    kernel = 2.25 * sk.Matern([1.0, 2.0], nu=2.5)
    return GaussianProcessRegressor(kernel, alpha=0.04 + KNOWN[rows], optimizer=None).fit(
        X[rows], Y[rows]
    )


def exact(**options):
    anchors = (
        DATA.features,
        inverse_factor(cholesky(process().covariance(DATA.features, DATA.features))),
    )
    return condition(process(), DATA, anchors, FOLDS, 3, **options)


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


def test_hyperprior_gradient_is_the_finite_difference():
    belief = Hyperprior(process(Matern() + Linear()))
    at = belief.start.parameters + np.linspace(-1, 2, 7)
    assert belief.penalty(at)[1] == pytest.approx(
        approx_fprime(at, lambda p: belief.penalty(p)[0]), abs=1e-5
    )


def test_conditional_is_scikit_learns():
    conditioned, x = exact()[0], SCHEMA.features(NEW)
    mean, covariance = oracle().predict(NEW, return_cov=True)
    assert np.array(conditioned.moments(x)) == pytest.approx(
        np.array([mean, covariance.diagonal()]), abs=1e-7
    )
    assert conditioned.covariance(x, x) == pytest.approx(covariance, abs=1e-7)


def test_chosen_anchors_lose_nothing_that_shows():
    conditioned, _ = condition(process(), DATA, choose_anchors(process(), DATA.features, 60), FOLDS)
    assert conditioned.moments(DATA.features)[0] == pytest.approx(oracle().predict(X), abs=0.005)


@pytest.mark.parametrize("by_fold", [False, True])
def test_held_out_values_are_those_of_a_fit_without_the_rows(by_fold):
    held_out, rows = exact(by_fold=by_fold)[1], FOLDS == 1 if by_fold else np.arange(60) == 7
    mean, std = oracle(~rows).predict(X[rows], return_std=True)
    assert held_out.mean[rows] == pytest.approx(mean, abs=1e-6)
    assert held_out.variance[rows] == pytest.approx(std**2, abs=1e-6)


def test_pathwise_draws_have_the_conditional_correlation():
    x = np.linspace([1, 1], [7, 6], 12)
    covariance = oracle().predict(x, return_cov=True)[1]
    draws = exact()[0].draw(np.random.default_rng(0), 4000)(SCHEMA.features(x))
    scales = np.sqrt(covariance.diagonal())
    assert np.cov(draws) == pytest.approx(covariance / np.outer(scales, scales), abs=0.1)
