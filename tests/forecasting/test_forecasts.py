import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.datasets import co2

from sbnn import InputError, SbnnWarning, forecast
from sbnn.forecasting.timeline import find_timeline
from tests.helpers import rmse


def series(times, values=None):
    noise = np.random.default_rng(0).standard_normal(len(times))
    return pd.DataFrame({"t": times, "y": 10 + 0.1 * noise + (0 if values is None else values)})


def inside(future, y):
    return (future["y_lower"].to_numpy() <= y) & (y <= future["y_upper"].to_numpy())


@pytest.mark.parametrize(
    ("times", "step", "coming"),
    [
        (
            pd.date_range(end="2023-12-31", periods=30, freq="ME"),
            "month end",
            ["2024-01-31", "2024-02-29", "2024-03-31"],
        ),
        (
            pd.date_range(end="2024-01-01", periods=30, freq="MS"),
            "month start",
            ["2024-02-01", "2024-03-01", "2024-04-01"],
        ),
        (
            pd.date_range(end="2023-12-31", periods=9, freq="QE"),
            "quarter end",
            ["2024-03-31", "2024-06-30", "2024-09-30"],
        ),
        (
            pd.to_datetime(["2023-10-30", "2023-11-30", "2023-12-30"]),
            "month",
            ["2024-01-30", "2024-02-29", "2024-03-30"],
        ),
        (
            pd.bdate_range(end="2024-01-11", periods=40).delete([20, 27]),
            "weekday",
            ["2024-01-12", "2024-01-15", "2024-01-16"],
        ),
        (
            pd.date_range(end="2024-01-07", periods=9, freq="W"),
            "week",
            ["2024-01-14", "2024-01-21", "2024-01-28"],
        ),
        (
            pd.date_range(end="2024-01-01", periods=9, freq="15min"),
            "15 minutes",
            ["2024-01-01 00:15", "2024-01-01 00:30", "2024-01-01 00:45"],
        ),
    ],
)
def test_calendar_steps_go_on_as_they_came(times, step, coming):
    timeline = find_timeline(times)
    assert timeline.step == step
    assert timeline.after(times[-1], 3).tolist() == pd.to_datetime(coming).tolist()
    assert np.diff(timeline.place(times[-1:].append(timeline.after(times[-1], 3)))).tolist() == [
        1,
        1,
        1,
    ]


@pytest.mark.parametrize(
    "end", ["2024-03-30 20:00", "2024-04-01 20:00", "2024-10-26 20:00", "2024-10-28 20:00"]
)
def test_no_hour_is_lost_or_merged_across_a_clock_change(end):
    times = pd.date_range(end=end, periods=100, freq="h", tz="Europe/Paris")
    future = forecast(series(times), "t", "y", 12)
    assert str(future["t"].dt.tz) == "Europe/Paris"
    assert future["t"].tolist() == pd.date_range(times[-1], periods=13, freq="h")[1:].tolist()


def test_an_untidy_axis_needs_no_sorting_or_filling():
    tidy = series(
        pd.date_range("2024-01-01", periods=40).delete([5, 6]).insert(9, pd.Timestamp("2024-01-11"))
    )
    untidy = pd.concat([tidy, pd.DataFrame({"t": [pd.Timestamp("2024-02-10")], "y": np.nan})])[::-1]
    with pytest.warns(SbnnWarning, match="Dropped 1 row"):
        future = forecast(untidy, "t", "y", 3)
    pd.testing.assert_frame_equal(future, forecast(tidy, "t", "y", 3))
    assert future["t"].tolist() == pd.date_range("2024-02-10", periods=3).tolist()


def test_times_as_text_or_numbers():
    days = pd.date_range("2012-08-01", periods=25)
    expected = forecast(series(days), "t", "y", 2)
    for times in (
        days.strftime("%d-%m-%Y"),
        days.as_unit("ms"),
        days.strftime("%Y%m%d").astype(int),
    ):
        pd.testing.assert_frame_equal(forecast(series(times), "t", "y", 2), expected)
    with pytest.raises(InputError, match="ambiguous"):
        forecast(series(days[:12].strftime("%d/%m/%Y")), "t", "y", 2)
    assert forecast(series(1_700_000_000 + 60 * np.arange(30)), "t", "y", 2)["t"].tolist() == [
        1_700_001_800,
        1_700_001_860,
    ]
    assert find_timeline(pd.Index(np.arange(883))).after(882, 2).tolist() == [883, 884]
    assert find_timeline(pd.Index(np.arange(30) / 10)).after(2.9, 2).tolist() == [3.0, 3.1]


def test_other_columns_are_named_as_unused():
    with pytest.warns(SbnnWarning, match="Unused columns: 'price'"):
        forecast(series(np.arange(30)).assign(price=1), "t", "y", 1)


def test_a_short_series_gets_a_warning_and_wide_intervals():
    months, season = (
        pd.date_range("2024-01-01", periods=20, freq="MS"),
        3 * np.sin(np.arange(20) * np.pi / 6),
    )
    with pytest.warns(SbnnWarning, match="too short"):
        future = forecast(series(months[:8], season[:8]), "t", "y", 12)
    assert inside(future, 10 + season[8:]).mean() > 0.85


def test_a_period_off_the_calendar_is_found_on_irregular_times():
    times = np.sort(np.random.default_rng(1).choice(400, 250, replace=False))
    future = forecast(series(times, np.sin(2 * np.pi * times / 17.3)), "t", "y", 60, backtest=True)
    assert future.attrs["seasons"] == pytest.approx([17.3], abs=0.05)
    assert rmse(future["y_mean"], 10 + np.sin(2 * np.pi * future["t"] / 17.3)) < 0.1
    assert (
        future.attrs["backtest"]["sbnn"]["rmse"]
        < future.attrs["backtest"]["seasonal naive"]["rmse"]
    )


def test_a_season_that_grows_with_the_level():
    steps = np.arange(144)
    truth = np.exp(0.015 * steps + 0.3 * np.sin(steps * np.pi / 6))
    y = truth * np.exp(0.02 * np.random.default_rng(0).standard_normal(144))
    future = forecast(
        pd.DataFrame({"t": pd.date_range("2010", periods=120, freq="MS"), "y": y[:120]}),
        "t",
        "y",
        24,
    )
    assert future["y_mean"].to_numpy() == pytest.approx(truth[120:], rel=0.04)
    assert {"A yearly season of 12 steps.", "The season grows with the size of the values."} <= set(
        future.attrs["description"]
    )


def test_hours_never_seen_are_doubted():
    hours = pd.date_range("2024-01-01", periods=24 * 10, freq="h")
    hours = hours[(hours.hour >= 7) & (hours.hour <= 19)]
    future = forecast(
        series(hours, np.sin(hours.hour * np.pi / 6) + (hours.hour > 12)), "t", "y", 48
    )
    night = future["t"].dt.hour.between(0, 3)
    assert future["y_mean"].between(7, 14).all()
    assert (
        future["y_model_std"][night].min()
        > 2 * future["y_model_std"][future["t"].dt.hour.between(8, 18)].max()
    )
    assert future["y_note"][night].str.contains("daily cycle").all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**9}, "limit"),
        ({"period": 1}, "at least 2 steps"),
        ({"time": "when"}, "'when'"),
    ],
)
def test_bad_arguments_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        forecast(series(np.arange(30)), **{"time": "t", "target": "y", "horizon": 1, **changes})


def test_co2_with_no_period_given():
    monthly = co2.load_pandas().data["co2"].resample("MS").mean().rename_axis("t").rename("y")
    future, y = (
        forecast(monthly[:-120].dropna().to_frame(), "t", "y", 120),
        monthly[-120:].to_numpy(),
    )
    assert rmse(future["y_mean"], y) < 1.1
    assert stats.norm(future["y_mean"], future["y_std"]).logpdf(y).mean() > -1.75
    assert inside(future, y).mean() > 0.8
    assert future["y_std"].iloc[-1] > 3 * future["y_std"].iloc[0]


@pytest.mark.slow
def test_random_walks_are_covered_near_and_far():
    walks = np.random.default_rng(0).standard_normal((60, 364)).cumsum(axis=1)
    hits = np.array(
        [
            inside(forecast(pd.DataFrame({"t": range(260), "y": w[:260]}), "t", "y", 104), w[260:])
            for w in walks
        ]
    )
    assert [hits[:, :10].mean(), hits[:, -30:].mean()] == pytest.approx([0.9, 0.9], abs=0.07)


@pytest.mark.slow
def test_two_seasons_on_twenty_thousand_hours():
    hours = pd.date_range("2022-01-01", periods=20_336, freq="h")
    load = np.sin(hours.hour * np.pi / 12) + 0.8 * np.cos(np.arange(20_336) * np.pi / 84)
    table = series(hours, load)
    future = forecast(table[:20_000], "t", "y", 336)
    assert sorted(future.attrs["seasons"]) == [24, 168]
    assert rmse(future["y_mean"], 10 + load[20_000:]) < 0.03
    assert 0.84 < inside(future, table["y"][20_000:].to_numpy()).mean() < 0.96
