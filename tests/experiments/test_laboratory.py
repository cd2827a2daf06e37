"""Outcomes of each kind, levels, rules on them, and shared settings."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from sbnn import Campaign, InputError, SbnnWarning
from sbnn.experiments import solver

SQUARE = {"a": [0, 1], "b": [0, 1]}
SCREEN = {
    "ligand": ["XPhos", "SPhos", "PPh3", "dppf"],
    "solvent": ["DMAc", "BuCN", "water"],
    "oven": {"levels": [90, 105, 120]},
}
GRID = pd.DataFrame(
    product(*(Campaign(SCREEN, {"y": 1}).space.inputs[at].levels for at in range(3))),
    columns=list(SCREEN),
)
YIELD = {"y": {"aim": "max", "range": [0, 100]}}


def scattered(count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((count, 2)), columns=["a", "b"])


def reaction(rows):
    ligand = rows["ligand"].map({"XPhos": 50, "SPhos": 30, "PPh3": 10, "dppf": 0})
    return ligand + 10 * (rows["solvent"] == "DMAc") + (rows["oven"] - 90) / 2 + 0.5


def screened(count, seed=0):
    return GRID.sample(count, random_state=seed).assign(y=reaction)


def test_a_range_bounds_every_figure_and_stops_a_slip():
    runs = scattered(12).assign(y=lambda r: np.clip(190 * r["a"] - 60, 0, 100))
    new = Campaign(SQUARE, YIELD).suggest(runs, 4)
    assert new[["y_lower", "y_mean", "y_upper"]].stack().between(0, 100).all()
    runs.loc[5, "y"] = 450
    with pytest.raises(InputError, match="0 to 100, but 'y' has '450' in row 5"):
        Campaign(SQUARE, YIELD).best(runs)


@pytest.mark.parametrize("limit", ['clean == "pass"', "clean != Fail", "clean >= 1"])
def test_a_run_that_fails_a_test_keeps_its_yield(limit):
    runs = scattered(24).assign(y=lambda r: 80 * r["a"] + r["b"])
    runs["clean"] = np.where(runs["a"] > 0.6, "FAIL", "Pass")
    runs.loc[0, ["clean"]], campaign = "failed", Campaign(SQUARE, YIELD, limits=[limit])
    known, new = campaign.read(runs), campaign.suggest(runs, 2)
    assert known.measured.all() and not known.failed.any()
    assert campaign.best(runs)["y"].item() == runs["y"][runs["a"] < 0.6].max()
    assert new["a"].between(0.4, 0.75).all()
    assert new["chance_of_limits"].between(0.1, 0.99).all()


def test_a_third_class_is_named_and_runs_that_all_pass_go_on():
    campaign = Campaign(SQUARE, YIELD, limits=['clean == "pass"'])
    runs = scattered(8).assign(y=lambda r: r["a"], clean="pass")
    assert (campaign.suggest(runs, 2)["clean_chance"] > 0.6).all()
    runs.loc[:2, "clean"] = "fail", "fail", "pas"
    with pytest.raises(InputError, match=r"two classes.*'pas' in row 2"):
        campaign.best(runs)


def test_counts_have_whole_intervals_and_a_true_note():
    runs = scattered(12).sort_values("a").assign(defects=[0] * 6 + [1, 3, 2, 5, 4, 9])
    new = Campaign(SQUARE, {"defects": "min"}).suggest(runs, 3)
    assert (new["defects_lower"] == 0).all() and (new["defects_upper"] % 1 == 0).all()
    assert (new["defects_mean"] > 0).all() and new["a"].median() < 0.5
    assert not new["note"].str.contains("expected to beat").any()


def test_a_result_over_decades_needs_no_logarithm():
    def impurity(rows):
        return 10 ** (-6 + 12 * (rows["a"] - 0.3) ** 2 + 6 * (rows["b"] - 0.6) ** 2)

    campaign, runs = Campaign(SQUARE, {"y": "min"}), scattered(12).assign(y=impurity)
    new = campaign.suggest(runs, 3)
    assert impurity(new).min() < 1.5e-6
    assert ((new["y_lower"] > 0) & (new["y_upper"] < 1e-3)).all()


@pytest.mark.parametrize(
    ("cell", "advice"), [("n.d.", "write 0"), ("Trace", "such as <1"), ("45%", "as 45")]
)
def test_a_laboratorys_spellings_get_the_right_advice(cell, advice):
    with pytest.raises(InputError, match=f"{advice}.*row 1"):
        Campaign(SQUARE, {"y": "max"}).best(scattered(2).assign(y=["12.5", cell]))


def test_percentages_are_not_read_as_fractions_of_a_range_to_100():
    with pytest.raises(InputError, match="as 45"):
        Campaign(SQUARE, YIELD).best(scattered(2).assign(y=["12%", "45%"]))


def test_a_retired_level_teaches_and_is_not_proposed():
    runs = GRID[GRID["ligand"] == "XPhos"].assign(y=reaction)
    with pytest.warns(SbnnWarning, match="'XPhos' for 'ligand'"):
        new = Campaign(SCREEN | {"ligand": ["SPhos", "PPh3"]}, YIELD).suggest(runs, 2)
    assert sorted(new["ligand"]) == ["PPh3", "SPhos"]
    assert new[["solvent", "oven"]].drop_duplicates().to_numpy().tolist() == [["DMAc", 120]]


def test_an_untried_level_borrows_from_those_like_it():
    table = pd.DataFrame({"name": list("ABCDEFGHIJKL"), "size": np.arange(12.0), "flat": 1})
    runs = pd.DataFrame({"name": list("ACEGHIJ" * 2), "a": np.repeat([0.2, 0.8], 7)})
    runs["y"] = runs["name"].map(table.set_index("name")["size"]) + runs["a"]
    for levels in (table, table.set_index("name")):
        new = Campaign({"name": {"levels": levels}, "a": [0, 1]}, {"y": "max"}).suggest(runs, 1)
        assert new["name"].item() == "L"
        assert new["y_mean"].item() == pytest.approx(12, abs=1.5)


def test_a_million_combinations_are_searched():
    rng, names = np.random.default_rng(0), list("abcdef")
    effects = rng.normal(size=(6, 10))
    codes = rng.integers(10, size=(90, 6))
    runs = pd.DataFrame(np.array(list("ABCDEFGHIJ"))[codes], columns=names)
    runs["y"] = effects[np.arange(6), codes].sum(axis=1)
    new = Campaign(dict.fromkeys(names, tuple("ABCDEFGHIJ")), {"y": "max"}).suggest(runs, 1)
    assert new.loc[0, names].tolist() == [chr(65 + at) for at in effects.argmax(axis=1)]


@pytest.mark.parametrize(
    ("rule", "query"),
    [
        ('not (solvent == "BuCN" and oven > 105)', None),
        ("ligand in ['PPh3', 'dppf'] or oven <= 90", None),
        ("Solvent NOT IN (bucn, “water”) AND oven ≠ 105", "solvent == 'DMAc' and oven != 105"),
        ("not (ligand != 'XPhos' or not 95 < oven < 2 * 60)", "ligand == 'XPhos' and oven == 105"),
    ],
)
def test_rules_on_levels_leave_just_the_settings_that_meet_them(rule, query):
    allowed, campaign = GRID.query(query or rule), Campaign(SCREEN, YIELD, [rule])
    new = campaign.suggest(None, len(allowed))
    assert set(new[list(SCREEN)].itertuples(index=False)) == set(allowed.itertuples(index=False))
    with pytest.raises(InputError, match=f"only {len(allowed)} settings"):
        campaign.suggest(None, len(allowed) + 1)


def test_rules_mix_levels_and_amounts():
    inputs = {"cure": ["air", "water"], "minutes": [0, 60], "water": [0, 10], "resin": [0, 10]}
    rules = ['cure == "water" or minutes == 0', "water + resin == 10", "water < 2 or water > 8"]
    campaign = Campaign(inputs, {"y": "max"}, rules)
    first = campaign.suggest(None, 8)
    runs = first.assign(
        y=first["minutes"] / 9 - abs(first["water"] - 5) + 9 * (first["cure"] == "air")
    )
    both = pd.concat([first, campaign.suggest(runs, 2)])
    assert set(first["cure"]) == {"air", "water"}
    assert (both["minutes"][both["cure"] == "air"] == 0).all()
    assert not both["water"].between(2, 8).any()
    assert (both["water"] + both["resin"]).to_numpy() == pytest.approx(10)


def test_a_search_that_times_out_says_so(monkeypatch):
    monkeypatch.setattr(solver, "milp", lambda *_, **__: SimpleNamespace(x=None, status=1))
    with pytest.raises(InputError, match="stopped after 10 seconds"):
        Campaign(SQUARE, {"y": "max"}, ["a + b <= 1"])


def test_a_batch_shares_the_setting_that_is_best_for_it():
    campaign = Campaign(SCREEN, YIELD, ["not (solvent == DMAc and oven > 105)"], shared=["Oven"])
    first = campaign.suggest(None, 4)
    assert first["oven"].nunique() == 1
    second = campaign.suggest(first, 4)
    assert second["oven"].nunique() == 1 and second["oven"][0] != first["oven"][0]
    runs = screened(14).query("oven != 120 or ligand != 'XPhos'")
    assert set(Campaign(SCREEN, YIELD, shared=["oven"]).suggest(runs, 3)["oven"]) == {120}
    runs = scattered(10).assign(y=lambda r: -((r["a"] - 0.4) ** 2) + r["b"] / 9)
    new = Campaign(SQUARE, {"y": "max"}, shared="a").suggest(runs, 3)
    assert new["a"].nunique() == 1 and new["b"].nunique() == 3
    assert new["a"][0] == pytest.approx(0.4, abs=0.15)


def test_a_review_says_what_matters_and_when_to_stop():
    campaign, whole = Campaign(SCREEN, YIELD), GRID.assign(y=reaction)
    done = campaign.review(whole.drop(index=[20, 30]), 2)
    parts = whole.groupby("ligand")["y"].mean().var(ddof=0) / whole["y"].var(ddof=0)
    assert done.importance["y"]["ligand"] == pytest.approx(parts, abs=0.05)
    best = done.best.loc["y"]
    assert best[list(SCREEN)].tolist() == ["XPhos", "DMAc", 120]
    assert best["y_lower"] <= 75.5 <= best["y_upper"]
    assert done.chance < 0.05
    assert campaign.review(whole.query("y < 61"), 2).chance > 0.9


def test_networks_train_on_described_levels():
    table = pd.DataFrame({"name": list("ABCDEF"), "size": np.arange(6.0)})
    runs = scattered(100).assign(name=np.resize(list("ABCDE"), 100))
    runs["y"] = runs["name"].map(table.set_index("name")["size"]) + runs["a"]
    new = Campaign(SQUARE | {"name": {"levels": table}}, {"y": "max"}).suggest(runs, 1)
    assert new["name"].item() == "F"


def test_neither_a_result_below_a_limit_nor_a_banned_run_is_the_one_to_beat():
    best = Campaign(SQUARE, {"y": "max"}).best(scattered(3).assign(y=["<5", 3, 2]))
    assert best.index.tolist() == [1]
    runs = GRID.assign(y=reaction).query("ligand == 'XPhos' or y < 41")
    assert Campaign(SCREEN, YIELD, ["ligand != X_Phos"]).review(runs, 2).chance > 0.9
