"""Many series, known inputs, paths and totals, and the forecaster's file."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.exceptions import NotFittedError

import sbnn
from sbnn import InputError, SbnnWarning, limits
from tests.forecasting.helpers import covered, fitted, shops, split, table

KNOWN = {"by": "shop", "inputs": ["price", "offer"]}
ANSWERS = ["mean", "median", "std", "model_std", "noise_std", "lower", "upper", "novelty", "note"]
ANSWERS = [f"y_{name}" for name in ANSWERS]
PAST, LATER = split(shops(4, 104, 0), 14)


@pytest.fixture(scope="module")
def forecaster():
    return fitted(PAST, **KNOWN)


def test_known_inputs_move_each_series(forecaster):
    future = forecaster.predict(14, LATER)
    assert future.columns.tolist() == ["shop", "t", *ANSWERS]
    assert future[["shop", "t"]].equals(LATER[["shop", "t"]].astype({"t": future["t"].dtype}))
    assert np.mean(abs(future["y_mean"] / LATER["mean"] - 1)) < 0.05
    dear = forecaster.predict(14, LATER.assign(price=2 * LATER["price"]))
    assert (dear["y_mean"] < 0.7 * future["y_mean"]).all()
    assert dear["y_note"].str.contains("input lies outside").all()


def test_the_order_and_spelling_of_rows_make_no_difference(forecaster):
    untidy = LATER.sample(frac=1, random_state=0).rename(columns=str.upper)
    untidy = untidy.assign(SHOP=untidy["SHOP"].str.upper(), T=untidy["T"].dt.strftime("%d %b %Y"))
    pd.testing.assert_frame_equal(forecaster.predict(7, untidy), forecaster.predict(7, LATER))
    typed = PAST.assign(shop=PAST["shop"].mask(PAST.index % 9 == 8, " " + PAST["shop"].str.upper()))
    columns = {name: column.tolist() for name, column in typed.items()}
    again = fitted(pl.DataFrame(columns), **KNOWN)
    pd.testing.assert_frame_equal(again.predict(7, LATER), forecaster.predict(7, LATER))


def test_names_that_look_the_same_are_one_series():
    names = np.resize(["Süd", "Su\u0308d", "Ｓüｄ "], 20)
    assert len(fitted(table(np.arange(20.0) ** 0.5, shop=names), by="shop").predict(1)) == 1


def test_an_input_of_labels():
    worded = [
        rows.assign(offer=rows["offer"].map({True: "Leaflet", False: "plain"}))
        for rows in (PAST, LATER)
    ]
    forecaster = fitted(worded[0], **KNOWN)
    assert np.mean(abs(forecaster.predict(14, worded[1])["y_mean"] / LATER["mean"] - 1)) < 0.05
    with pytest.raises(InputError, match="'offer' has 'radio' in row 0"):
        forecaster.predict(14, worded[1].assign(offer="radio"))


@pytest.mark.parametrize(
    ("future", "cause"),
    [
        (None, "'price', 'offer' for the series shop='s0', from 2024-03-31"),
        (LATER.assign(t=LATER["t"] + pd.Timedelta(days=99)), "none of the steps ahead"),
        (pd.concat([LATER, LATER[3:4].assign(price=1)]), "rows that differ .*'s0' at 2024-04-03"),
        (LATER.drop(columns="offer"), "Missing column 'offer'"),
        (LATER.assign(t=range(len(LATER))), "not written as the history's"),
    ],
)
def test_a_faulty_future_is_named(forecaster, future, cause):
    with pytest.raises(InputError, match=cause):
        forecaster.predict(14, future)


@pytest.mark.parametrize(("step", "usual"), [("MS", "D"), ("W", "D"), ("D", "MS"), ("h", "D")])
def test_series_with_different_steps_are_named(step, usual):
    y = np.random.default_rng(0).normal(size=20)
    mixed = pd.concat(
        [table(y, step=usual, k="a"), table(y, step=usual, k="b"), table(y, step=step, k="c")]
    )
    with pytest.raises(InputError, match=r"different steps.*k='c' goes from 2024-01-0"):
        fitted(mixed, by="k")


def test_series_may_go_on_from_their_own_ends():
    y = np.random.default_rng(0).normal(size=20)
    weeks = pd.concat([table(y, step="W-SUN", k=1), table(1e6 * y[:9], "2020", "W-WED", k=2)])
    future = fitted(weeks, by="k", calendar="own").predict(1)
    assert future["t"].astype(str).tolist() == ["2024-05-26", "2020-03-04"]
    assert future["y_std"].tolist() == pytest.approx([1, 1e6], rel=0.5)
    sold = pd.concat([table(np.ones(30), k="a"), table(np.ones(20), k="b")])
    assert fitted(sold, by="k", fill=0).predict(1)["t"].nunique() == 1


def test_one_bad_series_is_named_and_stops_no_other():
    rows = PAST[["shop", "t", "y"]]
    y = rows["y"].mask(rows["shop"] == "s1").mask(rows.index == 210, np.inf)
    with pytest.warns(SbnnWarning) as caught:
        future = fitted(rows.assign(y=y), by="shop").predict(1)
    assert future["shop"].tolist() == ["s0", "s3"]
    told = " ".join(str(each.message) for each in caught)
    assert "inf in row 2" in told
    assert all(f"No forecast is made for the series shop='{name}'" in told for name in ("s1", "s2"))
    with pytest.raises(InputError, match="'shop' has no value in row 5"):
        fitted(rows.assign(shop=rows["shop"].mask(rows.index == 5)), by="shop")


@pytest.mark.parametrize("days", [1, 3])
def test_a_new_series_borrows_its_season_and_effects(days):
    past, later = split(shops(6, 104, 1), 14)
    kept = (past["shop"] != "s5") | (past["t"] > past["t"].max() - pd.Timedelta(days=days))
    future, new = fitted(past[kept], **KNOWN).predict(14, later)[-14:], later[-14:]
    assert np.mean(abs(future["y_median"] / new["mean"] - 1)) < 0.15
    assert covered(future, new["y"]).mean() > 0.8


def test_paths_have_the_steps_distributions_and_add_up_to_the_totals(forecaster):
    future, drawn = forecaster.predict(14, LATER), forecaster.sample(14, 2000, LATER)
    assert drawn.mean(axis=1) == pytest.approx(future["y_mean"].to_numpy(), rel=0.01)
    assert np.mean(drawn < future[["y_upper"]].to_numpy()) == pytest.approx(0.95, abs=0.005)
    assert np.array_equal(forecaster.sample(14, 3, LATER), forecaster.sample(14, 3, LATER))
    totals, sums = forecaster.total(14, LATER), drawn.reshape(4, 14, -1).sum(axis=1)
    assert totals.columns.tolist() == ["shop", "t_first", "t_last", *ANSWERS]
    assert totals["y_mean"].tolist() == pytest.approx(
        future.groupby("shop")["y_mean"].sum().tolist()
    )
    assert totals["y_upper"].to_numpy() == pytest.approx(np.quantile(sums, 0.95, axis=1), rel=0.01)


def test_a_walks_total_is_far_less_sure_than_that_of_noise():
    steps = np.random.default_rng(0).standard_normal(300)
    noise, walk = (fitted(table(y)).total(20)["y_std"][0] for y in (steps, steps.cumsum()))
    # No record rules out a slight wander, and noise's total allows for one.
    assert 1 < noise / 20**0.5 < 2
    assert walk == pytest.approx(np.sum(np.arange(21) ** 2) ** 0.5, rel=0.3)


def test_limits_are_refused_quickly(forecaster, monkeypatch):
    with pytest.raises(NotFittedError):
        sbnn.Forecaster("t", "y").predict(1)
    with pytest.raises(InputError, match="limit is 500,000,000"):
        forecaster.sample(14, 10**8, LATER)
    monkeypatch.setattr(limits, "SERIES", 3)
    with pytest.raises(InputError, match="4 series; the limit is 3"):
        fitted(PAST, **KNOWN)


def test_a_saved_forecaster_gives_the_same_answers(tmp_path, sbnn_cli):
    zoned = [rows.assign(t=rows["t"].dt.tz_localize("Europe/Paris")) for rows in (PAST, LATER)]
    forecaster = fitted(zoned[0], holidays="FR", period=pd.Timedelta(days=7), **KNOWN)
    forecaster.save(tmp_path / "f.sbnn")
    loaded = sbnn.load(tmp_path / "f.sbnn")
    assert loaded.get_params() == forecaster.get_params()
    pd.testing.assert_frame_equal(loaded.total(14, zoned[1]), forecaster.total(14, zoned[1]))
    pd.testing.assert_frame_equal(loaded.predict(14, LATER), forecaster.predict(14, zoned[1]))
    assert "holds a forecaster" in sbnn_cli("export", "f.sbnn", "-o", "f.onnx", fails=True).err


def test_a_planners_whole_job_in_one_command(sbnn_cli):
    past, later = (rows.replace({"s0": "007", "s1": "=NA", "s2": "NA"}) for rows in (PAST, LATER))
    past.to_csv("sales.csv", index=False)
    later.drop(columns=["y", "mean"]).to_csv("plan.csv", index=False, sep=";")
    command = "forecast", "sales.csv", "--time", "t", "-t", "y", "--horizon", 14, "-o", "out.csv"
    assert "--by shop" in sbnn_cli(*command, fails=True).err
    flags = "--by", "SHOP", "--inputs", "price,offer", "--future", "plan.csv", "--holidays", "US"
    flags += ("--backtest",)
    outcome = sbnn_cli(
        *command, *flags, "--fill", 0, "--target-range", "0,none", "--total", "--plot", "p.png"
    )
    assert all(words in outcome.out for words in ("4 series", "weekly", "seasonal naive"))
    totals = pd.read_csv("out.csv", dtype={"shop": str}, keep_default_na=False)
    assert totals["shop"].tolist() == ["007", "'=NA", "NA", "s3"]
    assert totals["y_mean"].tolist() == pytest.approx(
        LATER.groupby("shop")["mean"].sum().tolist(), rel=0.08
    )
    assert Path("p.png").stat().st_size > 10_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "whole", "unit"), [(500, False, 1), (0.7, True, 1), (0.7, True, 0.37)]
)
def test_networks_learn_across_series_and_their_intervals_hold(size, whole, unit, tmp_path):
    rows = shops(120, 134, 0, size, whole)
    past, later = split(rows.assign(y=unit * rows["y"], mean=unit * rows["mean"]), 14)
    forecaster = fitted(past, **KNOWN)
    future, totals = forecaster.predict(14, later), forecaster.total(14, later)
    assert "Networks learned across them" in str(future.attrs["description"])
    assert future["y_mean"].sum() == pytest.approx(later["mean"].sum(), rel=0.05)
    # Whole numbers near zero make even the true distribution's interval cover more than it says.
    most = 0.93
    if whole:
        counts, ends = np.rint(later["y"] / unit), stats.poisson.interval(0.9, later["mean"] / unit)
        most = counts.between(*ends).mean()
    assert 0.87 < covered(future, later["y"]).mean() < most + 0.015
    assert covered(totals, later.groupby("shop", sort=False)["y"].sum()).mean() > 0.82
    forecaster.save(tmp_path / "f.sbnn")
    pd.testing.assert_frame_equal(sbnn.load(tmp_path / "f.sbnn").predict(14, later), future)
