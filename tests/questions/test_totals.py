"""Sums of new observations, against closed forms and against draws of all the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbnn
from benchmarks import totals
from sbnn import InputError, SBNNClassifier, SbnnWarning
from tests.helpers import plant, prior_alone

X, Y = plant(150)


@pytest.fixture(scope="module")
def model():
    return prior_alone(likelihood="gaussian").fit(X, Y)


@pytest.mark.parametrize("sampled", [4096, 256])
def test_a_gaussian_sum_has_the_variance_of_its_covariance(model, monkeypatch, sampled):
    monkeypatch.setattr("sbnn.questions.totals._SAMPLED", sampled)
    monkeypatch.setattr("sbnn.questions.totals._ROWS_AT_ONCE", 700)
    new = plant(2000, seed=1)[0]
    found, (mean, covariance) = sbnn.total(model, new, "SITE"), model.predict(new, return_cov=True)
    assert found.index.tolist() == sorted(set(new["site"]))
    for site, own in found.iterrows():
        rows = (new["site"] == site).to_numpy()
        assert [own["rows"], own["mean"]] == pytest.approx([rows.sum(), mean[rows].sum()])
        width = 2 * stats.norm.ppf(0.95) * np.sqrt(rows @ covariance @ rows)
        assert own["upper"] - own["lower"] == pytest.approx(width, rel=0.12)


def test_a_long_tail_keeps_its_skew_in_a_sample(monkeypatch):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(size=1400), "years": rng.uniform(0.1, 2, 1400)})
    y = rng.lognormal(0, 1.3, 1400) * (rng.random(1400) < 0.1 * rows["years"])
    model = prior_alone(exposure="years").fit(rows[:1000], y[:1000])
    expected = np.quantile(model.sample_y(rows[1000:], 4000).sum(axis=0), [0.05, 0.95])
    monkeypatch.setattr("sbnn.questions.totals._SAMPLED", 0)
    monkeypatch.setattr("sbnn.questions.totals._DRAWS", 4000)
    ((_, mean, lower, upper),) = sbnn.total(model, rows[1000:]).to_numpy()
    assert [lower, upper] == pytest.approx(expected, rel=0.12)
    assert upper - mean > 1.15 * (mean - lower)


def test_segments_are_columns_or_labels_and_hold_every_row(model):
    new = X.assign(shift=np.resize([1.0, 2.0, np.nan], len(X)))
    both = sbnn.total(model, new, ["site", "shift"])
    assert both.index.names == ["site", "shift"]
    assert both["rows"].sum() == len(X)
    assert both["mean"].sum() == pytest.approx(sbnn.total(model, new)["mean"].item())
    by_labels = sbnn.total(model, X, new["shift"].to_numpy())
    assert by_labels.index.tolist() == [1, 2, "(missing)"]
    pd.testing.assert_frame_equal(by_labels, sbnn.total(model, X, new["shift"].tolist()))
    for by, cause in (("colour", "Missing column 'colour'"), (np.arange(3), "3 labels for 150")):
        with pytest.raises(InputError, match=cause):
            sbnn.total(model, X, by)
    with pytest.warns(SbnnWarning, match="100% of the rows are unlike"):
        sbnn.total(model, X.assign(site="Mars"))


def test_codes_stay_as_written_and_a_series_goes_by_its_index(model):
    new = X.assign(output=Y, code=np.resize(["10", "1.1", "1.10", "2"], len(X)))
    for question in (sbnn.total, sbnn.check):
        assert question(model, new, "code").index.tolist() == ["1.1", "1.10", "2", "10"]
        shuffled = new.sort_values("load")
        expected = question(model, shuffled, ["code", "site"])
        pd.testing.assert_frame_equal(question(model, shuffled, [new["code"], "site"]), expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_counts_each_class(classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 1))
    y = (x * np.arange(classes) + rng.gumbel(size=(1200, classes))).argmax(axis=1)
    model = SBNNClassifier(max_steps=0, random_state=0).fit(x[:200], y[:200])
    found, chances = sbnn.total(model, x[200:]), model.predict_proba(x[200:])
    assert found["mean"].to_numpy() == pytest.approx(chances.sum(axis=0))
    same = np.ones((1000, 1))
    chance, doubt = model.predict_proba(same)[0], model.predict_proba_std(same)[0]
    needed = 3.29 * np.sqrt(1000 * chance * (1 - chance) + 1000 * 999 * doubt**2)
    assert np.ptp(sbnn.total(model, same)[["lower", "upper"]].to_numpy(), 1) == pytest.approx(
        needed, rel=0.1
    )


def test_rows_of_one_group_share_its_effect():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    x = rng.uniform(size=(300, 1))
    y = x[:, 0] + rng.normal(size=60)[groups] + rng.normal(0, 0.5, 300)
    model = prior_alone().fit(x, np.c_[y, -y], groups=groups)
    found = sbnn.total(model, x[:100], groups=np.arange(100) // 50)
    needed = 3.29 * np.sqrt(2 * 50**2 + 100 * 0.25 + 100**2 / 60)
    assert (found["upper"] - found["lower"]).to_numpy() == pytest.approx([needed] * 2, rel=0.3)


def test_the_command_agrees_and_keeps_codes_as_written(model, sbnn_cli):
    model.save("m.sbnn")
    (new := X.assign(mean=np.resize(["01", "02"], len(X)))).to_csv("new.csv", index=False)
    sbnn_cli("total", "m.sbnn", "new.csv", "--by", "mean,site", "-o", "t.csv")
    found = pd.read_csv("t.csv", dtype={"mean_input": str})
    assert set(found["mean_input"]) == {"01", "02"}
    expected = sbnn.total(model, new, ["mean", "site"])
    assert found[list(expected)].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-3)
    assert sbnn_cli("total", "m.sbnn", "new.csv").out.startswith("rows,mean,lower,upper\n150,")


@pytest.mark.slow
@pytest.mark.parametrize("kind", totals.KINDS)
def test_totals_hold_and_are_about_as_narrow_as_a_true_glms(kind):
    runs = pd.DataFrame([totals.run(kind, seed) for seed in range(20)]).mean()
    assert 0.85 <= runs["covered"] <= 0.95
    assert runs["width over the GLM's"] <= 1.3
