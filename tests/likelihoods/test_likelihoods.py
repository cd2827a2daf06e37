import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

from sbnn.likelihoods import FAMILIES
from sbnn.likelihoods.cues import Cues
from sbnn.likelihoods.fitting import HEAVY_TAILS, Residuals, _Objective, fit_calibration
from sbnn.predictive.gaussian_mixture import GaussianMixture
from tests.helpers import covered, prior_alone, quick, wave

ROWS = 1500
RNG = np.random.default_rng(0)
MEAN, LOG_SIGMA = RNG.standard_normal(ROWS), RNG.uniform(-1, 1, ROWS)
PEAKS = RNG.choice([-1, 1], ROWS) + 0.2 * RNG.standard_normal(ROWS)
NOISES = {
    "gaussian": (miss := RNG.standard_normal(ROWS), stats.norm.logpdf(miss)),
    "heteroscedastic": (miss * np.exp(LOG_SIGMA), stats.norm.logpdf(miss) - LOG_SIGMA),
    "student-t": (heavy := RNG.standard_t(3, ROWS), stats.t(3).logpdf(heavy)),
    "mixture": (PEAKS, np.log(stats.norm(1, 0.2).pdf(abs(PEAKS)) / 2)),
}


def residuals(miss):
    return Residuals(miss, MEAN, LOG_SIGMA, np.full(ROWS, 1e-4), *np.zeros((3, ROWS)))


@pytest.mark.parametrize("name", NOISES)
def test_auto_finds_the_family_and_the_true_density(name):
    miss, truth = NOISES[name]
    fitted = fit_calibration(residuals(miss), "auto", 0.1, 0.0, ROWS)
    noise = GaussianMixture(
        *(part.T for part in fitted.noise(MEAN, LOG_SIGMA, np.full(ROWS, 1e-4)))
    )
    assert fitted.name == name
    assert noise.logpdf(miss).mean() == pytest.approx(truth.mean(), abs=0.025)
    assert noise.moments()[0] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("name", FAMILIES)
def test_gradient_is_the_finite_difference_with_censored_rows(name):
    rng = np.random.default_rng(1)
    held = Residuals(
        *rng.standard_normal((3, 60)),
        *rng.uniform(0, 0.3, (3, 60)),
        rng.choice([-1.0, 0, 0, 1], 60),
    )
    cues = Cues.learn(*held[1:4])(*held[1:4])
    objective = _Objective(held, cues, FAMILIES[name](60)[-1], HEAVY_TAILS, 0.9, 0.01, 0.2, 0.7)
    theta = rng.normal(0, 0.3, len(objective.directions) + 2)
    numeric = approx_fprime(theta, lambda t: objective.penalised(t)[0], 1e-7)
    assert objective.penalised(theta)[1] == pytest.approx(numeric, abs=1e-3)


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
