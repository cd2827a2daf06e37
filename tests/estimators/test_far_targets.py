"""No row is left out for its target alone."""

import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import SbnnWarning
from tests.helpers import prior_alone, quick, wave


def promotions(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.standard_normal(rows), "promo": 1.0 * (np.arange(rows) % 20 == 7)})
    return X, X["x"] + 100 * X["promo"] + rng.standard_normal(rows)


AT = pd.DataFrame({"x": 0.0, "promo": [0.0, 1.0]})


@pytest.mark.parametrize("seed", range(3))
def test_far_targets_that_the_inputs_explain_are_learned(seed):
    predictive = quick().fit(*promotions(seed=seed)).predict_dist(AT)
    assert predictive.mean() == pytest.approx([0, 100], abs=0.8)
    assert predictive.std() == pytest.approx(1, abs=0.4)


def test_a_code_among_them_changes_nothing_and_an_unexplained_value_counts_everywhere():
    X, y = promotions()
    y[[27, 30]] = 99999, 100
    with pytest.warns(SbnnWarning, match="in row") as caught:
        assert prior_alone().fit(X, y).predict(AT) == pytest.approx([0, 100], abs=0.8)
    assert "'99999 in row 27'" in str(caught[0].message)
    assert "'100 in row 30'" in str(caught[1].message)


def claims(kind, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 70, 153), "power": rng.normal(100, 20, 153)})
    y = {
        "real": rng.normal(1100, 200, 153),
        "amounts": rng.gamma(3, 500, 153) * (rng.random(153) < 0.7),
        "counts": 1.0 * rng.poisson(4, 153),
    }[kind]
    y[[20, 70, 120]] = 90_000, 120_000, 150_000
    return X, y


@pytest.mark.parametrize("kind", ["real", "amounts", "counts"])
def test_rare_losses_count_in_the_mean_the_tail_and_the_scores(kind, tmp_path):
    X, y = claims(kind)
    with pytest.warns(SbnnWarning, match="real and rare"):
        prior_alone().fit(X, y).save(tmp_path / "m.sbnn")
    model = sbnn.load(tmp_path / "m.sbnn")
    predictive = model.predict_dist(X)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)
    assert model.sample_functions(50, 0)(X).mean() == pytest.approx(y.mean(), rel=0.05)
    assert model.sample_y(X, 2000).mean() == pytest.approx(y.mean(), rel=0.05)
    assert np.all(predictive.ppf(0.999) > 150_000)
    assert np.median(predictive.ppf(0.9)) == pytest.approx(np.quantile(y, 0.9), rel=0.2)
    assert model.scores_.rmse == pytest.approx(y.std(), rel=0.03)


@pytest.mark.parametrize("saved", [False, True])
def test_an_update_counts_its_rare_losses(saved, tmp_path):
    X, y = claims("real")
    with pytest.warns(SbnnWarning, match="real and rare"):
        model = prior_alone().fit(X[:110], y[:110])
    if saved:
        model.save(tmp_path / "m.sbnn")
        model = sbnn.load(tmp_path / "m.sbnn")
    with pytest.warns(SbnnWarning, match="150000 in row 120"):
        model.update(X[110:], y[110:])
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)


def test_rare_losses_outside_the_sample_count_once(monkeypatch):
    monkeypatch.setattr("sbnn.fitting.sample.SAMPLE_ROWS", 300)
    x, y = wave(3000)
    y[::1000] = 900, 1200, 1500
    with pytest.warns(SbnnWarning, match="real and rare"):
        assert prior_alone().fit(x, y).predict(x).mean() == pytest.approx(y.mean(), abs=0.05)


def test_a_code_in_many_rows_does_not_vouch_for_itself():
    for seed in range(4):
        x, y = wave(300, seed=seed)
        with pytest.warns(SbnnWarning, match="and 10 more"):
            model = prior_alone().fit(x, np.where(np.arange(300) % 20, y, -999))
        assert model.predict([[0.8]]) == pytest.approx(1, abs=0.1)


def test_a_common_long_tail_stays_in_the_mean():
    rng, (x, y) = np.random.default_rng(0), wave(400)
    y[::20] = rng.uniform(500, 1500, 20)
    assert prior_alone().fit(x, y).predict(x).mean() == pytest.approx(y.mean(), rel=0.3)


def test_a_lone_row_far_along_a_trend_is_kept():
    x = np.r_[np.linspace(0, 1, 40), 100][:, None]
    y = 3 * x[:, 0] + 0.05 * np.random.default_rng(0).standard_normal(41)
    assert prior_alone().fit(x, y).predict([[100.0]]) == pytest.approx(300, abs=1)


def with_a_far_row(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.normal(size=(1000, 3)), [[300, 0, 0]]]
    y = 10 * np.tanh(x[:, 0] / 3) + np.sin(2 * x[:, 1]) * x[:, 2] + rng.normal(0, 0.3, 1001)
    return prior_alone().fit(x, y), x[-1:]


def test_the_saved_model_is_taught_as_far_out_as_a_real_row_lies():
    model, far = with_a_far_row(0)
    features = model.model_.schema.features(far)
    assert np.array_equal(model.model_.predictor.function.box.nearest(features), features)


@pytest.mark.slow
def test_at_a_far_row_the_saved_model_is_typically_within_the_noise_of_the_exact_one():
    fits = map(with_a_far_row, range(12))
    misses = [model.predict(far) - model.with_rows_.only.mean(far) for model, far in fits]
    assert np.mean(np.abs(misses)) < 0.3


def test_a_group_of_nothing_but_a_code_leaves_too_few():
    x, y = wave(50)
    with pytest.warns(SbnnWarning), pytest.raises(sbnn.InputError, match="at least 2 groups"):
        prior_alone().fit(x, np.r_[-9999, y[1:]], groups=np.arange(50) > 0)


def test_evaluate_scores_every_row():
    X, y = promotions(200)
    y[30] = 99999
    with pytest.warns(SbnnWarning, match="99999 in row 30"):
        found = sbnn.evaluate(X.assign(y=y), "y", model=prior_alone(), folds=2)
    assert "of 200 rows" in found.verdict[2]
    assert found.scores.at["sbnn", "rmse"] == pytest.approx(99999 / 200**0.5, rel=1e-3)


def test_a_forecast_keeps_a_leap_that_lasts():
    y = np.random.default_rng(0).normal(10, 1, 100) + 500 * (np.arange(100) >= 93)
    future = sbnn.forecast(pd.DataFrame({"t": range(100), "y": y}), "t", "y", 1)
    assert future["y_mean"][0] > 400
