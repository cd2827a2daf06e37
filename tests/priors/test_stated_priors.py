import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sbnn
from sbnn import InputError, ModelFileError, SBNNRegressor, kernels, plots
from sbnn.priors import Simulator
from tests.helpers import covered, plant, prior_alone, quick, rmse, wave


def decay(rng):
    a, b = rng.uniform(1, 5), rng.uniform(0.2, 1.5)
    return lambda X: a * np.exp(-b * np.asarray(X)[:, 0])


def steps(rng):
    edges, levels = np.sort(rng.uniform(0, 6, 3)), rng.normal(0, 1, 4)
    return lambda X: levels[np.searchsorted(edges, X[:, 0])]


class Cauchy(kernels.Kernel):
    def evaluate(self, a, b):
        return 1 / (1 + ((a[:, None] - b[None]) ** 2).sum(axis=-1))


def seasonal(x):
    return np.sin(2 * np.pi * x / 37) + 0.5 * np.cos(4 * np.pi * x / 37)


@pytest.mark.parametrize("period", [37, None])
def test_a_period_continues_ten_periods_out(period):
    rng = np.random.default_rng(0)
    x, far = rng.uniform(0, 185, 200), rng.uniform(185 + 333, 185 + 370, 500)
    y, y_far = (seasonal(at) + 0.1 * rng.standard_normal(len(at)) for at in (x, far))
    model = quick(prior=kernels.Periodic(period=period)).fit(x[:, None], y)
    assert model.prior_.period == (37 if period else pytest.approx(37, abs=0.1))
    assert rmse(model.predict(far[:, None]), seasonal(far)) < (0.05 if period else 0.15)
    assert not period or 0.84 < covered(model, far[:, None], y_far) < 0.96


def test_dates_take_and_show_durations(tmp_path):
    days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=200)})
    y = np.sin(2 * np.pi * np.arange(200) / 7) + 0.05 * np.random.default_rng(0).standard_normal(
        200
    )
    prior = kernels.Periodic(timedelta(days=7), columns="date") * kernels.RBF(timedelta(days=900))
    prior_alone(prior=prior).fit(days[:100], y[:100]).save(tmp_path / "m")
    model = sbnn.load(tmp_path / "m")
    assert rmse(model.predict(days[100:]), y[100:]) < 0.1
    assert repr(model.prior) == repr(prior)
    assert model.prior_.left.period == timedelta(days=7)
    assert model.prior_.right.lengthscale > timedelta(days=300)
    with pytest.raises(InputError, match="must be a duration"):
        prior_alone(prior=kernels.Periodic(7)).fit(days, y)


def test_fitted_settings_follow_the_users_units():
    x, y = wave()
    small, large = (prior_alone(prior=kernels.RBF()).fit(k * x, k * y).prior_ for k in (1, 1000))
    assert large.lengthscale == pytest.approx(1000 * small.lengthscale, rel=1e-3)
    assert large.amplitude == pytest.approx(1000 * small.amplitude, rel=1e-3)


def test_own_kernel_fits_draws_and_is_asked_for_by_name(tmp_path):
    x, y = wave()
    model = quick(prior=Cauchy()).fit(x, y)
    assert rmse(model.predict(x), np.sin(2 * x[:, 0])) < 0.05
    far = np.array([[0.0], [4.0]])
    assert model.sample_functions(2000, 0)(far).std(axis=1) == pytest.approx(
        model.predict_dist(far).model_std(), rel=0.1
    )
    model.save(tmp_path / "m")
    with pytest.raises(ModelFileError, match="Cauchy=Cauchy"):
        sbnn.load(tmp_path / "m")
    assert sbnn.load(tmp_path / "m", Cauchy=Cauchy).predict(x) == pytest.approx(model.predict(x))


@pytest.mark.slow
@pytest.mark.parametrize(("draw", "rows"), [(decay, 15), (steps, 30)])
def test_a_simulator_beats_the_default_prior_in_gaps(draw, rows):
    scores = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        truth, x, gap = draw(rng), rng.uniform(0, 4, (rows, 1)), rng.uniform(0.5, 2.5, (100, 1))
        x += 2 * (x > 0.5)
        y, y_gap = (truth(at) + 0.1 * rng.standard_normal(len(at)) for at in (x, gap))
        fits = (quick(prior=prior).fit(x, y).predict_dist(gap) for prior in (Simulator(draw), None))
        scores.append([(-rmse(fit.mean(), y_gap), fit.logpdf(y_gap).mean()) for fit in fits])
    simulated, default = np.mean(scores, axis=0)
    assert (simulated > default).all()


def test_a_simulator_saves_pickles_and_serves_the_papers_recipe(tmp_path):
    x = np.linspace(0, 4, 15)[:, None]
    y = 3 * np.exp(-x[:, 0]) + 0.05 * np.random.default_rng(0).standard_normal(15)
    model = quick(prior=Simulator(decay)).fit(x, y)
    model.save(tmp_path / "m")
    with pytest.raises(ModelFileError, match="draw=draw"):
        sbnn.load(tmp_path / "m")
    with pytest.raises(ModelFileError, match="not what its prior"):
        sbnn.load(tmp_path / "m", draw=steps)
    for copy in (sbnn.load(tmp_path / "m", draw=decay), pickle.loads(pickle.dumps(model))):
        assert copy.predict(x + 1) == pytest.approx(model.predict(x + 1))
    paper = SBNNRegressor.from_paper(
        prior=Simulator(decay), max_steps=1000, learning_rate=1e-2, random_state=0
    )
    assert rmse(paper.fit(x, y).predict(x), y) < 0.25


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.slow
def test_a_simulator_gets_rows_in_the_form_given(frame):
    X, y = plant(40)
    given = frame({name: X[name].tolist() for name in ("load", "site")})

    def draw(rng):
        slope, bonus = rng.normal(0, 0.003), rng.normal(0, 3)

        def function(rows):
            assert isinstance(rows, frame)
            return slope * rows["load"].to_numpy() + bonus * (rows["site"].to_numpy() == "South")

        return function

    assert rmse(prior_alone(prior=Simulator(draw)).fit(given, y).predict(given), y) < 0.4


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda rng: 1 / 0, "raised ZeroDivisionError"),
        (lambda rng: 3.0, "must return a function"),
        (lambda rng: lambda X: X["a"], "raised IndexError"),
        (lambda rng: lambda X: np.zeros(3), r"shape \(3,\)"),
        (lambda rng: lambda X: np.full(len(X), np.nan), "NaN"),
        (lambda rng: lambda X: rng.random(len(X)), "two answers"),
    ],
)
def test_a_faulty_simulator_is_named(draw, cause):
    with pytest.raises(InputError, match=cause):
        quick(prior=Simulator(draw)).fit(*wave(20))


def test_plots_show_the_priors_draws_and_the_models_band():
    curves = plots.plot_prior(kernels.Periodic(1.0), np.array([[0.0], [3.0]]), n_samples=3).lines
    assert len(curves) == 3
    assert curves[0].get_ydata()[0] == pytest.approx(curves[0].get_ydata()[-1], abs=1e-4)
    model = prior_alone().fit(*wave())
    along, mean = plots.plot_effect(model).lines[0].get_data()
    assert np.asarray(mean) == pytest.approx(model.predict(np.asarray(along)[:, None]))


def test_an_effect_stays_where_its_column_can_be():
    def draw(rng):
        top, half = rng.lognormal(1, 0.3), rng.lognormal(-1, 0.5)
        return lambda X: top * X[:, 0] / (half + X[:, 0])

    dose = np.geomspace(0.02, 20, 12)
    model = SBNNRegressor(prior=Simulator(draw), max_steps=0, random_state=0)
    ax = plots.plot_effect(model.fit(dose[:, None], 3 * dose / (0.4 + dose)))
    assert 0 < ax.lines[0].get_xdata().min() < dose.min()
    assert -1 < ax.get_ylim()[0] < ax.get_ylim()[1] < 5
