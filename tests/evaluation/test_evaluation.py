import shutil

import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import InputError, kernels
from sbnn.evaluation import splits
from sbnn.evaluation.regions import _marked
from tests.helpers import plant, prior_alone, quick, wave

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$"


@pytest.fixture(scope="module")
def evaluation():
    X, y = plant(150)
    table = X.assign(output=y + np.sin(X["load"] / 300), site=X["site"].replace("North", HOSTILE))
    return sbnn.evaluate(
        table.rename(columns={"load": HOSTILE}), "output", model=prior_alone(), folds=3
    )


def test_scores_stand_beside_the_baselines(evaluation):
    scores = evaluation.scores
    assert scores.index.tolist() == ["sbnn", "constant", "linear", "gradient boosting"]
    assert scores["rmse"].idxmin() == scores["ll"].idxmax() == "sbnn"
    assert scores.at["constant", "rmse"] == pytest.approx(evaluation._rows.y.std(), rel=0.05)
    assert scores["coverage"].between(0.82, 0.99).all()
    assert evaluation.edge_column == HOSTILE
    assert (
        evaluation.extrapolation.at["constant", "coverage"]
        < 0.8
        < evaluation.extrapolation.at["sbnn", "coverage"]
    )
    assert evaluation.verdict[0].startswith("The model is of use")
    assert "clearly better than a linear model and gradient boosting" in evaluation.verdict[-1]


def test_a_baseline_that_wins_is_named():
    x, y = wave(100)
    blind = prior_alone(prior=kernels.Constant())
    verdict = sbnn.evaluate(pd.DataFrame({"x": x[:, 0], "y": y}), "y", model=blind, folds=2).verdict
    assert verdict[0].startswith("The model is of no use")
    assert "gradient boosting did clearly better" in verdict[-1]


def test_a_shuffled_target_looks_alarming_and_a_near_perfect_classifier_does_not(tmp_path):
    x, y = wave(300)
    table = pd.DataFrame({"x": x[:, 0], "y": np.random.default_rng(0).permutation(y)})
    found = sbnn.evaluate(table, "y", model=prior_alone(), folds=2)
    found.write_report(tmp_path / "report.html")
    assert 'class="alarming"' in (tmp_path / "report.html").read_text("utf-8")
    assert f"off by {abs(y - y.mean()).mean():.1f}"[:-1] in found.verdict[1]
    model = sbnn.SBNNClassifier(max_steps=0)
    found = sbnn.evaluate(table.assign(y=x[:, 0] > np.median(x)), "y", model=model, folds=2)
    assert found.useful and found.verdict[-1].startswith("Neither")


def test_folds_keep_groups_whole_and_time_in_order():
    labels = np.random.default_rng(0).integers(20, size=100)
    for train, test in splits.cross_validation(100, 4, labels, 0):
        assert not set(labels[train]) & set(labels[test])
    for train, test in splits.forward_in_time(labels, 4):
        assert labels[train].max() < labels[test].min()
    table = plant(80)[0].assign(y=plant(80)[1])
    assert (
        sbnn.evaluate(table, "y", model=prior_alone(), folds=2, time="day").scheme
        == "2 folds forward in time"
    )
    assert (
        sbnn.evaluate(table, "y", model=prior_alone(), folds=2, groups="day").scheme
        == "2 folds of whole groups"
    )
    with pytest.raises(InputError, match="dates or numbers"):
        sbnn.evaluate(table, "y", model=prior_alone(), time="site")


def test_the_report_keeps_users_text_as_text(evaluation, tmp_path):
    evaluation.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<img src=x" not in page
    assert "&lt;img src=x" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_report_shows_in_a_browser_and_needs_nothing_else(evaluation, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    evaluation.write_report(tmp_path / "report.html")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("#verdict p").all_inner_texts() == evaluation.verdict
        assert page.locator("h2").count() == 8
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 300)")
            == [True] * 7
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        assert len([url for url in requests if not url.startswith("data:")]) == 1


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_tuning_starts_at_the_papers_weight_and_keeps_the_best(recipe):
    x, y = wave(100)
    found = sbnn.tune(
        pd.DataFrame({"x": x[:, 0], "y": y + np.sign(x[:, 0])}),
        "y",
        model=quick(recipe=recipe),
        trials=3,
    )
    assert found.trials["kl_weight"][0] == 0.24
    assert found.trials["ll"].nunique() == 3
    assert (
        found.model.kl_weight
        == found.kl_weight
        == found.trials["kl_weight"][found.trials["ll"].idxmax()]
    )


@pytest.mark.parametrize(("rows", "marked"), [(24, False), (240, True)])
def test_a_low_region_allows_for_the_number_of_regions(rows, marked):
    """Half of one region is missed, among twelve."""
    regions = [[{"rows": rows // 6, "coverage": 1.0} for _ in range(4)] for _ in range(3)]
    regions[1][2]["coverage"] = 0.5
    assert [part["short"] for own in _marked(regions) for part in own].count(True) == marked
