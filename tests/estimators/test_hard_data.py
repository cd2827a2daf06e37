"""Tables that break other tools, and the right result for each."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from sbnn import InputError, SbnnWarning
from tests.helpers import covered, prior_alone, quick, rmse, wave

GRID = np.linspace(-3, 3, 50)[:, None]


@pytest.mark.slow
def test_repeated_rows_and_identical_columns_fit():
    x, y = wave(20, noise=0)
    x = np.tile(x, (10, 2)) + 1e-9 * (np.arange(200) % 2)[:, None]
    mean, covariance = (
        quick().fit(x.astype(np.float32), np.tile(y, 10)).predict(x[:40], return_cov=True)
    )
    assert rmse(mean[:20], y) < 0.01
    assert np.linalg.eigvalsh(covariance).min() > -1e-12


def test_conflicting_repeats_raise_the_noise():
    x, y = wave(30, noise=0)
    agreeing, conflicting = (quick().fit(np.r_[x, x], np.r_[y - gap, y + gap]) for gap in (0, 0.3))
    assert agreeing.predict_dist(x).noise_std().max() < 0.02
    assert conflicting.predict_dist(x).noise_std().min() > 0.25


def test_conflicting_rows_that_the_pilot_misses_do_not_derail_the_prior():
    for seed in range(4):
        x = np.random.default_rng(seed).uniform(-2, 2, (520, 3))
        x[1], truth = x[0], np.sin(2 * x[:, 0]) * x[:, 1]
        y = np.r_[truth[0], truth[0] + 1.5, truth[2:]]
        assert prior_alone(random_state=seed).fit(x, y).scores_.rmse < 0.3


def test_working_memory_is_flat_in_the_rows():
    model, peaks = prior_alone(likelihood="gaussian").fit(*wave()), []
    for rows in (50_000, 200_000):
        x = np.zeros((rows, 1))
        tracemalloc.start()
        model.predict(x, return_std=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 150_000 * 8 * 20


@pytest.mark.slow
def test_intervals_cover_after_short_and_long_training():
    for steps in (100, 2000):
        assert 0.86 < covered(quick(max_steps=steps).fit(*wave(300)), *wave(3000, seed=1)) < 0.94


@pytest.mark.slow
def test_intervals_cover_with_few_rows_and_many_useless_columns():
    coverages = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((550, 30))
        y = x[:, 0] + rng.standard_normal(550)
        coverages.append(covered(quick().fit(x[:50], y[:50]), x[50:], y[50:]))
    assert 0.86 < np.mean(coverages) < 0.95


def test_doubt_rises_and_rows_are_flagged_in_a_gap_and_far_away():
    x, y = wave(400)
    kept = abs(x[:, 0]) > 1.2
    model, at = quick().fit(x[kept], y[kept]), np.array([[2.0], [0.0], [12.0]])
    inside, gap, far = model.predict_dist(at).model_std()
    assert 4 * inside < gap < far
    assert far > 0.8 * y.std()
    assert (model.novelty(at) > 0.99).tolist() == [False, True, True]


@pytest.mark.slow
def test_a_trend_goes_on_far_past_the_networks_reach():
    x, noise = np.linspace(-3, 3, 300)[:, None], np.random.default_rng(0).normal(0, 0.1, 300)
    model = quick(max_steps=None).fit(x, 3 * x[:, 0] + np.sign(np.sin(2 * x[:, 0])) + noise)
    assert model.predict([[-30.0], [30.0]]) == pytest.approx([-90, 90], rel=0.2)


def test_a_combination_never_seen_is_doubted_and_flagged():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (300, 1)) + 0.1 * rng.standard_normal((300, 2))
    model = quick().fit(x, np.sin(x[:, 0]) + x[:, 1] ** 2 + 0.05 * rng.standard_normal(300))
    at = np.array([[1.5, 1.5], [1.5, -1.5]])
    usual, strange = model.predict_dist(at).model_std()
    assert strange > 5 * usual
    assert model.novelty_notes(at) == ["", "no training row combines these values"]


def test_too_few_calibration_rows_name_the_minimum():
    model = prior_alone().fit(*wave()).calibrate(*wave(10, seed=1))
    with pytest.raises(InputError, match="at least 19"):
        model.predict_interval(GRID, 0.95)


def test_calibration_mends_intervals_and_nothing_else():
    model, noisier = prior_alone().fit(*wave()), wave(3000, noise=0.3, seed=2)
    before = model.predict_quantiles(GRID, [0.05, 0.95])
    assert covered(model, *noisier) < 0.6
    model.calibrate(*wave(500, noise=0.3, seed=1))
    assert 0.86 < covered(model, *noisier) < 0.94
    assert np.array_equal(model.predict_quantiles(GRID, [0.05, 0.95]), before)
    near, far = np.ptp(model.predict_interval([[0.0], [8.0]]), axis=1)
    assert far > 3 * near


@pytest.mark.slow
def test_groups_make_intervals_cover_new_specimens():
    def specimens(count, repeats, rng):
        x, which = rng.uniform(-2, 2, (count, 2)), np.repeat(np.arange(count), repeats)
        y = (np.sin(x[:, 0]) + 0.5 * rng.standard_normal(count))[which]
        return (
            x[which] + 0.01 * rng.standard_normal((len(y), 2)),
            y + 0.05 * rng.standard_normal(len(y)),
            which,
        )

    coverages = []
    for rng in np.random.default_rng(0).spawn(4):
        x, y, which = specimens(30, 20, rng)
        coverages.append(covered(quick().fit(x, y, groups=which), *specimens(500, 1, rng)[:2]))
    assert 0.84 < np.mean(coverages) < 0.96


@pytest.mark.slow
def test_noise_and_doubt_are_told_apart():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-3, 0, 600), np.linspace(0.5, 6, 25)]
    y = np.sin(2 * x) + np.where(x < 0, 0.4, 0.02) * rng.standard_normal(625)
    model = quick(max_steps=None).fit(x[:, None], y)
    dense, sparse = (
        model.predict_dist(np.linspace(*ends, 40)[:, None]) for ends in ((-2.8, -0.2), (1, 5.5))
    )
    assert dense.noise_std().mean() > sparse.noise_std().mean()
    assert dense.model_std().mean() < sparse.model_std().mean()


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e8)])
def test_units_change_nothing(scale, offset):
    x, y = wave()
    expected = quick().fit(x, y).predict_interval(GRID)
    moved = (
        quick().fit(scale * x + offset, scale * y + offset).predict_interval(scale * GRID + offset)
    )
    assert (moved - offset) / scale == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("code", [99999, -1e30])
def test_a_code_in_the_target_barely_moves_other_predictions(code):
    x, y = wave()
    with pytest.warns(SbnnWarning, match="usual code"):
        spoiled = quick().fit(x, np.r_[code, y[1:]])
    assert spoiled.predict_interval(GRID) == pytest.approx(
        quick().fit(x, y).predict_interval(GRID), abs=0.04
    )


def test_a_wild_input_cell_barely_moves_other_predictions():
    x, y = wave()
    assert (
        rmse(quick().fit(np.r_[[[87654]], x[1:]], y).predict(GRID), np.sin(2 * GRID[:, 0])) < 0.06
    )


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_tiny_tables_get_wide_finite_intervals(rows):
    x, y = wave(rows)
    widths = np.ptp(quick().fit(x, y).predict_interval(np.r_[x, GRID]), axis=1)
    assert np.isfinite(widths).all()
    assert widths.min() > 0.01 * y.std()
    assert np.median(widths) > y.std()


def test_one_row_is_refused():
    with pytest.raises(InputError, match="at least 2 rows"):
        quick().fit([[1.0]], [2.0])


@pytest.mark.parametrize("value", [0.0, 7e5])
def test_a_constant_target_has_intervals_of_some_width(value):
    with pytest.warns(SbnnWarning, match="constant"):
        lower, upper = quick().fit(GRID, np.full(50, value)).predict_interval(GRID).T
    assert (lower < value).all()
    assert (value < upper).all()


def test_a_column_that_never_varied_is_flagged_when_it_does():
    x, y = wave()
    model = prior_alone().fit(pd.DataFrame({"x": x[:, 0], "volts": 230.0}), y)
    notes = model.novelty_notes(pd.DataFrame({"x": 0.0, "volts": [230.0, 231.0]}))
    assert notes == ["", "volts is 231; the training rows all have 230"]


@pytest.mark.parametrize("rows", [100, 308, 309])
def test_a_fast_wave_is_not_taken_for_noise(rows):
    x, at = np.linspace(0, 1, rows)[:, None], np.linspace(0.01, 0.99, 77)[:, None]
    predictive = quick().fit(x, np.sin(10 * np.pi * x[:, 0])).predict_dist(at)
    assert rmse(predictive.mean(), np.sin(10 * np.pi * at[:, 0])) < 0.01
    assert predictive.noise_std().max() < 0.02


def test_known_errors_weigh_rows_and_leave_some_noise():
    rng, (x, y) = np.random.default_rng(0), wave(noise=0)
    errors = np.where(np.arange(200) % 2, 0.02, 1.0)
    y = y + errors * rng.standard_normal(200)
    informed, blind = (
        quick().fit(x, y, y_std=given).predict_dist(GRID) for given in (errors, None)
    )
    assert rmse(informed.mean(), np.sin(2 * GRID[:, 0])) < 0.3 * rmse(
        blind.mean(), np.sin(2 * GRID[:, 0])
    )
    assert informed.noise_std().min() > 0.01
    with pytest.raises(InputError, match="y_std"):
        quick().fit(x, y, y_std=-errors)


@pytest.mark.slow
def test_values_on_a_bound_fit_and_one_outside_is_named():
    (x, y), (x_new, y_new) = wave(400, noise=0.3), wave(3000, noise=0.3, seed=1)
    model = quick(target_range=(0, None)).fit(x, y.clip(0))
    predictive = model.predict_dist(x_new)
    assert model.sample_y(GRID, 200).min() == 0
    assert np.mean(abs(predictive.cdf(0) - (y_new <= 0))) < 0.22
    others = (wave(400, noise=0.3, seed=seed) for seed in range(2, 6))
    fits = [model, *(quick(target_range=(0, None)).fit(X, Y.clip(0)) for X, Y in others)]
    chance = np.mean([fit.predict_dist(x_new).cdf(0) for fit in fits])
    assert chance == pytest.approx(np.mean(y_new <= 0), abs=0.025)
    assert np.exp(predictive.logpdf(0)) == pytest.approx(predictive.cdf(0))
    with pytest.raises(InputError, match="-1, outside target_range"):
        quick(target_range=(0, None)).fit(x, np.r_[-1, y[1:].clip(0)])


@pytest.mark.slow
def test_more_columns_than_rows_stay_accurate():
    rng, bands = np.random.default_rng(0), np.linspace(0, 1, 400)
    amounts = rng.uniform(0, 1, (260, 4))
    spectra = amounts @ np.exp(-(((bands - [[0.2], [0.4], [0.5], [0.8]]) / 0.1) ** 2))
    x, y = (
        spectra + 0.02 * rng.standard_normal((260, 400)),
        amounts[:, 1] + 0.02 * rng.standard_normal(260),
    )
    model = quick().fit(x[:60], y[:60])
    assert rmse(model.predict(x[60:]), y[60:]) < 0.035
    assert covered(model, x[60:], y[60:]) > 0.8


def test_hundreds_of_levels_stay_accurate():
    rng = np.random.default_rng(0)
    level, x = rng.integers(200, size=1500), rng.uniform(-2, 2, 1500)
    X = pd.DataFrame({"shop": [f"shop {k}" for k in level], "x": x})
    y = rng.standard_normal(200)[level] + np.sin(x) + 0.1 * rng.standard_normal(1500)
    assert rmse(prior_alone().fit(X[:1200], y[:1200]).predict(X[1200:]), y[1200:]) < 0.17
