"""Sums across series, and a planner's weekly routine."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import InputError, SbnnWarning
from tests.forecasting.helpers import covered, fitted, shops, split, table, width

KNOWN = {"by": "shop", "inputs": ["price", "offer"]}
PAST, LATER = split(shops(4, 104, 0), 14)


def regions(seed, weeks=68):
    """Eight shops, which share a wandering level and shocks: all of them, and by region."""
    rng, parts = np.random.default_rng(seed), []
    common = rng.normal(0, 2, weeks) + rng.normal(0, 1, weeks).cumsum()
    for region in "NS":
        local = rng.normal(0, 2, weeks)
        for shop in range(4):
            y = 200 + 20 * shop + common + local + rng.normal(0, 1.5, weeks)
            parts.append(table(y, step="W", region=region, shop=shop))
    rows = pd.concat(parts, ignore_index=True)
    later = rows["t"] > rows["t"].max() - pd.Timedelta(weeks=8)
    return rows[~later], rows[later]


@pytest.fixture(scope="module")
def business():
    return fitted(regions(0)[0], by=["region", "shop"])


@pytest.fixture(scope="module")
def forecaster():
    return fitted(PAST, **KNOWN)


def test_means_add_up_and_intervals_are_those_of_the_summed_paths(business):
    steps, drawn = business.predict(8), business.sample(8, 2000).reshape(2, 4, 8, -1)
    by_region, whole = business.predict(8, sum_by="REGION"), business.total(8, sum_by=[])
    assert list(by_region)[:3] == ["region", "t", "y_mean"]
    assert by_region["y_mean"].to_numpy() == pytest.approx(
        steps.groupby(["region", "t"])["y_mean"].sum()
    )
    assert by_region["y_upper"].to_numpy() == pytest.approx(
        np.quantile(drawn.sum(axis=1), 0.95, axis=-1).ravel(), rel=1e-3
    )
    assert whole["y_mean"][0] == pytest.approx(steps["y_mean"].sum())
    assert whole["y_std"][0] == pytest.approx(drawn.sum(axis=(0, 1, 2)).std())
    assert [*whole.loc[0, ["t_first", "t_last"]]] == [steps["t"].min(), steps["t"].max()]
    with pytest.raises(InputError, match="sum_by takes columns of by"):
        business.predict(8, sum_by="colour")


@pytest.mark.slow
def test_sums_hold_at_every_level():
    hits = {"series": [], "regions": [], "all": [], "all in total": []}
    for seed in range(160):
        past, later = regions(seed)
        forecaster = fitted(past, by=["region", "shop"])
        hits["series"] += [*covered(forecaster.predict(8), later["y"])]
        for level, by in {"regions": ["region"], "all": []}.items():
            sums = later.groupby([*by, "t"])["y"].sum()
            hits[level] += [*covered(forecaster.predict(8, sum_by=by), sums)]
        hits["all in total"] += [*covered(forecaster.total(8, sum_by=[]), later["y"].sum())]
    shares = {level: np.mean(own) for level, own in hits.items()}
    assert all(0.85 <= share <= 0.95 for share in shares.values()), shares


def test_a_long_total_is_drawn_in_blocks_as_if_at_once(monkeypatch):
    walk = fitted(table(np.random.default_rng(0).standard_normal(100).cumsum()))
    at_once = walk.total(300)["y_std"][0]
    monkeypatch.setattr("sbnn.forecasting.paths._BLOCK", 40)
    monkeypatch.setattr("sbnn.forecasting.paths._GIVEN", 100)
    assert walk.total(300)["y_std"][0] == pytest.approx(at_once, rel=0.03)
    with pytest.raises(InputError, match="limit is 10,000"):
        sbnn.Forecaster("t", "y").total(10_001)


def test_order_lines_add_up():
    weeks = table(np.random.default_rng(0).poisson(40, 40) * 2.0, step="W")
    lines, expected = pd.concat([weeks.assign(y=weeks["y"] / 2)] * 2), fitted(weeks).predict(4)
    for settings in ({"fill": 0}, {"repeats": "sum"}):
        pd.testing.assert_frame_equal(fitted(lines, **settings).predict(4), expected)
    halved = fitted(lines[:40]).predict(4)
    pd.testing.assert_frame_equal(fitted(lines, repeats="mean").predict(4), halved)
    with pytest.raises(InputError, match="repeats"):
        fitted(lines)


@pytest.mark.parametrize("weeks", [1, 20])
def test_a_late_series_is_forecast_over_the_same_weeks(business, weeks):
    past = regions(0)[0]
    late = (past["shop"] == 0) & (past["t"] > past["t"].max() - pd.Timedelta(weeks=weeks))
    with pytest.warns(SbnnWarning, match="end early.*shop='0'"):
        future = fitted(past[~late], by=["region", "shop"]).predict(8)
    assert future["t"].equals(business.predict(8)["t"])


def test_a_series_absent_from_the_plan_is_skipped_and_a_new_one_borrows(forecaster):
    plan = LATER.replace("s2", "new")
    with pytest.warns(SbnnWarning, match="no row for the series shop='s2'"):
        future, sums = forecaster.predict(14, plan), forecaster.predict(14, plan, sum_by=[])
    assert future["shop"].unique().tolist() == ["s0", "s1", "s3", "new"]
    new, sizes = future[-14:], PAST.groupby("shop")["y"].mean()
    assert (
        new["y_lower"].mean()
        < sizes.min()
        < new["y_median"].mean()
        < sizes.max()
        < new["y_upper"].mean()
    )
    assert np.corrcoef(new["y_mean"], LATER["mean"][28:42])[0, 1] > 0.9
    assert new["y_note"].str.contains("a new series").all()
    assert sums["y_mean"].sum() == pytest.approx(future["y_mean"].sum())


def test_a_plan_may_list_only_the_offers():
    past, later = (
        PAST.drop(columns="price"),
        LATER.assign(offer=LATER["offer"] & (LATER["shop"] != "s1")),
    )
    forecaster = fitted(past, by="shop", inputs="offer")
    with pytest.warns(SbnnWarning, match="take the usual value"):
        sparse = forecaster.predict(14, later[later["offer"]])
    pd.testing.assert_frame_equal(sparse, forecaster.predict(14, later))


def test_a_part_period_is_named_and_not_believed(business):
    past = regions(0)[0]
    part = past.assign(y=past["y"].mask(past["t"] == past["t"].max(), past["y"] * 2 / 7))
    with pytest.warns(SbnnWarning, match="not yet over"):
        future = fitted(part, by=["region", "shop"]).predict(8)
    assert future["t"].equals(business.predict(8)["t"])
    assert future["y_mean"].to_numpy() == pytest.approx(business.predict(8)["y_mean"], rel=0.02)


@pytest.mark.slow
def test_days_that_sold_out_are_limits(sbnn_cli):
    errors, widths = [], []
    for seed in range(12):
        demand = np.random.default_rng(seed).poisson(20, 150)
        sold = table(np.where(demand > 21, ">21", demand.astype(str)))
        future, known = fitted(sold).predict(7), fitted(table(demand)).predict(7)
        errors.append(np.mean(future["y_mean"] - known["y_mean"]))
        widths.append(width(future).mean() / width(known).mean())
    assert np.mean(widths) == pytest.approx(1, abs=0.15)
    # Taken as 21, they would leave the mean 1.5 too low.
    assert abs(np.mean(errors)) < 0.5
    sold.to_csv("t.csv", index=False)
    sbnn_cli("forecast", "t.csv", "--time", "t", "-t", "y", "--horizon", 7, "-o", "out.csv")
    assert pd.read_csv("out.csv")["y_mean"].to_numpy() == pytest.approx(future["y_mean"])


def test_a_code_in_a_series_is_a_gap():
    months = np.arange(132)
    y = (
        370
        + months / 6
        + 3 * np.sin(months * np.pi / 6)
        + np.random.default_rng(0).normal(0, 0.3, 132)
    )
    coded = np.where(np.isin(months, [9, 40, 41, 100]), -99.99, y)
    with pytest.warns(SbnnWarning, match="code for a gap.*-99.99 at 2024-10-01"):
        future = fitted(table(coded[:120], step="MS")).predict(12)
    assert np.sqrt(np.mean((future["y_mean"] - y[120:]) ** 2)) < 1


@pytest.mark.parametrize("correction", [-900, -3])
def test_one_correction_changes_little(correction):
    y = np.random.default_rng(0).poisson(6, 119)
    with pytest.warns(SbnnWarning, match=f"corrections.*{correction} at"):
        future = fitted(table(np.where(np.arange(119) == 70, correction, y))).predict(7)
    assert width(future) == pytest.approx(width(fitted(table(y)).predict(7)), abs=1)


def test_a_day_of_closing_is_not_the_day_that_is_observed():
    rows = table(400 + 20 * np.random.default_rng(0).standard_normal(1085), "2022-01-01")
    rows.loc[rows["t"].dt.day_of_year == 1, "y"] = 0
    future = fitted(rows, holidays="US").predict(14).set_index("t")
    assert future.loc["2025-01-01", "y_mean"] < 40


def test_a_country_has_its_regions_holidays():
    rows = table(100 + 3 * np.random.default_rng(0).standard_normal(960), "2022-01-01")
    rows.loc[rows["t"].isin(pd.to_datetime(["2022-08-29", "2023-08-28"])), "y"] = 40
    future = fitted(rows, holidays="GB").predict(14).set_index("t")
    assert future.loc["2024-08-26", "y_mean"] == pytest.approx(40, abs=8)


def test_a_weekend_that_is_worked_is_known():
    # In 2024 China worked on these Sundays, and would again on 29 September.
    worked = pd.to_datetime(["02-04", "02-18", "04-07", "04-28"], format="%m-%d") + pd.DateOffset(
        years=124
    )
    rows = table(100 + 2 * np.random.default_rng(0).standard_normal(265))
    rows["y"] -= 60 * ((rows["t"].dt.day_of_week > 4) & ~rows["t"].isin(worked))
    future = fitted(rows, holidays="CN").predict(10).set_index("t")
    assert future.loc[["2024-09-22", "2024-09-29"], "y_mean"].tolist() == pytest.approx(
        [40, 100], abs=12
    )


def test_a_holiday_that_was_never_seen_is_noted():
    rows = table(100 + np.random.default_rng(0).standard_normal(90), "2024-09-25")
    future = fitted(rows, holidays="AU-VIC").predict(4).set_index("t")
    assert future["y_note"].tolist()[:2] == ["", "the history has no Christmas Day"]


def test_an_effect_may_bend_and_differ_by_the_hour():
    rng, rows = np.random.default_rng(0), table(np.zeros(24 * 21), step="h")
    rows["heat"] = 22 + 6 * np.sin(rows.index / 31) + rng.normal(0, 2, len(rows))
    daytime = (1 - np.cos(rows["t"].dt.hour * np.pi / 12)) / 2
    rows["y"] = 100 + 4 * daytime * np.maximum(rows["heat"] - 22, 0) + rng.normal(0, 1, len(rows))
    forecaster = fitted(rows[:-24], inputs="heat")
    cold, mild, hot = (
        forecaster.predict(24, rows[-24:].assign(heat=own))["y_mean"] for own in (16, 21, 28)
    )
    assert [(hot - mild)[12], (hot - mild)[0], (mild - cold)[12]] == pytest.approx(
        [24, 0, 0], abs=3
    )


def test_two_days_of_half_hours_are_not_flagged():
    steps = np.arange(48 * 12)
    y = 50 + 5 * np.sin(steps * np.pi / 24) + np.random.default_rng(0).standard_normal(len(steps))
    assert not fitted(table(y, step="30min")).predict(96)["y_note"].any()


def test_an_update_takes_later_rows_corrections_and_new_series(forecaster):
    cut = PAST["t"].max() - pd.Timedelta(days=7)
    early, late = PAST[(PAST["t"] <= cut) & (PAST["shop"] != "s3")], PAST[PAST["t"] > cut]
    slip = early.assign(y=early["y"].mask(early.index == 80, early["y"] * 1.1))
    updated = pickle.loads(pickle.dumps(fitted(slip, **KNOWN)))
    learned = updated.fitted_.model
    with pytest.warns(SbnnWarning, match="new.*shop='s3'"):
        updated.update(
            pd.concat([late, early.loc[[80]], PAST[(PAST["t"] <= cut) & (PAST["shop"] == "s3")]])
        )
    assert updated.fitted_.model is learned
    assert np.array_equal(updated.fitted_.history.y, forecaster.fitted_.history.y)
    expected = forecaster.predict(14, LATER)["y_mean"]
    assert updated.predict(14, LATER)["y_mean"].to_numpy() == pytest.approx(expected, rel=0.03)


def test_a_season_that_a_short_series_borrows_is_shown_as_its_season():
    months, rng = pd.date_range("2020", periods=48, freq="MS"), np.random.default_rng(0)
    wave = 30 * np.sin(np.arange(60) * np.pi / 6)
    parts = [
        pd.DataFrame({"id": at, "t": months, "y": rng.normal(100 + wave[:48], 2)}).tail(rows)
        for at, rows in enumerate([4, 48, 48, 48])
    ]
    found = sbnn.Forecaster("t", "y", by="id").fit(pd.concat(parts)).components(12)
    assert np.corrcoef(found["yearly season"][:12], wave[48:])[0, 1] > 0.95
    assert found["level"][:12].std() < 0.2 * wave.std()


def test_components_add_up_and_find_their_sources(forecaster):
    parts = forecaster.components(14, LATER)
    assert list(parts) == ["shop", "t", "level", "weekly season", "price", "offer"]
    assert parts.iloc[:, 2:].sum(axis=1).to_numpy() == pytest.approx(
        forecaster.predict(14, LATER)["y_mean"]
    )
    assert (parts["offer"] > 0).equals(LATER["offer"])
    assert (
        np.corrcoef(parts["weekly season"][:14], np.sin(np.arange(90, 104) * 2 * np.pi / 7))[0, 1]
        > 0.95
    )
    assert len(sbnn.plots.plot_components(parts).figure.axes) == 4


def test_a_planners_weeks_from_the_command_line(sbnn_cli):
    past, later = regions(1)
    past.to_csv("sales.csv", index=False)
    first = "forecast", "sales.csv", "--time", "t", "-t", "y", "--by", "region,shop", "--horizon", 4
    sbnn_cli(*first, "--save", "f.sbnn", "-o", "steps.csv")
    week = later[later["t"] == later["t"].min()]
    pd.concat([week, week[:1].assign(shop=9)]).to_csv("week.csv", index=False, sep=";")
    assert "now ends at 2025-03-02" in sbnn_cli("update", "f.sbnn", "week.csv", "-o", "f.sbnn").out
    assert json.loads(sbnn_cli("inspect", "f.sbnn", "--json").out)["series"] == 9
    outputs = (
        "-o",
        "steps.csv",
        "--totals",
        "totals.csv",
        "--components",
        "parts.csv",
        "--plot",
        "p.png",
    )
    sbnn_cli("predict", "f.sbnn", "--horizon", 4, "--sum-by", "region", "--sum-by", "all", *outputs)
    steps, totals = pd.read_csv("steps.csv"), pd.read_csv("totals.csv")
    assert (len(steps), len(pd.read_csv("parts.csv")), steps["t"].min()) == (48, 36, "2025-03-09")
    assert totals["region"].tolist()[-3:] == ["N", "S", "(all)"]
    assert totals["y_mean"].iloc[-1] == pytest.approx(steps["y_mean"][:36].sum())
    assert Path("p.png").stat().st_size > 10_000
    assert "--horizon" in sbnn_cli("predict", "f.sbnn", fails=True).err
