import pickle
from dataclasses import replace

import numpy as np
import pytest
import scoringrules
from scipy import integrate, stats

from sbnn import InputError
from sbnn.distributions import Link, Predictive, ScaleMixture, joint
from sbnn.distributions.conformal import Conformal

LINKS = {
    "affine": Link(10.0, 2.0),
    "logarithmic": replace(Link.logarithmic(1.0, 2.0, 30.0), center=1.2, scale=0.6),
    "bounded": Link(10.0, 2.0, lower=9.0, upper=14.0),
}


def mixture(link):
    weights = np.array([[0.3, 0.7], [0.5, 0.5], [0.9, 0.1]])
    offsets = np.array([[-0.7, 0.3], [-1.0, 1.0], [0.0, 0.0]])
    variances = np.array([[0.2, 0.5], [0.1, 0.1], [0.3, 2.0]])
    spread = ScaleMixture((0.8, 0.2), (0.5, 3.0))
    return Predictive(
        np.array([0.0, 1.0, -0.5]),
        np.array([0.1, 0.02, 0.3]),
        weights,
        offsets,
        variances,
        link,
        spread,
    )


@pytest.fixture(params=LINKS)
def predictive(request):
    return mixture(LINKS[request.param])


def test_one_component_is_scipys_normal():
    one = np.ones((1, 1))
    ours = Predictive(np.array([1.0]), np.array([0.09]), one, 0 * one, 0.16 * one, Link(10.0, 2.0))
    normal = stats.norm(12.0, 1.0)
    assert ours.logpdf(13.5) == pytest.approx(normal.logpdf(13.5))
    assert ours.cdf(11.0) == pytest.approx(normal.cdf(11.0))
    assert ours.interval(0.8)[0] == pytest.approx(normal.interval(0.8))
    assert (ours.model_std(), ours.noise_std()) == pytest.approx((0.6, 0.8))


def test_draws_have_the_stated_moments_and_cdf(predictive):
    draws = predictive.sample(200_000)
    assert draws.mean(axis=1) == pytest.approx(predictive.mean(), rel=0.01)
    assert draws.std(axis=1) == pytest.approx(predictive.std(), rel=0.02)
    at = predictive.ppf(0.6)
    assert np.mean(draws <= at[:, None], axis=1) == pytest.approx(predictive.cdf(at), abs=0.005)
    assert predictive.std() ** 2 == pytest.approx(
        predictive.model_std() ** 2 + predictive.noise_std() ** 2
    )


def test_density_and_point_masses_add_up_to_one(predictive):
    row, link = predictive[0], predictive.link
    grid = np.linspace(max(link.lower, -40) + 1e-9, min(link.upper, 200) - 1e-9, 100_001)
    masses = sum(
        np.exp(row.logpdf(bound)[0]) for bound in (link.lower, link.upper) if np.isfinite(bound)
    )
    assert integrate.trapezoid(np.exp(row.logpdf(grid)), grid) + masses == pytest.approx(
        1, abs=1e-4
    )


@pytest.mark.parametrize("name", ["affine", "logarithmic"])
@pytest.mark.parametrize("level", [1e-6, 0.05, 0.5, 0.999])
def test_cdf_undoes_ppf(name, level):
    predictive = mixture(LINKS[name])
    assert predictive.cdf(predictive.ppf(level)) == pytest.approx(level, rel=1e-8)


def test_crps_is_scoringrules_closed_form():
    predictive = replace(mixture(Link()), scales=ScaleMixture())
    y, means = np.array([0.3, -2.0, 4.0]), predictive.location[:, None] + predictive.offsets
    scales = np.sqrt(predictive.variances + predictive.model_variance[:, None])
    assert predictive.crps(y) == pytest.approx(
        scoringrules.crps_mixnorm(y, means, scales, predictive.weights)
    )


def test_crps_is_scoringrules_on_draws(predictive):
    y = predictive.ppf([0.2, 0.7, 0.99])
    expected = scoringrules.crps_ensemble(y, predictive.sample(100_000), estimator="pwm")
    assert predictive.crps(y) == pytest.approx(expected, rel=0.02)


def test_joint_covariance_is_that_of_joint_draws(predictive):
    rng, scales = np.random.default_rng(0), np.sqrt(predictive.model_variance)
    latent = np.array([[1, 0.8, -0.4], [0.8, 1, 0], [-0.4, 0, 1]]) * np.outer(scales, scales)
    departures = rng.multivariate_normal(np.zeros(3), latent, 100_000).T
    scores = (departures / scales[:, None] * predictive.scales.draw(rng, 100_000))[:, None]
    expected = np.cov(predictive._functions(scores)) + np.diag(predictive.noise_std() ** 2)
    assert joint.observation_covariance(predictive, latent) == pytest.approx(
        expected, rel=0.05, abs=0.03
    )


def test_moments_stay_finite_under_a_vast_variance():
    vast = replace(mixture(LINKS["logarithmic"]), model_variance=np.full(3, 1e6))
    assert np.isfinite([vast.mean(), vast.model_std(), vast.noise_std()]).all()


def test_slices_and_pickles(predictive):
    assert pickle.loads(pickle.dumps(predictive))[1:].std() == pytest.approx(predictive.std()[1:])
    assert len(predictive[2]) == 1


@pytest.mark.parametrize(
    "call", [lambda p: p.interval(90), lambda p: p.ppf(1.5), lambda p: p.cdf([1, 2])]
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(InputError):
        call(mixture(Link()))


def test_conformal_interval_takes_the_right_rank():
    one = np.ones((19, 1))
    predictive = Predictive(np.zeros(19), np.zeros(19), one, 0 * one, one)
    conformal = Conformal.fit(predictive, np.arange(1.0, 20))
    assert conformal.interval(predictive, 0.9)[0] == pytest.approx([-18, 18])
    with pytest.raises(InputError, match="at least 99 calibration rows"):
        conformal.interval(predictive, 0.99)
