import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from sbnn.inference.kl import gaussian_kl, stein_kl
from sbnn.inference.measurement import Measurements, Region
from sbnn.inference.selbo import Batch, expected_log_likelihood, take_steps
from sbnn.inference.stein import stein_score
from sbnn.networks.base import Functions
from tests.helpers import quick, wave

RNG = np.random.default_rng(0)
MEAN, FACTORS, GAMMA = np.array([0.5, -0.2, 0.1]), RNG.normal(0, 0.5, (3, 4)), 0.05
PRIOR = np.array([[1.0, 0.5, 0.1], [0.5, 1.0, 0.5], [0.1, 0.5, 1.0]]) + GAMMA * np.eye(3)
AT = Measurements(
    np.zeros((3, 1)), np.zeros((1, 3)), np.linalg.inv(np.linalg.cholesky(PRIOR)), np.array(GAMMA)
)


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def functions(mean=MEAN, factors=FACTORS):
    return Functions(
        jnp.asarray(mean)[None], jnp.asarray(factors)[None], jnp.full((1, 3), np.log(0.7))
    )


def test_closed_form_kl_is_the_monte_carlo_average():
    q = stats.multivariate_normal(MEAN, FACTORS @ FACTORS.T + GAMMA * np.eye(3))
    draws = q.rvs(400_000, random_state=0)
    expected = np.mean(q.logpdf(draws) - stats.multivariate_normal(cov=PRIOR).logpdf(draws))
    assert float(gaussian_kl(functions(), AT)[0]) == pytest.approx(expected, abs=0.01)


def test_closed_form_kl_has_the_known_gradient():
    gradient = jax.grad(lambda factors: gaussian_kl(functions(factors=factors), AT)[0])(FACTORS)
    own = FACTORS @ FACTORS.T + GAMMA * np.eye(3)
    assert np.asarray(gradient) == pytest.approx(
        (np.linalg.inv(PRIOR) - np.linalg.inv(own)) @ FACTORS, abs=1e-4
    )


def test_expected_log_likelihood_is_the_monte_carlo_average():
    y, known = np.array([1.0, 0.0, -1.0]), np.array([0.0, 0.1, 0.3])
    draws = MEAN + RNG.standard_normal((400_000, 4)) @ FACTORS.T
    expected = stats.norm(draws, np.sqrt(0.49 + known)).logpdf(y).mean(axis=0)
    ours = expected_log_likelihood(functions(), Batch(None, y, known, None, None))
    assert np.asarray(ours[0]) == pytest.approx(expected, abs=0.02)


def test_stein_estimator_finds_a_gaussians_score():
    covariance = np.array([[1.0, 0.6], [0.6, 2.0]])
    samples = RNG.multivariate_normal([3, -1], covariance, 1000)
    at = np.array([3, -1]) + RNG.uniform(-1, 1, (50, 2))
    expected = -(at - [3, -1]) @ np.linalg.inv(covariance)
    error = np.asarray(stein_score(jnp.asarray(samples), jnp.asarray(at))) - expected
    assert np.linalg.norm(error) < 0.3 * np.linalg.norm(expected)


@pytest.mark.parametrize("sampled_prior", [False, True])
def test_sampled_and_closed_form_routes_have_the_same_gradient(sampled_prior):
    rng = np.random.default_rng(1)
    normal, jitter = rng.standard_normal((4, 1000)), np.sqrt(GAMMA) * rng.standard_normal((1000, 3))
    samples = rng.multivariate_normal(np.zeros(3), PRIOR, 1000) if sampled_prior else None

    def sampled(mean, factors):
        q = functions(mean, factors @ normal / np.sqrt(1000))
        return stein_kl(q, AT._replace(jitter=jitter, samples=samples))[0]

    routes = (sampled, lambda mean, factors: gaussian_kl(functions(mean, factors), AT)[0])
    ours, exact = (np.column_stack(jax.grad(route, (0, 1))(MEAN, FACTORS)) for route in routes)
    assert np.linalg.norm(ours - exact) < 0.35 * np.linalg.norm(exact)


def test_measurement_points_cover_the_query_and_keep_levels_whole():
    rows = np.c_[RNG.uniform(0, 1, 50), RNG.integers(2, size=50)]
    region = Region(rows, np.array([[9.0, 1.0]]), np.array([True, False]))
    points = np.vstack([region.anywhere(RNG, 100, region.box(0.25)), region.near(RNG, 100)])
    assert np.sum(points[:, 0] == 9) == 50
    assert set(points[:, 1]) == {0, 1}


def test_a_second_fit_of_similar_size_compiles_nothing():
    quick().fit(*wave(200))
    programs = take_steps._cache_size()
    quick(max_steps=70, kl_weight=0.1, learning_rate=0.02, random_state=1).fit(*wave(260, seed=1))
    assert take_steps._cache_size() == programs
