"""Series whose truth is known: how wide their forecasts are, and what moves them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from benchmarks.hierarchy_sets import QUANTILES, scores
from sbnn.forecasting.learning import _backtests
from sbnn.forecasting.model import Mended
from sbnn.forecasting.robust import LIMIT, winsorised
from tests.forecasting.helpers import covered, fitted, shops, split, table, width


def noise(rows, seed):
    return np.random.default_rng(seed).standard_normal(rows)


@pytest.mark.slow
def test_random_walks_are_covered_two_years_ahead():
    chances = []
    for seed in range(60):
        y = 500 + noise(260, seed).cumsum()
        last = fitted(table(y, step="W")).predict(104).iloc[-1]
        chances.append(np.diff(norm.cdf([last["y_lower"], last["y_upper"]], y[-1], np.sqrt(104))))
    assert 0.85 <= np.mean(chances) <= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("days", [120, 730])
def test_a_steady_series_has_noise_and_a_narrow_total(days):
    figures, needed = [], 3.29 * 2 * np.sqrt(28 + 28**2 / days)
    for seed in range(12):
        forecaster = fitted(table(100 + 2 * noise(days, seed)))
        first = forecaster.predict(1).iloc[0]
        figures.append([first["y_noise_std"], first["y_model_std"], *width(forecaster.total(28))])
    noise_std, model_std, total = np.mean(figures, axis=0)
    assert noise_std == pytest.approx(2, rel=0.1)
    assert model_std < 1
    assert needed < total < 1.5 * needed


def test_a_plain_trend_of_a_few_weeks_goes_on():
    rises = []
    for seed in range(5):
        future = fitted(table(0.6 * np.arange(40) + noise(40, seed))).predict(21)
        rises.append(future["y_mean"].iloc[-1] - future["y_mean"].iloc[0])
    assert np.mean(rises) == pytest.approx(12, rel=0.25)


def test_a_large_miss_is_cut_unless_the_series_is_a_walk():
    misses = np.r_[np.resize([1.0, -1.0], 50), 20][None]
    cut = winsorised(np.eye(51), misses)[0]
    assert cut == pytest.approx([*misses[0, :50], LIMIT * np.sqrt(np.pi / 2)])
    assert winsorised(np.tri(51), misses.cumsum(axis=1)) == pytest.approx(misses.cumsum(axis=1))


@pytest.mark.slow
def test_an_odd_last_day_moves_a_daily_forecast_less_than_a_gaussian_filter_would(monkeypatch):
    def move(seed):
        y = 200 + 0.4 * noise(150, seed).cumsum() + noise(150, seed + 5)
        odd = y - 6 * (np.arange(150) == 149)
        usual, after = (fitted(table(own)).predict(7)["y_mean"].mean() for own in (y, odd))
        return usual - after

    robust = sum(map(move, range(4)))
    monkeypatch.setattr("sbnn.forecasting.robust.LIMIT", 1e9)
    assert 0 < robust < 0.75 * sum(map(move, range(4)))


def test_no_backtest_starts_from_a_past_of_zeros():
    history = fitted(table(np.r_[np.zeros(40), 3000 + 10 * noise(20, 0)])).fitted_.history
    every = [Mended(history.series[0], "count", [], np.zeros(0))]
    cases = _backtests(every, 100, 8, 4, np.random.default_rng(0))[1]
    assert [case.cut for case in cases] == list(range(41, 60))


def test_regular_counts_keep_their_narrow_intervals():
    rng, timetable = np.random.default_rng(0), np.resize([40, 40, 40, 40, 40, 20, 30], 207)
    every = (table(timetable + at - rng.binomial(2, 0.2, 207), id=at) for at in range(12))
    rows = pd.concat(every, ignore_index=True)
    later = rows["t"] > rows["t"].max() - pd.Timedelta(days=7)
    future = fitted(rows[~later], by="id").predict(7)
    assert "12 series of regular counts" in " ".join(future.attrs["description"])
    assert width(future).mean() < 3
    assert covered(future, rows["y"][later]).mean() > 0.85


@pytest.mark.slow
def test_an_offer_of_long_ago_is_learned_from_all_its_rows():
    offer, errors = np.isin(np.arange(4001), [*range(5, 800, 40), 4000]), []
    for seed in range(5):
        rows = table(100 + 5 * offer + noise(4001, seed), offer=offer)
        future = fitted(rows[:4000], inputs="offer").predict(1, rows[4000:]).iloc[0]
        errors.append([future["y_mean"] - 105, future["y_model_std"]])
    assert np.all(np.sqrt(np.mean(np.square(errors), axis=0)) < 0.6)


def test_a_holiday_that_was_never_seen_starts_from_sundays_and_is_wide():
    days = pd.date_range("2024-01-20", periods=68)
    rows = table(np.where(days.day_of_week == 6, 40, 100) + noise(68, 0), days[0])
    thursday, good_friday = fitted(rows, holidays="DE").predict(2).to_dict("records")
    assert thursday["y_mean"] == pytest.approx(100, abs=3)
    assert good_friday["y_median"] < 65
    assert good_friday["y_lower"] < 40 < 70 < good_friday["y_upper"]


@pytest.mark.slow
def test_four_weekly_updates_score_as_a_new_fit_does():
    losses, known = [], {"by": "shop", "inputs": ["price", "offer"]}
    for seed in range(5):
        past, later = split(shops(20, 228, seed), 14)
        weeks = (past["t"].max() - past["t"]).dt.days // 7
        updated = fitted(past[weeks >= 4], **known)
        for week in (3, 2, 1, 0):
            updated.update(past[weeks == week])
        drawn = (own.sample(14, 1000, later) for own in (updated, fitted(past, **known)))
        quantiles = (np.quantile(own, QUANTILES, axis=1) for own in drawn)
        losses.append([scores(own, later["y"].to_numpy())["loss"] for own in quantiles])
    assert np.divide(*np.sum(losses, axis=0)) < 1.02
