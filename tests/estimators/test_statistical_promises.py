import os

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import updates
from sbnn import SBNNRegressor
from sbnn.distributions.scores import score
from sbnn.evaluation.splits import named_split, standard_split
from sbnn.evaluation.uci import load_uci
from tests.helpers import covered, prior_alone, rmse, wave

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
    fits = (SBNNRegressor(recipe=r, random_state=0).fit(X, y) for r in ("default", "paper"))
    default, paper = (fit.predict_dist(X_test).logpdf(y_test).mean() for fit in fits)
    assert default > paper > -3.016 - 0.35


@needs_data
@pytest.mark.parametrize("name", ["concrete", "energy"])
def test_twenty_updates_match_a_new_fit_on_average_and_never_do_harm(name):
    runs = pd.DataFrame([updates.run(name, shuffle) for shuffle in range(updates.SHUFFLES)])
    assert (runs["updated"] - runs["new fit"]).mean() > -0.05
    assert (runs["updated"] >= runs["no update"]).all()


@needs_data
def test_the_gap_in_energy_is_covered_whatever_the_order_and_seed():
    X, y = load_uci("energy")
    train, test = named_split(X, y, "gap")
    orders = [np.sort(train), *(np.random.default_rng(s).permutation(train) for s in range(5))]
    fits = (SBNNRegressor(random_state=s).fit(X[o], y[o]) for s, o in enumerate(orders, 10))
    coverages = [covered(fit, X[test], y[test]) for fit in fits]
    assert np.mean(coverages) >= 0.85


def on_useless_columns(rows, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.random((rows + 1000, 300)), rng.standard_normal(rows + 1000)
    model, new = prior_alone(random_state=seed).fit(x[:rows], y[:rows]), slice(rows, None)
    return model.scores_.rmse, rmse(model.predict(x[new]), y[new]), covered(model, x[new], y[new])


@pytest.mark.parametrize(("rows", "seeds"), [(60, 10), (450, 2), (451, 2), (900, 2)])
def test_hundreds_of_useless_columns_are_not_taken_for_signal_at_any_size(rows, seeds):
    claimed, error, coverage = np.mean([on_useless_columns(rows, s) for s in range(seeds)], axis=0)
    assert claimed > 0.9 * error
    assert error < 1.15
    assert 0.86 < coverage < 0.94


@pytest.mark.parametrize("signal", [0, 1])
def test_the_fits_own_scores_do_not_flatter(signal):
    """Each score is taken less the truth's on the same rows, which removes the luck of the draw."""
    truth, flattery = stats.t(5, scale=0.5), []

    def beside_truth(scores, noise):
        inside = np.mean(abs(noise) < truth.ppf(0.95))
        ll = scores.ll - truth.logpdf(noise).mean()
        return np.array([ll, np.log(rmse(noise, 0) / scores.rmse), scores.coverage - inside])

    for seed in range(60):
        rng = np.random.default_rng(seed)
        x, noise = rng.uniform(-2, 2, (2100, 4)), truth.rvs(2100, rng)
        y = signal * (np.sign(x[:, 0]) + x[:, 1] * x[:, 2]) + noise
        model = SBNNRegressor(random_state=seed).fit(x[:100], y[:100])
        real = score(model.predict_dist(x[100:]), y[100:])
        flattery.append(beside_truth(model.scores_, noise[:100]) - beside_truth(real, noise[100:]))
    assert (np.mean(flattery, axis=0) < 2 * stats.sem(flattery)).all()
