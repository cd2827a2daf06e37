"""Rounds of suggestions, in Python."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from sbnn import Campaign, InputError, SbnnWarning, plots

SQUARE = {"a": [0, 1], "b": [0, 1]}


def bowl(rows):
    return -((rows["a"] - 0.3) ** 2) - 2 * (rows["b"] - 0.6) ** 2


def rounds(plan, measure, count, n=4, seed=0, runs=None):
    for _ in range(count):
        new = plan.suggest(runs, n, seed)
        runs = pd.concat([runs, new.assign(**measure(new))], ignore_index=True)
    return runs


def scattered(count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((count, 2)), columns=["a", "b"])


def test_without_noise_no_member_of_a_batch_is_a_filler():
    runs = rounds(Campaign(SQUARE, {"y": "max"}), lambda new: {"y": bowl(new)}, 4, n=5)
    assert runs["y"].max() > -1e-3
    assert runs["y"][-5:].min() > -0.05
    again = runs[runs.duplicated(["a", "b"])]
    # From ten results no model can rule out noise. From fifteen it can.
    assert (again["round"] < 4).all()
    assert again["note"].str.startswith("repeat").all()
    assert runs["note"].str.contains("fills the space").tolist() == [True] * 5 + [False] * 15


def test_a_value_is_hit_within_a_limit():
    plan = Campaign(SQUARE, {"ph": 7.0}, limits=["0.2 <= haze <= 0.3"])

    def measure(new):
        return {"ph": 4 + 5 * new["a"] + new["b"] ** 2, "haze": new["a"] * new["b"]}

    runs = rounds(plan, measure, 3, n=5)
    (best,) = plan.best(runs).to_dict("records")
    assert abs(best["ph"] - 7) < 0.02
    assert 0.2 <= best["haze"] <= 0.3
    assert runs["chance_of_limits"][-5:].max() > 0.8


def test_two_goals_spread_along_their_front():
    plan = Campaign(SQUARE, {"gain": "max", "cost": "min"})

    def measure(new):
        return {"gain": new["a"] - (new["b"] - 0.5) ** 2, "cost": new["a"] ** 2}

    runs = rounds(plan, measure, 3, n=6)
    front = plan.best(runs)
    assert len(front) >= 10
    assert abs(runs["b"][-6:] - 0.5).median() < 0.1
    assert np.diff(np.sort(np.r_[0, front["a"], 1])).max() < 0.25
    assert front["gain"].is_monotonic_decreasing
    figure = plots.plot_campaign(plan, runs).figure
    assert [ax.get_xlabel() for ax in figure.axes] == ["gain", "round", "round"]
    assert figure.axes[1].lines[0].get_ydata().tolist() == (
        runs.groupby("round")["gain"].max().cummax().tolist()
    )


def test_best_needs_every_result_and_every_limit():
    plan = Campaign({"a": [0, 9]}, {"y": "max", "ph": 7}, limits="lead < 0.5")
    rows = [(9, 9, "<0.5"), (5, 7.1, 0.1), (4, 6.8, 0), (99, 7, 0.5), (99, 7, "<2"), (99, 7, None)]
    rows += [(99, None, 0), ("FAILED", None, None), (None, None, None)]
    runs = pd.DataFrame(rows, columns=["Y", "pH", "lead"]).assign(A=range(9), who="Ana")
    pd.testing.assert_frame_equal(plan.best(runs), runs[:2])
    assert plan.best(None).empty


def test_pending_and_failed_runs_are_not_proposed_again():
    plan, runs = Campaign(SQUARE, {"y": "max"}), scattered(8).assign(y=bowl)
    first = plan.suggest(runs, 1)
    for result in (None, "failed"):
        again = plan.suggest(pd.concat([runs, first.assign(y=result)]), 3)
        assert abs(again[["a", "b"]] - first[["a", "b"]].iloc[0]).max(axis=1).min() > 0.02


def test_runs_outside_todays_ranges_still_inform():
    past = (3 * scattered(14) - 1).assign(y=bowl)
    past = past[~(past["a"].between(0, 1) & past["b"].between(0, 1))]
    (new,) = Campaign(SQUARE, {"y": "max"}).suggest(past, 1).to_dict("records")
    assert [new["a"], new["b"]] == pytest.approx([0.3, 0.6], abs=0.15)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kind": "watr"}, "'water', 'ethanol', but 'kind' has 'watr' in row 0"),
        ({"y": "broke"}, "'y' holds numbers, but row 0 has 'broke'.*write failed"),
        ({"y": np.inf}, "'y' has inf in row 0"),
        ({"a": None, "y": None}, "needs all its settings, but 'a' has no value"),
    ],
)
def test_a_faulty_run_is_named(change, cause):
    plan = Campaign(SQUARE | {"kind": ["water", "ethanol"]}, {"y": "max"})
    with pytest.raises(InputError, match=cause):
        plan.suggest(scattered(3).assign(**{"kind": " Water", "y": 1.0} | change))


def test_a_measured_setting_comes_back_only_for_a_reason_and_is_marked():
    steps = {name: {"low": 0, "high": 1, "step": 0.5} for name in "ab"}
    plan = Campaign(steps, {"y": "max"})
    grid = pd.DataFrame(product([0, 0.5, 1], repeat=2), columns=["a", "b"]).assign(y=bowl)
    new = plan.suggest(grid[1:], 3)
    assert new["note"].str.contains("repeat").sum() == 2
    assert new[~new["note"].str.contains("repeat")][["a", "b"]].to_numpy().tolist() == [[0, 0]]
    assert [0.5, 0.5] in new[["a", "b"]].to_numpy().tolist()


def test_a_record_that_looks_like_a_slip_is_repeated_and_then_believed():
    plan = Campaign(SQUARE, {"y": "max"})
    runs = scattered(25).round(2).assign(y=np.random.default_rng(1).normal(1, 0.05, 25))
    runs.loc[3] = 0.4, 0.7, 30
    with pytest.warns(SbnnWarning, match="30 in row 3"):
        first = plan.suggest(runs, 2)
    assert first.loc[0, ["a", "b"]].tolist() == [0.4, 0.7]
    assert first["note"].str.contains("repeat.*slip").tolist() == [True, False]
    then = plan.suggest(pd.concat([runs, first[:1].assign(y=29.9)]), 1)
    assert then.loc[0, ["a", "b"]].tolist() == pytest.approx([0.4, 0.7], abs=0.15)


def test_a_limit_of_no_defects_can_be_met():
    runs = scattered(30).assign(y=lambda r: r["a"], defects=lambda r: 1 * (r["a"] > 0.6))
    new = Campaign(SQUARE, {"y": "max"}, limits=["defects <= 0"]).suggest(runs, 2)
    assert new["a"].between(0.45, 0.7).all()


@pytest.mark.slow
def test_a_region_that_fails_is_left():
    plan, strays, bests = Campaign(SQUARE, {"y": "max"}), [], []

    def measure(new):
        return {"y": (new["a"] + bowl(new)).astype(object).mask(new["a"] > 0.6, "failed")}

    for seed in range(5):
        runs = rounds(plan, measure, 8, seed=seed)
        # The best run lies on the region's edge, so some fail in finding that.
        strays.append(np.mean(runs["a"][-12:] > 0.7))
        bests.append(plan.best(runs)["y"].iloc[0])
    assert np.mean(strays) < 0.2
    assert np.mean(bests) > 0.47


@pytest.mark.slow
def test_intervals_and_chances_hold_for_what_is_suggested():
    plan, later = Campaign(SQUARE, {"y": "max"}, limits=["z <= 0.7"]), []
    for seed in range(10):
        rng = np.random.default_rng(seed)

        def measure(new, rng=rng):
            return {"y": rng.normal(bowl(new), 0.03), "z": rng.normal(new["a"] + new["b"], 0.05)}

        later.append(rounds(plan, measure, 6, seed=seed)[8:])
    runs = pd.concat(later)
    assert 0.82 < runs["y"].between(runs["y_lower"], runs["y_upper"]).mean() < 0.98
    assert runs["chance_of_limits"].mean() == pytest.approx(np.mean(runs["z"] <= 0.7), abs=0.1)
