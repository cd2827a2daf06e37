"""The prior's algebra, against dense Gaussian conditioning and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from sbnn.distributions.skewed import Skewed
from sbnn.forecasting.cases import Batch, Case, batches
from sbnn.forecasting.effects import Regression
from sbnn.forecasting.history import Series
from sbnn.forecasting.samples import ParameterSamples
from sbnn.forecasting.structure import Season, Structure

STRUCTURE = Structure((Season(7.0), Season(17.3)), 12.0)


def series_at(places, seen, rng):
    y = rng.standard_normal(seen).cumsum()
    return Series(pd.Index(places), places * (1 + 1j), y, np.zeros((len(places), 0)))


def kriged(member, past, y, place):
    """Ordinary kriging from the variogram, by a Lagrange multiplier."""

    def variogram(a, b):
        return STRUCTURE.variogram(member, np.subtract.outer(a, b) * (1 + 1j))

    noise, ones = STRUCTURE.noise(member), np.ones((len(past), 1))
    among = variogram(past, past) + noise * (1 - np.eye(len(past)))
    right = np.r_[variogram(past, place) + noise, 1]
    weights = np.linalg.solve(np.block([[among, ones], [ones.T, np.zeros((1, 1))]]), right)
    return weights[:-1] @ y, weights @ right


@pytest.mark.parametrize("seed", range(4))
def test_cases_that_share_a_factor_get_their_own_kriging(seed):
    rng = np.random.default_rng(seed)
    member = rng.standard_normal(STRUCTURE.dimensions)
    places = np.arange(40.0) if seed % 2 else np.sort(rng.choice(90, 40)).astype(float)
    every = [series_at(places, 36, rng), series_at(places, 36, rng)]
    cases = [Case(every[0], 36, np.array([36, 39])), Case(every[1], 9, np.array([9, 20]))]
    (batch,) = batches(cases)
    changes = batch.changes([case.series.y for case in batch.cases])[None]
    found = ParameterSamples(STRUCTURE, member[None], np.zeros(1), 1.0).forecast(batch, changes)
    for at, (own, cut, ahead) in enumerate(batch.cases):
        expected = np.array([kriged(member, places[:cut], own.y[:cut], places[t]) for t in ahead])
        rows = slice(2 * at, 2 * at + 2)
        assert own.y[0] + found.mean[0, rows] == pytest.approx(expected[:, 0], abs=1e-6)
        scale = found.noise[0, rows] / STRUCTURE.noise(member)
        assert found.variance[0, rows] / scale == pytest.approx(expected[:, 1], rel=1e-6)


def test_every_member_gives_a_covariance():
    rng = np.random.default_rng(0)
    places = np.sort(rng.uniform(0, 200, 60))
    batch = Batch([], np.zeros(0, int), places + 1j * (places + (places > 90)))
    structure = Structure((Season(24.0, clock=True), Season(168.0)), 8766.0)
    for member in 2 * rng.standard_normal((50, structure.dimensions)):
        least = batch.factor(structure, member).diagonal().min() ** 2
        assert least >= structure.noise(member) * (1 - 1e-6)


def test_a_forecast_from_an_origin_ignores_the_rows_after_it():
    rng, samples = np.random.default_rng(0), ParameterSamples.drawn(STRUCTURE, 1.0, 8)
    own = series_at(np.arange(40.0), 40, rng)

    def from_twenty(y):
        one = own._replace(y=y)
        (batch,) = batches([Case(one, 20, np.arange(20, 25)), Case(one, 39, np.array([39]))])
        return np.array(samples.forecast(batch, batch.changes([y, y])[None])[:4])[..., :5]

    assert from_twenty(np.r_[own.y[:20], 50 * own.y[20:]]) == pytest.approx(from_twenty(own.y))


def test_effects_are_those_of_a_bayesian_regression():
    rng = np.random.default_rng(0)
    x, mean, variance = rng.standard_normal((400, 3)), np.array([1, 0, 0]), np.array([1, 1e-4, 4])
    y = x @ [2, 0.05, -1] + 0.5 * rng.standard_normal(400)
    effects, factor, _ = Regression(x.T @ x, y @ x, y @ y, 400).solve(mean, variance)
    noise = np.sum((y - x @ effects) ** 2) / 398
    covariance = np.linalg.inv(x.T @ x / noise + np.diag(1 / variance))
    assert effects == pytest.approx(covariance @ (y @ x / noise + mean / variance), rel=1e-3)
    assert factor @ factor.T == pytest.approx(covariance, rel=0.01, abs=1e-8)


@pytest.mark.parametrize("lower", [-np.inf, 9.0])
def test_a_skewed_distribution_agrees_with_its_own_density(lower):
    mixture = np.array([[0.7, 0.3]]), np.array([[-0.2, 0.5]]), np.array([[0.5, 2.0]])
    row = {"centre": 10, "spread": 2, "skew": 0.3, "lower": lower, "upper": np.inf}
    fields = {name: np.array([value], float) for name, value in row.items()}
    one = Skewed(np.zeros(1), np.zeros(1), *mixture, noise_share=np.array([0.5]), **fields)
    start = max(lower, -10) + 1e-9
    grid, atom = np.linspace(start, 80, 40_001), one.cdf(start)[0]
    density = np.exp(one.logpdf(grid))
    assert atom + integrate.simpson(density, x=grid) == pytest.approx(1, abs=1e-5)
    mean = atom * start + integrate.simpson(grid * density, x=grid)
    assert one.mean()[0] == pytest.approx(mean, rel=2e-3)
    assert one.cdf(one.ppf(0.8)) == pytest.approx(0.8)
    draws = one.sample(4000)[0]
    assert draws.std() == pytest.approx(one.std()[0], rel=0.06)
    assert one.crps(12.0)[0] == pytest.approx(stats.energy_distance(draws, [12]) ** 2 / 2, rel=0.05)
