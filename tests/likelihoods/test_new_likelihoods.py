"""A likelihood that the package does not know is one class, and every stage then serves it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import sbnn
from sbnn.distributions.predictive import gaussians
from sbnn.likelihoods import Likelihood
from sbnn.numerics.arrays import special
from tests.helpers import quick, rmse

GRID = np.linspace(-2.5, 2.5, 40)[:, None]


class Poisson(Likelihood):
    """Its predictive is only a Gaussian with the right moments: enough to test the rest."""

    name = "test-poisson"

    def log_density(self, rows, f, noise, xp):
        return (rows.y * f - xp.exp(f) - special(xp).gammaln(rows.y + 1))[..., 0]

    def first_sites(self, rows):
        return rows._replace(y=np.log(rows.y + 0.5), known_error=(rows.y + 0.5) ** -0.5)

    def predictive(self, rows, f, noise, link):
        mean = np.exp(f.mean + f.variance / 2)[:, 0]
        return gaussians(mean, mean**2 * np.expm1(f.variance[:, 0]), mean, link)


class Switch(Likelihood):
    """Two outputs: the logit of the chance that the target is not 0, and its mean if so."""

    name, outputs = "test-switch", 2

    def log_density(self, rows, f, noise, xp):
        y, log_scale = rows.y[:, 0], noise[..., 1]
        size = -0.5 * ((y - f[..., 1]) / xp.exp(log_scale)) ** 2 - log_scale
        return xp.where(y != 0, f[..., 0] + size, 0) - xp.logaddexp(f[..., 0], 0)

    def first_sites(self, rows):
        on = rows.y != 0
        y, errors = np.c_[4.0 * on - 2, rows.y], np.c_[2 + 0 * rows.y, 100.0 * ~on]
        return rows._replace(y=y, known_error=errors, censoring=np.zeros(y.shape))

    def predictive(self, rows, f, noise, link):
        chance = special(np).expit(f.mean[:, 0])
        sizes = gaussians(f.mean[:, 1], f.variance[:, 1], np.exp(2 * noise[:, 1]), link)
        return replace(sizes, location=chance * sizes.location)


def counts(rows, rng):
    x = rng.uniform(-3, 3, (rows, 1))
    return x, stats.poisson.rvs(np.exp(1.5 * np.sin(x[:, 0])), random_state=rng)


def switched(rows, rng):
    x = rng.uniform(-3, 3, (rows, 1))
    on = rng.random(rows) < special(np).expit(2 * x[:, 0])
    return x, on * rng.normal(2 + np.cos(2 * x[:, 0]), 0.2)


TRUTHS = {
    Poisson.name: (counts, np.exp(1.5 * np.sin(GRID[:, 0]))),
    Switch.name: (switched, special(np).expit(2 * GRID[:, 0]) * (2 + np.cos(2 * GRID[:, 0]))),
}


@pytest.mark.filterwarnings("ignore:A new fit:sbnn.SbnnWarning")
@pytest.mark.parametrize("name", [Poisson.name, pytest.param(Switch.name, marks=pytest.mark.slow)])
def test_it_is_fitted_saved_and_updated(name, tmp_path):
    (draw, truth), rng = TRUTHS[name], np.random.default_rng(0)
    model = quick(likelihood=name).fit(*draw(400, rng))
    assert model.likelihood_ == name
    assert rmse(model.predict(GRID), truth) < 0.25 * truth.std()
    first, last = model.history_.groupby("step")["expected_log_likelihood"].mean()
    assert last > first
    model.save(tmp_path / "m")
    updated = sbnn.load(tmp_path / "m").update(*draw(150, rng))
    assert rmse(updated.predict(GRID), truth) < 0.25 * truth.std()
    assert rmse(updated.predict(GRID), model.predict(GRID)) > 0.01
