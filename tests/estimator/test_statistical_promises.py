import os

import numpy as np
import pytest

from sbnn import SBNNRegressor
from sbnn.evaluation.splits import standard_split
from sbnn.evaluation.uci import load_uci
from tests.helpers import covered, prior_alone, wave

pytestmark = pytest.mark.slow
needs_data = pytest.mark.skipif(
    "SBNN_DATA_DIR" not in os.environ, reason="SBNN_DATA_DIR is not set"
)


def split_of(name):
    X, y = load_uci(name)
    train, test = standard_split(len(y), 0)
    return X[train], y[train], X[test], y[test]


def test_conformal_coverage_holds_on_average_for_a_wrong_model():
    model, rng, coverages = prior_alone().fit(*wave()), np.random.default_rng(0), []
    for _ in range(600):
        x = rng.uniform(-3, 4, (139, 1))
        y = np.sin(2 * x[:, 0]) + 0.2 * rng.exponential(size=139)
        coverages.append(covered(model.calibrate(x[:39], y[:39]), x[39:], y[39:]))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.007)


def test_two_peaks_are_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.3, 2, (2500, 1))
    y = rng.choice([-1, 1], 2500) * x[:, 0] + 0.1 * rng.standard_normal(2500)
    model = SBNNRegressor(random_state=0).fit(x[:1500], y[:1500])
    assert model.likelihood_ == "mixture"
    # The true density scores 0.19, and the best Gaussian -1.45.
    assert model.predict_dist(x[1500:]).logpdf(y[1500:]).mean() > -0.2


def test_noise_that_changes_sharply_is_followed():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (1000, 1))
    y = np.sin(x[:, 0]) + np.where(x[:, 0] > 0, 0.5, 0.05) * rng.standard_normal(1000)
    noise = (
        SBNNRegressor(random_state=0)
        .fit(x, y)
        .predict_dist([[-2.0], [-0.5], [0.5], [2.0]])
        .noise_std()
    )
    assert noise == pytest.approx([0.05, 0.05, 0.5, 0.5], rel=0.3)


@needs_data
def test_default_beats_the_papers_recipe_and_both_are_near_the_papers_table():
    X, y, X_test, y_test = split_of("concrete")
    default, paper = (
        SBNNRegressor(recipe=recipe, random_state=0)
        .fit(X, y)
        .predict_dist(X_test)
        .logpdf(y_test)
        .mean()
        for recipe in ("default", "paper")
    )
    assert default > paper > -3.016 - 0.35


@needs_data
def test_twenty_updates_come_close_to_a_new_fit():
    X, y = load_uci("concrete")
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order]
    updated, fresh = (SBNNRegressor(random_state=0).fit(X[:rows], y[:rows]) for rows in (500, 700))
    for start in range(500, 700, 10):
        updated.update(X[start : start + 10], y[start : start + 10])
    ours, theirs = (
        model.predict_dist(X[700:]).logpdf(y[700:]).mean() for model in (updated, fresh)
    )
    assert ours > theirs - 0.1
