"""Checks by several columns, and explanations that can be handed on."""

import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import InputError, SBNNClassifier
from tests.helpers import plant, prior_alone

X, Y = plant(150)


@pytest.fixture(scope="module")
def model():
    return prior_alone(likelihood="gaussian").fit(X, Y)


def test_a_check_goes_by_several_columns_by_ranges_and_by_the_prediction(model):
    rows = X.assign(output=Y, odd=np.arange(150) % 2)
    both = sbnn.check(model, rows, ["site", "odd"])
    assert both["rows"].to_dict() == rows.groupby(["site", "odd"]).size().to_dict()
    assert sbnn.check(model, rows, rows["odd"].to_numpy())["rows"].tolist() == [75, 75]
    ranges = sbnn.check(model, rows, "load").index.str.partition(" to ").get_level_values(0)
    assert ranges[:5].astype(float).is_monotonic_increasing
    errors = pd.Series((predicted := model.predict(X)) - Y).groupby(pd.qcut(predicted, 5)).mean()
    by_size = sbnn.check(model, rows, "prediction")
    assert by_size["bias"].to_numpy() == pytest.approx(errors, abs=0.03)


def test_a_few_huge_misses_fail_a_check_and_are_named(model, sbnn_cli):
    rows, y = plant(100, seed=2)
    rows = rows.assign(output=y * np.where(np.arange(100) % 17 == 3, 100, 1))
    assert sbnn.check(model, rows).attrs["huge_misses"] == [3, 20, 37, 54, 71, 88]
    model.save("m.sbnn")
    rows.to_csv("new.csv", index=False)
    outcome = sbnn_cli("check", "m.sbnn", "new.csv", "--by", "site,prediction", fails=True)
    assert outcome.status == 3
    assert "row 5, 22, 39, 56, 73, 90" in outcome.out


def test_a_baseline_is_the_base_and_a_group_is_one_player(model):
    others = [name for name in X if name != "site"]
    found = sbnn.explain(model, X[1:4], baseline=X[:1], groups={"rest": others})
    assert sorted(found) == ["base", "rest", "site"]
    base, whole = model.predict(X[:1])[0], model.predict(X[1:4])
    assert found["base"].to_numpy() == pytest.approx(base)
    first = model.predict(X.loc[[0] * 3].assign(site=X["site"][1:4].array)) - base
    last = whole - model.predict(X[1:4].assign(site=X["site"][0]))
    assert found["site"].to_numpy() == pytest.approx((first + last) / 2, abs=1e-6)
    pairs = pd.concat([X[:2]] * 1100)
    assert sbnn.explain(model, X[:1], pairs)["base"][0] == pytest.approx(
        model.predict(X[:2]).mean()
    )
    with pytest.raises(InputError, match="'site' is in 'a' and in 'b'"):
        sbnn.explain(model, X[:1], groups={"a": "site", "b": ["site", "load"]})


def test_the_base_follows_the_weights():
    ratios = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(8000, 3))
        fraud = rng.random(8000) < 1 / (1 + np.exp(5 - 1.6 * x[:, 0]))
        kept, weights = fraud | (np.arange(8000) % 25 == 0), np.where(fraud, 1, 25)
        model = SBNNClassifier(max_steps=0, random_state=0)
        model.fit(x[kept], fraud[kept], sample_weight=weights[kept])
        rate = np.average(model.predict_proba(x[kept])[:, 1], weights=weights[kept])
        ratios.append(sbnn.explain(model, x[:1])["base"][0] / rate)
    assert ratios == pytest.approx([1] * 3, rel=0.2)


def test_a_few_known_facts_are_enough(sbnn_cli):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 7))).add_prefix("c")
    (model := prior_alone().fit(rows, (rows["c0"] + rows["c1"]).rename("y"))).save("m.sbnn")
    rows[["c0"]][:2].to_csv("few.csv", index=False)
    assert "--rest-unknown" in sbnn_cli("predict", "m.sbnn", "few.csv", fails=True).err
    sbnn_cli("predict", "m.sbnn", "few.csv", "--rest-unknown", "-o", "p.csv")
    found = pd.read_csv("p.csv")
    expected = model.predict(rows[["c0"]][:2].reindex(columns=rows.columns))
    assert found["y_mean"].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert "6 of 7 inputs are unknown" in found["y_note"][0]
