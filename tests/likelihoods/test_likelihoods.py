import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from sbnn.distributions import Link
from sbnn.likelihoods import LIKELIHOODS, Likelihood
from sbnn.likelihoods.base import Gaussians
from sbnn.likelihoods.expectations import expected_log_density, gradients, log_predictive
from sbnn.likelihoods.sites import next_sites
from sbnn.rows import Rows
from tests.helpers import covered, prior_alone, quick, wave

FAMILIES = ["gaussian", "heteroscedastic", "student-t", "mixture"]
ROWS = Rows.of(None, np.array([1.0, 0.0, -1.0, 0.5]), np.array([0.0, 0.3, 0.2, 0.1]))
ROWS = ROWS._replace(censoring=np.array([[0], [0], [-1], [1]]), exposure=np.ones(4))
F = Gaussians(np.array([[0.5], [-0.2], [-0.4], [0.1]]), np.array([[0.2], [0.05], [0.3], [0.1]]))


def some_noise(name):
    start = LIKELIHOODS[name].forms(np.log(0.7), ROWS, F)[-1].start
    return start + np.random.default_rng(0).normal(0, 0.2, (4, len(start)))


def over_f(function):
    """Each row's expectation of `function(f)`, by adaptive quadrature."""

    def weighted(z):
        return stats.norm.pdf(z) * function(F.mean + np.sqrt(F.variance) * z)

    return integrate.quad_vec(weighted, -9, 9)[0]


def test_gaussian_density_is_scipys_with_censored_rows_as_tails():
    likelihood = LIKELIHOODS["gaussian"]
    noise = likelihood.noise(np.full((4, 1), np.log(0.7)), np)
    normal, y = stats.norm(F.mean[:, 0], np.hypot(0.7, ROWS.known_error[:, 0])), ROWS.y[:, 0]
    expected = np.r_[normal.logpdf(y)[:2], normal.logcdf(y)[2], normal.logsf(y)[3]]
    assert likelihood.log_density(ROWS, F.mean, noise, np) == pytest.approx(expected)


def test_student_t_density_is_near_scipys():
    likelihood, y = LIKELIHOODS["student-t"], np.linspace(-4, 4, 25)
    noise = likelihood.noise(np.full((25, 1), 0.35), np)
    ours = likelihood.log_density(Rows.of(None, y), np.zeros((25, 1)), noise, np)
    assert ours == pytest.approx(stats.t(4).logpdf(y), abs=0.15)


@pytest.mark.parametrize("name", FAMILIES)
def test_training_calibration_and_prediction_integrate_one_density(name):
    likelihood, noise = LIKELIHOODS[name], some_noise(name)

    def density(f):
        return likelihood.log_density(ROWS, f, noise, np)

    trained = expected_log_density(likelihood, ROWS, Gaussians(*map(jnp.asarray, F)), noise, jnp)
    assert np.asarray(trained) == pytest.approx(over_f(density), abs=2e-3)
    marginal = over_f(lambda f: np.exp(density(f)))
    assert np.exp(log_predictive(likelihood, ROWS, F, noise)) == pytest.approx(marginal)
    predictive = likelihood.predictive(ROWS, F, noise, Link())
    at_most = predictive.cdf(ROWS.y[:, 0])
    expected = np.r_[np.exp(predictive.logpdf(ROWS.y[:, 0]))[:2], at_most[2], 1 - at_most[3]]
    assert marginal == pytest.approx(expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_written_gradients_are_the_finite_differences(name):
    likelihood, arguments = LIKELIHOODS[name], (ROWS, F, some_noise(name))
    pairs = (
        gradients(likelihood, *arguments),
        gradients.dispatch(Likelihood)(likelihood, *arguments),
    )
    for written, numeric in zip(*pairs, strict=True):
        assert written == pytest.approx(numeric, abs=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "student-t"])
def test_a_stand_in_gives_the_true_posteriors_moments(name):
    likelihood, noise = LIKELIHOODS[name], some_noise(name)
    mass, first, second = (
        over_f(lambda f, k=k: f[:, 0] ** k * np.exp(likelihood.log_density(ROWS, f, noise, np)))
        for k in range(3)
    )
    sites = next_sites(likelihood, ROWS, F, noise, ROWS.with_noise(0.5))
    variance = 1 / (1 / F.variance + 1 / sites.variance)
    mean = variance * (F.mean / F.variance + sites.y / sites.variance)
    assert mean[:, 0] == pytest.approx(first / mass, abs=1e-4)
    assert variance[:, 0] == pytest.approx(second / mass - (first / mass) ** 2, abs=1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_auto_finds_the_family_and_the_true_density(name):
    found, gaps = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x, sides = rng.uniform(-1, 1, 6000), rng.choice([-1, 1], 6000)
        truth = {
            "gaussian": stats.norm(),
            "heteroscedastic": stats.norm(0, np.exp(x)),
            "student-t": stats.t(3),
            "mixture": stats.norm(sides, 0.2),
        }[name]
        noise = truth.rvs(6000, rng)
        model = prior_alone().fit(x[:1000, None], (8 * x + noise)[:1000])
        ours = model.predict_dist(x[:, None]).logpdf(8 * x + noise)
        found.append(model.likelihood_)
        gaps.append(np.mean((truth.logpdf(noise) - ours)[1000:]) - np.log(2) * (name == "mixture"))
    assert found.count(name) >= 2
    assert np.mean(gaps) < 0.025


@pytest.mark.parametrize("name", FAMILIES)
def test_a_named_likelihood_is_used_and_covers(name):
    model = quick(likelihood=name).fit(*wave())
    assert model.likelihood_ == name
    assert 0.85 < covered(model, *wave(2000, seed=1)) < 0.95


def test_a_rounded_target_earns_no_spikes():
    x, y = wave(600, noise=0.6)
    predictive = prior_alone(likelihood="mixture").fit(x, y.round()).predict_dist(x)
    assert predictive.logpdf(y.round()).max() < 0


def test_a_price_needs_no_transforming():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, (1400, 1))
    y = np.exp(5 + x[:, 0] + 0.3 * rng.standard_normal(1400))
    predictive = quick().fit(x[:400], y[:400]).predict_dist(x[400:])
    truth = stats.lognorm(0.3, scale=np.exp(5 + x[400:, 0]))
    assert predictive.logpdf(y[400:]).mean() > truth.logpdf(y[400:]).mean() - 0.04
    assert predictive.mean() == pytest.approx(truth.mean(), rel=0.12)
    assert predictive.ppf(0.001).min() > 0
