import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import InputError, SBNNClassifier, SbnnWarning, limits
from sbnn.fitting import sample
from tests.helpers import covered, prior_alone, quick, rmse

SPREAD, NOISE = 2.0, 1.0


def shops(rows=2400, levels=600, seed=0):
    """A line in `x`, and an effect for each shop. The first shops are the commonest."""
    rng = np.random.default_rng(seed)
    effects = SPREAD * np.random.default_rng(levels).standard_normal(levels)
    shop, x = (levels * rng.random(rows) ** 1.5).astype(int), rng.uniform(-2, 2, rows)
    X, truth = pd.DataFrame({"shop": [f"s{k}" for k in shop], "x": x}), 3 * x + effects[shop]
    return X, truth + NOISE * rng.standard_normal(rows), truth


def at(*names):
    return pd.DataFrame({"shop": names, "x": 0.0})


@pytest.fixture(scope="module")
def model():
    return quick().fit(*shops()[:2])


def test_effects_are_those_of_the_mixed_model(model):
    X, y, _ = shops()
    shop = pd.Series(y - 3 * X["x"]).groupby(X["shop"]).agg(["mean", "count"])
    precision = shop["count"] / NOISE**2 + 1 / SPREAD**2
    exact = shop["mean"] * shop["count"] / NOISE**2 / precision
    found = model.predict_dist(at(*shop.index))
    assert rmse(found.mean(), exact) < 0.15
    rare = (shop["count"] <= 3).to_numpy()
    assert np.median(found.model_std()[rare] * precision[rare] ** 0.5) == pytest.approx(1, abs=0.2)


def test_new_rows_are_covered_and_the_scores_are_fair(model):
    X, y, _ = shops(seed=1)
    assert covered(model, X, y) == pytest.approx(0.9, abs=0.03)
    assert model.scores_.rmse == pytest.approx(rmse(model.predict(X), y), rel=0.08)


def test_a_new_level_gets_the_spread_between_levels_and_one_effect(model):
    new = model.predict_dist(at("opens soon"))
    assert new.mean() == pytest.approx(0, abs=0.5)
    assert new.std() == pytest.approx(np.hypot(SPREAD, NOISE), rel=0.15)
    assert "never seen" in model.novelty_notes(at("opens soon"))[0]
    draws = np.corrcoef(model.sample_functions(2000, 0)(at("opens soon", "opens soon", "another")))
    assert draws[0, 1] > 0.99
    assert abs(draws[0, 2]) < 0.15
    covariance = model.predict(at("opens soon", "opens soon", "another"), return_cov=True)[1]
    assert covariance[0, 1] == pytest.approx(SPREAD**2, rel=0.3)


def test_it_saves_and_takes_in_old_and_new_levels(model, tmp_path):
    model.save(tmp_path / "m")
    loaded, rows = sbnn.load(tmp_path / "m"), at("s0", "s590", "new")
    assert np.array_equal(loaded.predict_interval(rows), model.predict_interval(rows))
    with pytest.warns(SbnnWarning, match="new fit"):
        loaded.update(at(*["s590", "new"] * 20), 4 + np.random.default_rng(0).normal(size=40))
    assert loaded.predict(rows)[1:] == pytest.approx(4, abs=0.8)
    assert loaded.model_.predictor.added
    assert loaded.predict(rows)[0] == pytest.approx(model.predict(rows)[0], abs=0.5)


def test_counts_and_classes_have_effects_too():
    (X, _, truth), rng = shops(3000, 450), np.random.default_rng(0)
    rate, chance = np.exp(truth / 6 + 2), 1 / (1 + np.exp(-truth))
    counts = prior_alone().fit(X, rng.poisson(rate))
    assert counts.likelihood_ == "count"
    assert rmse(np.log(counts.predict(X)), np.log(rate)) < 0.6 * SPREAD / 6
    classes = SBNNClassifier(max_steps=0, random_state=0).fit(X, rng.random(3000) < chance)
    without = 1 / (1 + np.exp(-3 * X["x"] / 1.6))
    assert rmse(classes.predict_proba(X)[:, 1], chance) < 0.8 * rmse(without, chance)


def test_rows_outside_the_sample_inform_the_effects(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 2000)
    X, y, truth = shops(20_000, 1500)
    model = prior_alone().fit(X, y)
    assert len(model.model_.schema.columns[0].levels) == X["shop"].nunique()
    assert rmse(model.predict(X), truth) < 1.15 * NOISE * (1500 / 20_000) ** 0.5


def test_the_model_grows_with_the_levels_alone(model):
    assert len(model.model_.schema.owner) == 3
    assert model.model_.predictor.effects.means.size < 610


def test_levels_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "LEVELS", 500)
    with pytest.raises(InputError, match="'shop' has over 500 levels"):
        prior_alone().fit(*shops()[:2])
