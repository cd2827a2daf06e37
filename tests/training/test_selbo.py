import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from sbnn import plots
from sbnn.likelihoods import LIKELIHOODS
from sbnn.networks.base import Functions, Inputs
from sbnn.rows import Rows
from sbnn.training.kl import gaussian_kl, stein_kl
from sbnn.training.measurement import MeasurementSet, Region
from sbnn.training.optimiser import Optimiser, State
from sbnn.training.selbo import selbo, take_steps
from sbnn.training.stein import stein_score
from sbnn.training.step import Method, Step
from tests.helpers import quick, wave

RNG = np.random.default_rng(0)
MEAN, FACTORS, GAMMA = np.array([0.5, -0.2, 0.1]), RNG.normal(0, 0.5, (3, 4)), 0.05
PRIOR = np.array([[1.0, 0.5, 0.1], [0.5, 1.0, 0.5], [0.1, 0.5, 1.0]]) + GAMMA * np.eye(3)
AT = MeasurementSet(
    np.zeros((3, 1)), np.zeros((1, 3)), np.linalg.inv(np.linalg.cholesky(PRIOR)), np.array(GAMMA)
)
Y, NOISE = np.array([1.0, 0.2, -0.8]), 0.7
POSTERIOR = np.linalg.inv(np.linalg.inv(PRIOR) + np.eye(3) / NOISE**2)
POSTERIOR_MEAN = POSTERIOR @ Y / NOISE**2
LOG_EVIDENCE = stats.multivariate_normal(cov=PRIOR + NOISE**2 * np.eye(3)).logpdf(Y)


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def functions(mean=MEAN, factors=FACTORS):
    mean, factors = (jnp.asarray(part)[None, :, None] for part in (mean, factors))
    return Functions(mean, factors, jnp.full(mean.shape, np.log(NOISE)))


def exact_kl(mean, covariance, prior=PRIOR):
    ratio = np.linalg.solve(prior, covariance)
    distance = mean @ np.linalg.solve(prior, mean)
    return (np.trace(ratio) + distance - len(mean) - np.linalg.slogdet(ratio)[1]) / 2


class Free:
    """Any Gaussian at the rows, with known noise: a network that can be the exact posterior."""

    def functions(self, weights, inputs, x, draws, xp):
        factors = weights["factors"] @ draws["normal"] if draws else weights["factors"]
        return functions(weights["mean"], factors)


def conjugate(kl, steps=None, draws=200):
    """All rows are the batch and the measurement set, and λ is 1. The prior has the SELBO's γ on
    its diagonal, and so does q; with γ near 0 that is the plain evidence lower bound."""
    rng, gamma = np.random.default_rng(0), 1e-4
    whitening = np.linalg.inv(np.linalg.cholesky(PRIOR))
    at = MeasurementSet(np.zeros((0, 1)), np.zeros((1, 1, 3)), whitening[None], np.array([gamma]))
    rows = Rows.of(np.zeros((3, 1)), Y)._replace(group=None, offset=np.zeros((3, 1)))
    step = Step(rows, np.array([-1]), at, {}, 1.0, 0.0)
    method = Method(Free(), (LIKELIHOODS["gaussian"],), Optimiser(), kl=kl)
    if steps:
        step = jax.tree.map(lambda part: np.repeat(np.array(part)[None], steps, 0), step)
        step = step._replace(learning_rate=np.linspace(0.05, 0, steps))
    if kl is stein_kl:
        normal = rng.standard_normal((steps, 3, draws))
        normal = (normal - normal.mean(axis=2, keepdims=True)) / draws**0.5
        jitter = gamma**0.5 * rng.standard_normal((steps, 1, draws, 3))
        step = step._replace(
            draws={"normal": normal}, measurement=step.measurement._replace(jitter=jitter)
        )
    return method, Inputs(*[None] * 5, np.ones(1)), step


def test_the_selbo_lies_under_the_log_evidence_by_the_distance_to_the_posterior():
    method, inputs, step = conjugate(gaussian_kl)
    for rng in np.random.default_rng(0).spawn(20):
        mean, factors = rng.normal(POSTERIOR_MEAN, 0.3), rng.normal(0, 0.4, (3, 4))
        terms = selbo({"mean": mean, "factors": factors}, method, inputs, step)
        own = factors @ factors.T + 1e-4 * np.eye(3)
        gap = exact_kl(mean - POSTERIOR_MEAN, own, POSTERIOR)
        assert 3 * float(terms.selbo[0]) < LOG_EVIDENCE
        assert 3 * float(terms.selbo[0]) == pytest.approx(LOG_EVIDENCE - gap, abs=0.01)
        assert float(terms.kl[0]) == pytest.approx(exact_kl(mean, own), abs=0.01)


@pytest.mark.parametrize(("kl", "tolerance"), [(gaussian_kl, 0.003), (stein_kl, 0.06)])
def test_training_approaches_the_exact_posterior(kl, tolerance):
    method, inputs, steps = conjugate(kl, steps=500)
    weights = {"mean": jnp.zeros(3), "factors": 0.3 * jnp.eye(3)}
    state, terms = take_steps(method, inputs, State.at(weights), steps)
    mean, factors = (np.asarray(state.weights[name]) for name in weights)
    assert mean == pytest.approx(POSTERIOR_MEAN, abs=tolerance)
    assert factors @ factors.T == pytest.approx(POSTERIOR, abs=tolerance)
    assert 3 * float(terms.selbo[0, 0]) < LOG_EVIDENCE - 1
    assert 3 * float(terms.selbo[-20:].mean()) == pytest.approx(LOG_EVIDENCE, abs=tolerance)


@pytest.mark.parametrize("kl", [gaussian_kl, stein_kl])
def test_each_estimator_gives_the_closed_form(kl):
    rng = np.random.default_rng(0)
    factors = FACTORS @ rng.standard_normal((4, 30)) / 30**0.5
    value = kl(functions(factors=factors), AT._replace(jitter=np.zeros((30, 3))))
    expected = exact_kl(MEAN, factors @ factors.T + GAMMA * np.eye(3))
    assert float(value[0]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_fit_keeps_its_history_and_a_plot_shows_it(recipe):
    x, y = wave()
    model = quick(recipe=recipe, max_steps=230, batch_size=20).fit(x, y + np.sign(x[:, 0]))
    history = model.history_.query("ensemble == 0")
    assert history["step"].tolist() == [50, 100, 150, 200, 230]
    assert history["selbo"].iloc[-1] > history["selbo"].iloc[0]
    expected = history["expected_log_likelihood"] - 0.24 / 20 * history["kl"]
    assert history["selbo"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-4)
    assert plots.plot_training(model).lines[0].get_ydata() == pytest.approx(
        history["selbo"].to_numpy()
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


def test_stein_estimator_finds_a_gaussians_score():
    covariance = np.array([[1.0, 0.6], [0.6, 2.0]])
    samples = RNG.multivariate_normal([3, -1], covariance, 1000)
    at = np.array([3, -1]) + RNG.uniform(-1, 1, (50, 2))
    expected = -(at - [3, -1]) @ np.linalg.inv(covariance)
    error = np.asarray(stein_score(jnp.asarray(samples), jnp.asarray(at))) - expected
    assert np.linalg.norm(error) < 0.3 * np.linalg.norm(expected)


@pytest.mark.parametrize("sampled_prior", [False, True])
def test_stein_kl_has_the_closed_forms_gradient(sampled_prior):
    rng = np.random.default_rng(1)
    normal, jitter = rng.standard_normal((4, 1000)), np.sqrt(GAMMA) * rng.standard_normal((1000, 3))
    samples = rng.multivariate_normal(np.zeros(3), PRIOR, 1000) if sampled_prior else None

    def sampled(mean, factors):
        q = functions(mean, factors @ normal / np.sqrt(1000))
        return stein_kl(q, AT._replace(jitter=jitter, samples=samples))[0]

    ours = np.column_stack(jax.grad(sampled, (0, 1))(MEAN, FACTORS))
    precision = np.linalg.inv(PRIOR)
    own = np.linalg.inv(FACTORS @ FACTORS.T + GAMMA * np.eye(3))
    exact = np.c_[precision @ MEAN, (precision - own) @ FACTORS]
    assert np.linalg.norm(ours - exact) < 0.35 * np.linalg.norm(exact)


def test_measurement_points_cover_the_query_and_keep_levels_whole():
    rows = np.c_[RNG.uniform(0, 1, 50), RNG.integers(2, size=50)]
    region = Region(rows, np.array([[9.0, 1.0]]), np.array([True, False]))
    points = np.vstack([region.anywhere(RNG, 100, region.box(0.25)), region.near(RNG, 100)])
    assert np.sum(points[:, 0] == 9) == 50
    assert set(points[:, 1]) == {0, 1}


def test_a_second_fit_of_similar_size_compiles_nothing(monkeypatch):
    monkeypatch.setattr("sbnn.recipes.default._UNCOMPILED", 0)
    quick().fit(*wave(200))
    programs = take_steps._cache_size()
    quick(max_steps=70, kl_weight=0.1, learning_rate=0.02, random_state=1).fit(*wave(260, seed=1))
    assert take_steps._cache_size() == programs > 0
