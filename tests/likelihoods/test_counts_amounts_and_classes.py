"""The likelihoods whose functions are logarithms and logits, against SciPy and statsmodels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, special, stats

from sbnn.distributions import Intercepts
from sbnn.likelihoods import LIKELIHOODS, Gaussians, Likelihood
from sbnn.likelihoods.categorical import Categorical
from sbnn.likelihoods.expectations import expected_log_density, gradients
from sbnn.rows import Rows

Y, SIDES = np.array([0.0, 1, 4, 9, 2, 6]), np.array([0, 0, 0, 0, -1, 1])
F = np.array([[0.1, -0.5], [0.4, 0.2], [1.0, 1.5], [1.8, 0.0], [1.2, 0.7], [0.9, -1.0]])
VARIANCES = np.array([[0.05, 0.3], [0.2, 0.1], [0.1, 0.6], [0.02, 0.2], [0.3, 0.4], [1.5, 0.5]])
SIZED = ["count", "zero-heavy count", "gamma", "hurdle"]


def rows_of(likelihood, y=Y, sides=SIDES, exposure=1.0):
    y = np.where(likelihood.admits(y), y, 0.5)
    rows = Rows.of(None, y)._replace(censoring=(0 * y + sides).astype(int)[:, None])
    return rows._replace(exposure=exposure + 0 * y, offset=np.zeros((len(y), likelihood.outputs)))


def density(name, dispersion, **facts):
    likelihood = LIKELIHOODS[name]
    noise = np.array([[0, 0, np.log(dispersion), 0, 0, 0]])
    return likelihood.log_density(
        rows_of(likelihood, **facts), F[:, : likelihood.outputs], noise, np
    )


def with_tails(distribution, y, exact):
    before = np.ceil(y) - 1 if exact == "logpmf" else y
    tails = np.where(SIDES < 0, distribution.logcdf(y), distribution.logsf(before))
    return np.where(SIDES, tails, getattr(distribution, exact)(y))


def parted(name):
    """A likelihood with three components, its rows, its functions and its noise."""
    likelihood = LIKELIHOODS[name]
    rows, f = rows_of(likelihood), Gaussians(*(a[:, : likelihood.outputs] for a in (F, VARIANCES)))
    start = likelihood.forms(-0.7, rows, f)[-1].start
    return likelihood, rows, f, start + np.random.default_rng(0).normal(0, 0.5, (6, len(start)))


def predictive_of(name):
    likelihood, rows, f, noise = parted(name)
    return likelihood.predictive(rows, f, noise, Intercepts())[:5]


def test_a_count_is_scipys_negative_binomial_poisson_or_binomial():
    mean = np.exp(F[:, 0])
    expected = with_tails(stats.nbinom(2, 2 / (2 + mean)), Y, "logpmf")
    assert density("count", 0.5) == pytest.approx(expected, abs=1e-5)
    poisson = stats.poisson(mean)
    assert density("count", 1e-12) == pytest.approx(with_tails(poisson, Y, "logpmf"), abs=1e-4)
    parts = np.exp(
        [with_tails(each, Y, "logpmf") for each in (stats.binom(10, mean / 10), poisson)]
    )
    noise = np.c_[np.zeros((6, 2)), np.full(6, -30), np.log(1 - mean / 10), np.zeros((6, 2))]
    under = LIKELIHOODS["count"].log_density(rows_of(LIKELIHOODS["count"]), F[:, :1], noise, np)
    assert np.exp(under) == pytest.approx([0.99, 0.01] @ parts, rel=1e-4)


def test_a_count_with_exposure_is_statsmodels():
    exposure = np.array([0.5, 1, 2, 3, 0.1, 7])
    expected = sm.NegativeBinomial(Y, F[:, :1], exposure=exposure).loglikeobs(
        np.array([1, np.log(0.3)])
    )
    assert density("count", 0.3, sides=0, exposure=exposure) == pytest.approx(expected, abs=1e-5)


def test_amounts_are_scipys_gamma_with_a_chance_of_zero():
    gamma, on = stats.gamma(2.5, scale=np.exp(F[:, 0]) / 2.5), special.expit(F[:, 1])
    sizes = with_tails(gamma, np.maximum(Y, 0.5), "logpdf")
    assert density("gamma", 0.4) == pytest.approx(sizes, abs=1e-5)
    expected = on * np.exp(sizes) * (Y > 0) + (1 - on) * ((Y == 0) | (SIDES < 0))
    assert density("hurdle", 0.4) == pytest.approx(np.log(expected), abs=1e-5)


def test_a_zero_heavy_count_is_zero_or_one_more_than_a_count():
    shifted, on = stats.nbinom(2, 2 / (2 + np.exp(F[:, 0])), loc=1), special.expit(F[:, 1])
    expected = on * np.exp(with_tails(shifted, Y, "logpmf")) + (1 - on) * ((Y == 0) | (SIDES < 0))
    assert density("zero-heavy count", 0.5) == pytest.approx(np.log(expected), abs=1e-5)


def test_classes_are_statsmodels_logits():
    codes, noise = np.array([0.0, 1, 2, 1, 0, 2]), np.zeros((1, 2))
    three = Categorical(3).log_density(
        rows_of(Categorical(3), codes, 0), np.c_[np.zeros(6), F], noise, np
    )
    assert three == pytest.approx(sm.MNLogit(codes, F).loglikeobs(np.eye(2).ravel()).sum(axis=1))
    two = Categorical().log_density(rows_of(Categorical(), codes % 2, 0), F[:, :1], noise, np)
    assert two == pytest.approx(sm.Logit(codes % 2, F[:, :1]).loglikeobs(np.ones(1)))


@pytest.mark.parametrize("name", [*SIZED, "binary"])
def test_training_takes_the_expected_log_density_and_its_gradient(name):
    likelihood, own = LIKELIHOODS[name], slice(LIKELIHOODS[name].outputs)
    rows = rows_of(likelihood, np.minimum(Y, 1), 0) if name == "binary" else rows_of(likelihood)
    noise = likelihood.noise(np.full((6, likelihood.outputs), -0.4), np)

    def exact(mean):
        return expected_log_density.dispatch(Likelihood)(
            likelihood, rows, Gaussians(mean, VARIANCES[:, own] / 15), noise, np
        )

    def trained(mean):
        return expected_log_density(
            likelihood, rows, Gaussians(mean, VARIANCES[:, own] / 15), noise, jnp
        )

    values, slopes = jax.jit(
        lambda mean: (trained(mean), jax.grad(lambda at: trained(at).sum())(mean))
    )(F[:, own])
    assert np.asarray(values) == pytest.approx(exact(F[:, own]), abs=0.01)
    expected = (exact(F[:, own] + 1e-4) - exact(F[:, own] - 1e-4)) / 2e-4
    assert np.asarray(slopes).sum(axis=1) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", [*SIZED, "classes"])
def test_written_gradients_are_the_finite_differences(name):
    if name == "classes":
        likelihood, noise = Categorical(2), np.full((6, 2), 0.2)
        arguments = rows_of(likelihood, Y % 2, 0), Gaussians(F, VARIANCES), noise
    else:
        likelihood, *arguments = parted(name)
    pairs = (
        gradients(likelihood, *arguments),
        gradients.dispatch(Likelihood)(likelihood, *arguments),
    )
    for written, numeric in zip(*pairs, strict=True):
        assert written == pytest.approx(numeric, abs=3e-3)


def test_an_uncertain_poisson_is_the_integral_over_its_function():
    likelihood, y = LIKELIHOODS["count"], np.arange(0.0, 200, 8)
    f = Gaussians(np.full((25, 1), np.log(50)), np.full((25, 1), 0.2))
    noise = likelihood.noise(np.full((25, 1), -20), np)
    predictive = likelihood.predictive(rows_of(likelihood, y, 0), f, noise, Intercepts())
    rate = stats.lognorm(0.2**0.5, scale=50 * np.exp(-0.1))
    expected = integrate.quad_vec(lambda at: rate.pdf(at) * stats.poisson.cdf(y, at), 0, 1000)[0]
    assert predictive.cdf(y) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", SIZED[:2])
def test_a_counts_answers_are_sums_of_its_probabilities(name):
    predictive, values = predictive_of(name), np.arange(3000.0)[:, None]
    chances = np.exp(predictive.logpdf(values))
    cdf, mean = chances.cumsum(axis=0), (values * chances).sum(axis=0)
    assert cdf[-1] == pytest.approx(1)
    assert predictive.cdf(values[:50] + 0.5) == pytest.approx(cdf[:50])
    assert predictive.mean() == pytest.approx(mean)
    assert predictive.std() ** 2 == pytest.approx(((values - mean) ** 2 * chances).sum(axis=0))
    for level in (0.01, 0.5, 0.95):
        assert np.array_equal(predictive.ppf(level), np.argmax(cdf >= level, axis=0))
    assert predictive.crps(Y[:5]) == pytest.approx(
        ((cdf - (values >= Y[:5])) ** 2).sum(axis=0), rel=2e-3
    )
    assert np.all(predictive.logpdf([[2.5], [-1]]) == -np.inf)


@pytest.mark.parametrize("name", SIZED)
def test_draws_have_the_stated_moments_quantiles_and_crps(name):
    predictive = predictive_of(name)
    draws = predictive.sample(100_000)
    assert draws.min() >= 0
    assert np.all(draws % 1 == 0) == predictive.whole
    assert draws.mean(axis=1) == pytest.approx(predictive.mean(), rel=0.02)
    assert draws.std(axis=1) == pytest.approx(predictive.std(), rel=0.05)
    for y in predictive.ppf([[0.1], [0.6], [0.95]]):
        assert np.mean(draws <= y[:, None], axis=1) == pytest.approx(predictive.cdf(y), abs=0.01)
        crps = abs(draws - y[:, None]).mean(axis=1) - abs(np.diff(draws)).mean(axis=1) / 2
        assert predictive.crps(y) == pytest.approx(crps, rel=0.03)
    functions = predictive._functions(np.random.default_rng(0).normal(size=(5, 2, 100_000)))
    assert functions.std(axis=1) == pytest.approx(predictive.model_std(), rel=0.03)
