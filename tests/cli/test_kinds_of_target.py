import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sbnn
from tests.helpers import prior_alone, rmse

FAST = "--max-steps", 0


@pytest.fixture
def lab(sbnn_cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"dose": rng.uniform(0, 4, 120).round(3), "hours": rng.integers(1, 9, 120)}
    )
    table["level"] = (table["dose"] + 0.3 * rng.standard_normal(120)).round(2)
    table["faults"] = rng.poisson(table["hours"] * np.exp(-table["dose"] / 2))
    table["passed"] = table["level"] > 2
    return table


def saved(table, *columns, **options):
    table[["dose", *columns]].to_csv("lab.csv", index=False, **options)
    return "lab.csv"


def predicted(sbnn_cli, data="lab.csv"):
    return pd.read_csv(io.StringIO(sbnn_cli("predict", "m", data).out))


def test_words_are_classes_however_they_are_typed(lab, sbnn_cli):
    lab["grade"] = np.select([lab["level"] < 1, lab["level"] < 3], ["=low", "Fair"], "good")
    lab.loc[lab["grade"].eq("Fair") & (lab.index % 4 == 0), "grade"] = " FAIR"
    fit = sbnn_cli("fit", saved(lab, "grade"), "-t", "grade", "-o", "m", *FAST)
    assert "3 classes ('=low', 'Fair', 'good'), so the model is a classifier" in fit.err
    assert "log loss" in fit.out
    out = predicted(sbnn_cli)
    added = ["class", "chance_=low", "chance_Fair", "chance_good", "novelty", "note"]
    assert list(out.columns[2:]) == [f"grade_{name}" for name in added]
    assert set(out["grade_class"]) == {"'=low", "Fair", "good"}
    assert (
        np.mean(
            out["grade_class"].str.lstrip("'").str.lower() == lab["grade"].str.strip().str.lower()
        )
        > 0.8
    )
    assert "Took in 120 rows" in sbnn_cli("update", "m", "lab.csv", "-o", "m").out
    assert (
        "SBNNClassifier"
        in sbnn_cli("fit", "lab.csv", "-t", "grade", "-o", "m", "--task", "regress", fails=True).err
    )


@pytest.mark.parametrize("name", ["lab.csv", "lab.parquet"])
def test_booleans_are_classes_unless_numbers_are_asked_for(lab, sbnn_cli, name):
    saved(lab, "passed")
    pd.read_csv("lab.csv").to_parquet("lab.parquet")
    sbnn_cli("fit", name, "-t", "passed", "-o", "m", *FAST)
    out = predicted(sbnn_cli, name)
    assert out.filter(like="passed_").columns.str.removeprefix("passed_").tolist() == (
        ["class", "chance_False", "chance_True", "novelty", "note"]
    )
    assert json.loads(sbnn_cli("suggest", "m", name, "--json").out)[0]["mean"] > 0.9
    forced = sbnn_cli("fit", name, "-t", "passed", "-o", "m", "--target-range", "0,1", *FAST)
    assert "chance of true" in forced.err
    assert isinstance(sbnn.load("m"), sbnn.SBNNRegressor)


def test_codes_are_classes_on_request(lab, sbnn_cli):
    lab["code"] = 10 * lab["level"].clip(1, 3).round().astype(int)
    sbnn_cli("fit", saved(lab, "code"), "-t", "code", "-o", "m", "--task", "classify", *FAST)
    assert np.mean(predicted(sbnn_cli)["code_class"] == lab["code"]) > 0.8


def test_limits_in_a_file_are_censored_and_counted(lab, sbnn_cli):
    low, high = lab["level"] < 1.5, lab["level"] > 3.5
    written = lab["level"].astype(str).mask(low, "< 1.5").mask(high, ">3.5").str.replace(".", ",")
    saved(lab.assign(level=written), "level", sep=";", decimal=",")
    out = sbnn_cli("fit", "lab.csv", "-t", "level", "-o", "m", *FAST).out
    assert f"{low.sum() + high.sum()} rows are censored" in out
    expected = sbnn.load("m").predict(lab)
    assert rmse(expected, lab["dose"]) < 0.25
    saved(lab.assign(level=lab["level"].clip(1.5, 3.5), side=1 * high - low), "level", "side")
    sbnn_cli("fit", "lab.csv", "-t", "level", "-o", "m", "--censored", "side", *FAST)
    assert sbnn.load("m").predict(lab) == pytest.approx(expected, abs=1e-3)


def test_exposure_and_weights_reach_fit_and_update(lab, sbnn_cli):
    lab["times"] = lab.index % 3
    flags = "--sample-weight", "times"
    out = sbnn_cli(
        "fit",
        saved(lab, "hours", "faults", "times"),
        "-t",
        "faults",
        "--exposure",
        "hours",
        "-o",
        "m",
        *flags,
        *FAST,
    ).out
    assert "Target: faults, a count" in out
    X, y = lab[["dose", "hours"]], lab["faults"]
    expected = prior_alone(exposure="hours").fit(X, y, sample_weight=lab["times"])
    assert predicted(sbnn_cli)["faults_mean"].to_numpy() == pytest.approx(expected.predict(X))
    assert "Took in 80 rows" in sbnn_cli("update", "m", "lab.csv", "-o", "m", *flags).out


def test_a_repeated_target_fits_both(lab, sbnn_cli):
    lab.loc[::3, "level"] = np.nan
    flags = "-t", "level", "-t", "faults", "--likelihood", "level=gaussian", "--json"
    facts = json.loads(sbnn_cli("fit", saved(lab, "level", "faults"), "-o", "m", *flags, *FAST).out)
    assert [column["name"] for column in facts["columns"]] == ["dose"]
    assert [own["likelihood"] for own in facts["targets"]] == ["gaussian", "count"]
    out = predicted(sbnn_cli)
    assert out[["level_mean", "faults_mean"]].to_numpy() == pytest.approx(
        sbnn.load("m").predict(lab)
    )
    assert "Prior of faults" in sbnn_cli("inspect", "m").out
    assert "Took in 120 rows" in sbnn_cli("update", "m", "lab.csv", "-o", "m").out


@pytest.mark.slow
def test_evaluate_scores_and_draws_each_kind(lab, sbnn_cli):
    flags = "--folds", 2, "--report", "r.html", *FAST
    lab["times"], lab["kind"] = 1 + lab.index % 2, np.where(lab["passed"], "<b>pass", "fail")
    lab["level"] = lab["level"].astype(str).mask(lab["level"] < 0.5, "<0.5")
    saved(lab, "hours", "level", "faults", "times")
    out = sbnn_cli(
        "evaluate",
        "lab.csv",
        "-t",
        "level",
        "-t",
        "faults",
        "--sample-weight",
        "times",
        "--json",
        *flags,
    ).out
    for target, scores in json.loads(out)["scores"].items():
        assert scores["sbnn"]["ll"] > scores["constant"]["ll"], target
        assert scores["sbnn"]["coverage"] > 0.8
    assert "Where the true values fell" in Path("r.html").read_text("utf-8")

    out = sbnn_cli("evaluate", saved(lab, "kind"), "-t", "kind", *flags).out
    assert out.startswith("The model is of use: it predicts kind")
    assert "a set of classes that should hold the true one" in out
    page = Path("r.html").read_text("utf-8")
    assert "Reliability curve" in page
    assert "<th>&lt;b&gt;pass</th>" in page


def test_evaluate_and_tune_take_the_same_in_python(lab):
    lab["times"], lab["kind"] = 1 + lab.index % 2, np.where(lab["passed"], "pass", "fail")
    data, model = lab[["dose", "hours", "faults", "times"]], prior_alone(exposure="hours")
    scores = sbnn.evaluate(data, "faults", model=model, folds=2, sample_weight="times").scores
    assert scores["ll"].idxmax() == "sbnn"
    tuned = sbnn.tune(
        lab[["dose", "kind"]], "kind", model=sbnn.SBNNClassifier(max_steps=0), trials=1
    )
    assert tuned.trials["ll"][0] == -tuned.model.scores_.log_loss
