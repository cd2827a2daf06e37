import itertools
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.inspection import partial_dependence, permutation_importance

import sbnn
from sbnn import InputError, SBNNClassifier, plots
from sbnn.questions import checking, shapley
from sbnn.questions.changes import chance_in_spec
from sbnn.questions.shapley import background
from tests.helpers import plant, prior_alone

X, Y = plant(150)


@pytest.fixture(scope="module")
def model():
    return prior_alone(likelihood="gaussian").fit(X, Y)


def test_contributions_are_shapleys_by_their_definition():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (60, 4))
    fitted = prior_alone().fit(x, x[:, 0] * x[:, 1] * (1 + x[:, 2]) + x[:, 3])
    assert fitted.predict(background(fitted.model_)).mean() == pytest.approx(
        fitted.predict(x).mean(), abs=0.05
    )
    x = background(fitted.model_)
    row, expected = np.array([0.8, -0.7, 0.5, 0.2]), np.zeros(4)
    for known in map(np.array, itertools.product([False, True], repeat=4)):
        value, size = fitted.predict(np.where(known, row, x)).mean(), known.sum()
        for at, inside in enumerate(known):
            weight = 1 / (4 * math.comb(3, size - inside))
            expected[at] += weight * value * (1 if inside else -1)
    found = sbnn.explain(fitted, row[None]).iloc[0]
    assert found["base"] == pytest.approx(fitted.predict(x).mean())
    assert found[1:].to_numpy() == pytest.approx(expected, abs=0.02)


def test_contributions_add_up_in_the_users_columns_whatever_the_batch(model, monkeypatch):
    rows = X[5:9].assign(site=["North", "South", "new", None])
    found = sbnn.explain(model, rows)
    assert found.columns.tolist() == ["base", *X.columns]
    assert found.sum(axis=1).to_numpy() == pytest.approx(model.predict(rows))
    assert found["load"].to_numpy() == pytest.approx(
        (rows["load"] - X["load"].mean()) / 500, abs=0.2
    )
    assert found["site"][6] - found["site"][5] == pytest.approx(3, abs=0.3)
    monkeypatch.setattr(shapley, "_CELLS_AT_ONCE", 500)
    pd.testing.assert_frame_equal(sbnn.explain(model, rows[1:2]), found[1:2])
    assert plots.plot_explanation(found[:1], rows[:1]).get_yticklabels()[-1].get_text().count("=")
    assert len(plots.plot_explanation(found, rows).collections) == 4


def test_classes_and_several_targets_are_explained_and_checked():
    grades = pd.cut(Y, 3, labels=["low", "mid", "top"]).astype(str)
    classifier = SBNNClassifier(max_steps=0, random_state=0).fit(X, grades)
    chances = [own.sum(axis=1) for own in sbnn.explain(classifier, X[:2]).values()]
    assert np.transpose(chances) == pytest.approx(classifier.predict_proba(X[:2]))
    assert sbnn.check(classifier, X.assign(output=grades))["coverage"].item() > 0.9
    both = prior_alone().fit(
        X, pd.DataFrame({"a": Y, "n": np.random.default_rng(0).poisson(Y / 2)})
    )
    assert sbnn.explain(both, X[:2])["n"].sum(axis=1).to_numpy() == pytest.approx(
        both.predict(X[:2])[:, 1]
    )
    more = sbnn.contrast(both, X[:1].assign(load=4000), X[:1].assign(load=2000))["n"].iloc[0]
    assert more["lower"] < more["mean"] < more["upper"]
    assert more["mean"] == pytest.approx(2, abs=0.8)
    assert sbnn.check(both, X.assign(a=Y, n=None))["rows"].to_dict() == {("a", "all"): 150}


def test_scikit_learns_inspection_tools_work(model):
    assert permutation_importance(model, X, Y, n_repeats=1).importances_mean.argmax() == 0
    effect = partial_dependence(model, X, ["load"], grid_resolution=2)
    assert np.ptp(effect["average"]) / np.ptp(effect["grid_values"]) == pytest.approx(
        0.002, rel=0.1
    )


def test_records_are_rows(model):
    records = X[:3].to_dict("records")
    assert model.predict(records) == pytest.approx(model.predict(X[:3]))
    typed = {"LOAD": "2,500.5", "age": 7, "site": "south", "day": "2024-01-06", "other": 1}
    row = pd.DataFrame(
        {"load": [2500.5], "age": 7, "site": "South", "day": pd.Timestamp("2024-01-06")}
    )
    assert model.predict_interval(typed) == pytest.approx(model.predict_interval(row))
    with pytest.raises(InputError, match="Missing column 'load' in row 1"):
        model.predict([records[0], {"laod": 1}])


def test_a_contrast_is_the_posteriors_own_difference(model):
    rows = X[:3].assign(load=X["load"][0] + np.array([0, 20, 900]), age=X["age"][0])
    rows = rows.assign(site=X["site"][0], day=X["day"][0])
    found = sbnn.contrast(model, rows, X[:1], coverage=0.8)
    marginals, covariance = model.model_.with_covariance(model.model_.schema.cells(rows))
    link, variances = marginals.link, covariance.diagonal() + covariance[0, 0] - 2 * covariance[0]
    factors, chances = marginals.scales.factors, marginals.scales.chances
    for at in (1, 2):
        spreads = link.unit * link.scale * np.sqrt(variances[at] * np.array(factors))
        levels = [
            stats.norm.cdf(end, found["mean"][at], spreads) @ chances for end in found.iloc[at, 1:3]
        ]
        assert levels == pytest.approx([0.1, 0.9], abs=0.02)
    assert found["mean"].tolist() == pytest.approx([0, 0.04, 1.8], rel=0.1)
    assert found.iloc[0].tolist() == [0, 0, 0, 0]
    with pytest.raises(InputError, match="1 row or 3"):
        sbnn.contrast(model, rows, X[:2])


def test_a_tolerance_adds_its_variance_to_the_chance_of_a_specification(model):
    row = X[:1].assign(load=2500.0)
    (mean,), (std,) = model.predict(row, return_std=True)
    cells = model.model_.schema.cells(row)
    for tolerance in (0, 250):
        chance = chance_in_spec(model.model_, cells, mean - 0.5, np.inf, {"Load": tolerance})
        assert chance == pytest.approx(
            stats.norm.cdf(0.5 / np.hypot(std, tolerance / 500)), abs=0.015
        )


def test_a_checks_figures_are_the_plain_ones(model):
    rows, y = plant(90, seed=1)
    errors, (lower, upper) = model.predict(rows) - y, model.predict_interval(rows).T
    expected = pd.DataFrame(
        {"bias": errors, "rmse": errors**2, "coverage": y.between(lower, upper)}
    )
    expected = expected.groupby(rows["day"].dt.strftime("%Y-%m")).mean().eval("rmse = rmse**0.5")
    found = sbnn.check(model, rows.assign(output=y, day=rows["day"].astype(str)), by="Day")
    assert found.columns.tolist() == ["rows", "rmse", "bias", "crps", "coverage", "novel"]
    pd.testing.assert_frame_equal(
        found[expected.columns], expected, check_names=False, check_index_type=False
    )


def test_false_alarms_are_rare_however_many_parts():
    def holds(seed, shift=0.0, spread=1.0):
        z = shift + spread * np.random.default_rng(seed).standard_normal(200)
        lines = pd.DataFrame({"score": z, "bias": z, "coverage": abs(z) < 1.645, "novel": False})
        parts = pd.DataFrame({"part": np.arange(200) % 10})
        return checking.verdict(checking.parted(lines.assign(target="y", huge=False), parts))[0]

    assert all(map(holds, range(100)))
    assert not any(holds(seed, shift=0.8) or holds(seed, spread=1.8) for seed in range(20))


def test_the_commands(model, sbnn_cli):
    model.save("m.sbnn")
    rows, y = plant(120, seed=2)
    rows.assign(output=y).to_csv("new.csv", index=False)
    assert "The model holds." in sbnn_cli("check", "m.sbnn", "new.csv", "--by", "day").out
    rows.assign(output=y + (rows["site"] == "South")).to_csv("new.csv", index=False)
    outcome = sbnn_cli("check", "m.sbnn", "new.csv", "--by", "site", "--json", fails=True)
    assert outcome.status == 3
    assert any(
        "South: Predictions are too low" in own for own in json.loads(outcome.out)["verdict"]
    )
    assert "North:" not in outcome.out

    printed = sbnn_cli("explain", "m.sbnn", "new.csv", "--row", 3, "-o", "e.csv", "--plot", "e.png")
    assert "load" in printed.out
    written = pd.read_csv("e.csv").iloc[0]
    assert [written["row"], written["site"]] == [3, rows["site"][1]]
    assert written["prediction"] == pytest.approx(model.predict(rows[1:2])[0])
    assert written.filter(regex="base|_contribution").sum() == pytest.approx(written["prediction"])
    assert Path("e.png").stat().st_size > 5000

    sbnn_cli("predict", "m.sbnn", "new.csv", "-o", "p.csv", "--spec", "none,6")
    assert pd.read_csv("p.csv")["output_in_spec"].to_numpy() == pytest.approx(
        model.predict_dist(rows).cdf(6)
    )
    for flags, cause in {
        ("9,1",): "above its high",
        ("1,9", "--tolerance", "site=1"): "'site' is not",
    }.items():
        assert cause in sbnn_cli("predict", "m.sbnn", "new.csv", "--spec", *flags, fails=True).err


@pytest.mark.slow
def test_contrasts_hold_and_sound_models_pass_their_checks():
    hits, passes = [], []
    for seed in range(200):
        rows, y = plant(560, seed)
        fitted = prior_alone().fit(rows[:60], y[:60])
        found = sbnn.contrast(
            fitted, rows[60:70].assign(site="South"), rows[60:70].assign(site="North")
        )
        hits.append(np.mean((found["lower"] < 3) & (found["upper"] > 3)))
        later = fitted._read(rows[60:], y[60:], checking.NO_FACTS)
        passes.append(checking.verdict(checking.scored(fitted.joint_, later))[0])
    assert 0.85 <= np.mean(hits) <= 0.95
    assert np.mean(passes) >= 0.85


@pytest.mark.slow
def test_shap_takes_the_model_and_agrees():
    import shap

    x = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (60, 4))).add_prefix("x")
    fitted = prior_alone().fit(x, x.eval("x0 * x1 * (1 + x2) + x3"))
    theirs = shap.Explainer(fitted.predict, x)(x[:5])
    expected = np.c_[theirs.base_values, theirs.values]
    assert sbnn.explain(fitted, x[:5]).to_numpy() == pytest.approx(expected, abs=0.03)
