import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import InputError, plots
from tests.helpers import prior_alone, quick, rmse

pytestmark = pytest.mark.filterwarnings("ignore:A new fit:sbnn.SbnnWarning")


def assays(rows, seed=0):
    """`dear` follows `cheap`, with noise that correlates at 0.8. `faults` is unrelated to both."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (rows, 3)), columns=list("abc"))
    shape = np.sin(3 * X["a"]) * np.cos(X["b"]) + X["b"] / 2
    truth = pd.DataFrame({"cheap": shape, "dear": 3 * shape + X["a"], "faults": np.exp(X["c"])})
    noise = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], rows) * [0.2, 0.4]
    y = truth + np.c_[noise, np.zeros(rows)]
    return X, y.assign(faults=rng.poisson(truth["faults"])), truth


def mostly_hidden(y):
    return y.assign(dear=y["dear"].where(y.index % 10 == 0))


X_NEW, Y_NEW, TRUTH = assays(1000, seed=99)


@pytest.fixture(scope="module")
def model():
    X, y, _ = assays(300)
    return quick(likelihood={"cheap": "gaussian"}).fit(X, mostly_hidden(y))


def test_arrays_gain_an_axis_of_targets(model):
    rows = X_NEW[:5]
    (mean, std), each = model.predict(rows, return_std=True), model.predict_dist(rows)
    assert list(each) == list(model.scores_) == ["cheap", "dear", "faults"]
    assert (model.likelihood_["cheap"], model.likelihood_["faults"]) == ("gaussian", "count")
    assert np.array_equal(mean, np.transpose([own.mean() for own in each.values()]))
    assert pytest.approx(std**2) == model.predict(rows, return_cov=True)[1].diagonal().T
    assert np.array_equal(model.predict_interval(rows)[:, 1], each["dear"].interval())
    assert model.predict_quantiles(rows, [0.1, 0.5, 0.8, 0.9]).shape == (5, 3, 4)
    assert model.sample_y(rows, 2).shape == model.sample_functions(2, 0)(rows).shape == (5, 3, 2)
    assert plots.plot_effect(model, "a", target="dear").get_ylabel() == "dear"


def test_a_cheap_measurement_informs_a_dear_one(model):
    X, y, _ = assays(300)
    alone = prior_alone().fit(X[::10], y["dear"][::10])
    assert rmse(model.predict(X_NEW)[:, 1], TRUTH["dear"]) < 0.8 * rmse(
        alone.predict(X_NEW), TRUTH["dear"]
    )
    lower, upper = model.predict_interval(X_NEW).T
    assert np.mean((lower.T <= Y_NEW) & (upper.T >= Y_NEW), axis=0).min() > 0.83


def test_joint_draws_have_each_distribution_and_the_errors_correlation(model):
    rows, errors = X_NEW.iloc[[0, 0, 1]], (Y_NEW - model.predict(X_NEW)).corr().to_numpy()
    draws, (mean, covariance) = model.sample_y(rows, 10_000), model.predict(rows, return_cov=True)
    assert draws.mean(axis=2) == pytest.approx(mean, abs=0.06)
    assert np.corrcoef(draws[0]) == pytest.approx(errors, abs=0.2)
    assert np.cov(draws[:, 1]) == pytest.approx(covariance[..., 1], rel=0.15, abs=0.01)
    assert np.all(draws[:, 2] % 1 == 0)
    assert np.corrcoef(model.sample_functions(2000, 0)(rows)[0])[0, 1] > 0.5


@pytest.mark.parametrize("steps", [0, pytest.param(100, marks=pytest.mark.slow)])
def test_it_saves_updates_and_calibrates_with_gaps(steps, tmp_path):
    X, y, _ = assays(300)
    model = quick(max_steps=steps, keep_rows=True).fit(X, mostly_hidden(y))
    model.save(tmp_path / "m")
    copy, (X, y, _) = sbnn.load(tmp_path / "m"), assays(400, seed=1)
    assert np.array_equal(copy.sample_y(X[:3], 4), model.sample_y(X[:3], 4))
    copy.update(X, y[["faults", "cheap"]])
    errors = [
        np.sqrt(np.mean((each.predict(X_NEW) - TRUTH) ** 2, axis=0)) for each in (model, copy)
    ]
    assert np.all(errors[1][:2] < errors[0][:2])
    lower, upper = copy.calibrate(X_NEW[:500], mostly_hidden(Y_NEW[:500])).predict_interval(X_NEW).T
    assert 0.85 < np.mean((lower[0] <= Y_NEW["cheap"]) & (Y_NEW["cheap"] <= upper[0])) < 0.95


def test_an_arrays_targets_go_by_position(tmp_path):
    X, y, _ = assays(60)
    prior_alone(target_range={1: (-20, 20)}).fit(X, y.to_numpy()[:, :2]).save(tmp_path / "m")
    model = sbnn.load(tmp_path / "m").update(X[:2], y.to_numpy()[:2, :2])
    assert list(model.predict_dist(X)) == [0, 1]
    assert model.predict_quantiles(X[:1], [1.0]).ravel().tolist() == [np.inf, 20]


@pytest.mark.slow
def test_unrelated_targets_do_each_other_no_harm():
    ratios = []
    for seed in range(5):
        (X, y, _), names = assays(300, seed), ["cheap", "faults"]
        y["junk"] = np.random.default_rng(seed).standard_t(3, 300)
        joint = sbnn.SBNNRegressor(random_state=seed).fit(X, y[[*names, "junk"]]).predict(X_NEW)
        alone = (sbnn.SBNNRegressor(random_state=seed).fit(X, y[n]).predict(X_NEW) for n in names)
        pairs = zip(names, joint.T, alone, strict=False)
        ratios.append([rmse(ours, Y_NEW[n]) / rmse(own, Y_NEW[n]) for n, ours, own in pairs])
    assert np.mean(ratios, axis=0).max() < 1.02


def test_bad_targets_are_named(model):
    X, y, _ = assays(40)
    for call, cause in [
        (lambda: prior_alone().fit(X, y.assign(dear=np.nan)), "'dear' has no values"),
        (lambda: prior_alone().fit(X, np.ones((40, 33))), "33 targets; the limit is 32"),
        (lambda: prior_alone(likelihood={"cost": "count"}).fit(X, y), "'cost'"),
        (lambda: prior_alone().fit(X, y, y_std=np.ones(40)), "3 targets, but y_std"),
        (lambda: quick(recipe="paper").fit(X, y), "takes one target"),
        (lambda: model.update(X, y.rename(columns={"dear": "deer"})), "the targets are"),
        (lambda: sbnn.suggest(model, X), "one target"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
