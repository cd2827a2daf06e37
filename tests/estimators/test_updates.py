"""`update` means what `fit` means, whether or not the model has kept its rows."""

import pickle

import numpy as np
import pytest

from sbnn import InputError, SbnnWarning, limits, suggest
from sbnn.model.joint import Fit
from sbnn.recipes import stages
from tests.helpers import plant, prior_alone, quick, rmse, wave

pytestmark = pytest.mark.filterwarnings("ignore:A new fit:sbnn.SbnnWarning")
GRID = np.linspace(-3, 3, 50)[:, None]


@pytest.fixture(params=["rows kept", "too many rows to keep", "saved without rows"])
def either_way(request, monkeypatch):
    if request.param == "too many rows to keep":
        monkeypatch.setattr(limits, "KEPT_ROWS", 0)
    if request.param == "saved without rows":
        fit = stages.fit
        monkeypatch.setattr(stages, "fit", lambda *given: Fit(fit(*given).joint))


def test_rows_on_a_bound_stay_censored(either_way):
    (x, y), rng = wave(300, noise=0.2), np.random.default_rng(1)
    y, more = np.maximum(y / 3 + x[:, 0], 0), rng.uniform(-3, -1.5, (140, 1))
    model = quick(target_range=(0, None)).fit(x, y).update(more, np.zeros(140))
    assert model.predict_dist(more).cdf(0).mean() > 0.99


def test_a_code_is_named_and_the_rest_barely_move(either_way):
    model, (x, y) = quick().fit(*wave()), wave(5, seed=1)
    before = model.predict_interval(GRID)
    with pytest.warns(SbnnWarning, match="'99999 in row 4'"):
        model.update(x, np.r_[y[:4], 99999])
    assert model.predict_interval(GRID) == pytest.approx(before, abs=0.06)
    model.update(*wave(3, seed=2))
    assert model.predict_interval(GRID) == pytest.approx(before, abs=0.06)


def test_one_huge_loss_sends_no_suggestion_to_a_far_corner(either_way):
    rng = np.random.default_rng(0)
    x, candidates = rng.uniform(-1, 1, (25, 2)), rng.uniform(-1, 1, (300, 2))
    model = quick().fit(x, 0.01 * np.sum(x**2, axis=1))
    with pytest.warns(SbnnWarning, match="'10 in row 0'"):
        model.update([[0.5, 0.4]], [10.0])
    assert abs(candidates[suggest(model, candidates, goal="min")]).max() < 0.3
    assert model.predict(candidates).min() > -0.005


def test_known_errors_weigh_new_rows(either_way):
    at, moves = np.full((10, 1), 3.5), []
    for y_std in (None, 30.0):
        model = prior_alone().fit(*wave())
        before = model.predict(at[:1])
        moves.append(
            model.update(at, np.full(10, before + 0.3), y_std=y_std).predict(at[:1]) - before
        )
    assert moves[0] > 0.2
    assert abs(moves[1]) < 0.02


def test_the_noise_is_fitted_anew():
    model = prior_alone(likelihood="gaussian").fit(*wave(100))
    model.update(*wave(300, noise=0.3, seed=1))
    expected = np.sqrt((0.1**2 + 3 * 0.3**2) / 4)
    assert model.predict_dist(GRID).noise_std() == pytest.approx(expected, rel=0.12)
    assert model.scores_.rmse == pytest.approx(expected, rel=0.12)


def test_new_rows_of_one_group_are_held_out_together():
    rng = np.random.default_rng(0)
    x, which = rng.uniform(-2, 2, (40, 2)), np.repeat(np.arange(40), 8)
    X, y = x[which], rng.normal(np.sin(x[:, 0]), 0.5)[which] + rng.normal(0, 0.02, 320)
    model = prior_alone().fit(X[:160], y[:160], groups=which[:160])
    assert model.update(X[160:], y[160:], groups=which[160:]).scores_.rmse > 0.45
    assert model.update(X[:80], y[:80], groups=1.0 * which[:80]).scores_.rmse > 0.45
    with pytest.warns(SbnnWarning, match="new rows have none"):
        model.update(X[:1], y[:1])


def test_one_row_with_a_first_gap_does_not_settle_all_others(either_way):
    x, y = wave()
    model = prior_alone().fit(x, 3 * x[:, 0] + y).update([[np.nan]], [8.0])
    assert model.predict_dist([[np.nan]]).model_std() > 4


def test_rows_with_a_new_level_move_that_levels_predictions():
    X, y = plant(100)
    model, new = quick().fit(X, y), X[:12].assign(site="West")
    wanted = X["load"][:12] / 500 + 3
    assert rmse(model.update(new, wanted).predict(new), wanted) < 0.5


@pytest.mark.parametrize("either_way", ["rows kept", "too many rows to keep"], indirect=True)
def test_an_update_in_a_gap_agrees_with_a_new_fit_and_keeps_the_rest(either_way):
    x, y = wave(260)
    gap = np.flatnonzero(abs(x[:, 0]) < 0.7)[:50]
    old, line = abs(x[:, 0]) >= 0.7, np.linspace(-0.6, 0.6, 20)[:, None]
    model, fresh = (
        quick().fit(x[old], y[old]),
        quick().fit(np.r_[x[old], x[gap]], np.r_[y[old], y[gap]]),
    )
    before, elsewhere = model.predict_dist(line), model.predict([[2.5]])
    after, reference = model.update(x[gap], y[gap]).predict_dist(line), fresh.predict_dist(line)
    assert (abs(after.mean() - reference.mean()) < 2 * reference.model_std()).all()
    assert (after.model_std() < before.model_std()).all()
    assert model.predict([[2.5]]) == pytest.approx(elsewhere, abs=0.02)


def test_without_rows_an_update_in_a_gap_finds_the_truth():
    """Its prior is the old posterior and not a new fit's, so it is judged by the truth."""
    line, errors, scores = np.linspace(-0.6, 0.6, 20)[:, None], [], []
    for seed in range(3):
        x, y = wave(260, seed=seed)
        gap = abs(x[:, 0]) < 0.7
        model = pickle.loads(pickle.dumps(prior_alone().fit(x[~gap], y[~gap])))
        after = model.update(x[gap], y[gap]).predict_dist(line)
        errors.append(after.mean() - np.sin(2 * line[:, 0]))
        scores.append(errors[-1] / after.model_std())
    assert rmse(errors, 0) < 0.05
    assert rmse(scores, 0) < 1.5


def test_an_update_far_outside_moves_the_mean_and_clears_the_flag(either_way):
    model, far = quick().fit(*wave()), np.array([[30.0], [30.5]])
    doubt = model.predict_dist(far).model_std()
    model.update(far, [2.5, 2.0])
    assert rmse(model.predict(far), [2.5, 2.0]) < 0.1
    assert (model.predict_dist(far).model_std() < 0.2 * doubt).all()
    assert model.novelty(far).max() < 0.99


def test_an_update_warns_of_a_due_fit_and_a_dropped_calibration():
    model = prior_alone().fit(*wave(40)).calibrate(*wave(10, seed=1))
    with pytest.warns(SbnnWarning, match="calibration .* dropped"):
        model.update(*wave(2, seed=2))
    assert np.isfinite(model.predict_interval([[0.0]], 0.99)).all()
    with pytest.warns(SbnnWarning, match="new fit .* is due"):
        model.update(*wave(30, seed=3))


def test_only_updates_that_keep_their_rows_have_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "UPDATE_ROWS", 100)
    with pytest.raises(InputError, match="limit"):
        prior_alone(keep_rows=True).fit(*wave(10)).update(*wave(101))
    model = prior_alone().fit(*wave(30)).update(*wave(250, seed=1))
    assert model.model_.summary.updated_rows == 250
    assert rmse(model.predict(GRID), np.sin(2 * GRID[:, 0])) < 0.04


def test_an_update_may_change_the_number_of_outputs():
    (x, y), on = wave(150), np.random.default_rng(1).random(150) < 0.6
    model = quick(likelihood="hurdle").fit(x, on * np.exp(y)).set_params(likelihood="auto")
    with pytest.warns(SbnnWarning, match="widened"):
        model.update([[0.0]], [-0.5])
    assert model.predict_dist([[0.0]]).cdf(-0.1) > 0
