"""Rows that come week by week mean what they would in one table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import InputError
from tests.forecasting.helpers import fitted, table

pytestmark = pytest.mark.filterwarnings("ignore::sbnn.SbnnWarning")
RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(20, 60).astype(float)
SHOPS = pd.concat(table(RNG.poisson(20, 40), shop=name) for name in ("007", "010", "x", "y"))


@pytest.mark.parametrize(
    "later",
    [[20, np.nan, np.nan, 20], [-5, -6, -8, -7], [20, -900, 21, 19], [20, -9999, ">25", 19]],
)
def test_updates_give_the_history_of_one_fit(later, tmp_path):
    rows = table(np.array([*COUNTS, *later], object))
    forecaster = fitted(rows[:60], fill=0)
    for part in (rows[60:62], rows[62:]):
        forecaster.update(part).save(tmp_path / "f")
        forecaster = sbnn.load(tmp_path / "f")
    assert np.array_equal(forecaster.fitted_.history.y, fitted(rows, fill=0).fitted_.history.y)


def test_an_hour_that_comes_twice_is_two_hours():
    hours = pd.date_range("2024-10-24", periods=80, freq="h", tz="Europe/Paris")
    rows = pd.DataFrame({"t": hours, "y": 20 + RNG.normal(size=80)})
    later = rows[60:].assign(t=hours[60:].tz_localize(None))
    assert np.array_equal(fitted(rows[:60], fill=0).update(later).fitted_.history.y, rows["y"])


def test_a_key_that_lost_its_zeros_is_the_same_series():
    later = pd.concat(table([20], "2024-02-10", shop=name) for name in (7, 10, "X", "y"))
    assert len(fitted(SHOPS, by="shop").update(later).predict(1)) == 4


@pytest.mark.parametrize(
    ("past", "later", "cause"),
    [
        (table(COUNTS), table([10, 11]).assign(t=pd.Timestamp("2024-03-01")), "repeats"),
        (table(COUNTS[:36], step="MS"), table([20], "2027-01-31"), "steps of month start"),
        (
            pd.DataFrame({"t": range(202401, 202453), "y": COUNTS[:52]}),
            pd.DataFrame({"t": [202501, 202502], "y": 20}),
            "fit anew",
        ),
    ],
)
def test_later_rows_that_read_two_ways_are_refused(past, later, cause):
    with pytest.raises(InputError, match=cause):
        fitted(past).update(later)


def test_a_blank_row_far_ahead_fills_nothing():
    rows = pd.concat([table(COUNTS), table([np.nan], "2024-03-20")])
    assert fitted(rows, fill=0).predict(1)["t"][0] == pd.Timestamp("2024-03-01")


def test_offers_may_be_the_only_rows_with_a_label_and_may_sell_99():
    offer = np.arange(60) % 17 == 5
    rows = table(np.where(offer, 99, COUNTS), level=np.where(offer, "offer", None))
    plan, forecaster = (
        table([0, 0], "2024-03-01", level=["offer", None]),
        fitted(rows, inputs="level"),
    )
    means = forecaster.predict(2, plan)["y_mean"].to_numpy()
    assert means == pytest.approx([99, 20], rel=0.25)
    assert forecaster.components(2, plan).iloc[:, 1:].sum(axis=1).to_numpy() == pytest.approx(means)


def test_one_items_offer_delists_no_other():
    forecaster = fitted(SHOPS.assign(offer=RNG.random(160) < 0.2), by="shop", inputs="offer")
    assert len(forecaster.predict(1, table([0], "2024-02-10", shop="x", offer=True))) == 4


def test_a_limit_stays_within_what_is_possible():
    doses = np.random.default_rng(1).lognormal(size=80).round(3)
    assert (
        fitted(table(np.where(doses < 0.5, "<0.5", doses.astype(str)))).fitted_.history.y.min() > 0
    )
    marks = table(np.where(COUNTS > 22, ">22", COUNTS.astype(str)))
    assert fitted(marks, target_range=(0, 24)).fitted_.history.y.max() <= 24


def test_the_command_keeps_the_order_of_day_and_month(sbnn_cli):
    table(COUNTS).to_csv("t.csv", index=False, date_format="%d/%m/%Y")
    sbnn_cli("forecast", "t.csv", "--time", "t", "-t", "y", "--horizon", 1, "--save", "f")
    Path("day.csv").write_text("t,y\n01/03/2024,20\n")
    assert "ends at 2024-03-01" in sbnn_cli("update", "f", "day.csv", "-o", "f").out
