import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import sbnn
from tests.helpers import plant, rmse

ADDED = [
    f"output_{name}"
    for name in ("mean", "std", "model_std", "noise_std", "lower", "upper", "novelty", "note")
]
FIT = ("fit", "train.csv", "--target", "output", "-o", "m.sbnn", "--max-steps", 0)


def write(name, rows=80, seed=0):
    X, y = plant(rows, seed)
    X.assign(output=y).to_csv(name, index=False)
    return X.assign(output=y)


@pytest.fixture
def fitted(sbnn_cli):
    write("train.csv")
    return sbnn_cli(*FIT)


@pytest.mark.slow
def test_a_damaged_cache_of_compiled_programs_heals(tmp_path, monkeypatch):
    def fit():
        # Only a long run is compiled.
        long = "--max-steps", "1000000", "--max-time", "1"
        command = [sys.executable, "-m", "sbnn", *map(str, FIT), *long]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    def sizes():
        return [entry.stat().st_size for entry in tmp_path.rglob("*-cache")]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write("train.csv")
    fit()
    for entry in tmp_path.rglob("*-cache"):
        entry.write_bytes(entry.read_bytes()[:20])
    assert set(sizes()) == {20}
    assert "cache" not in fit()
    assert min(sizes()) > 20


def test_help_lists_the_commands_without_importing_jax():
    script = "import sys; from sbnn.cli import run; run(['--help'])"
    script += "; assert not {'jax', 'sklearn'} & set(sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert all(
        name in printed for name in ("demo", "fit", "predict", "forecast", "suggest", "benchmark")
    )


def test_demo_scores_and_saves_a_picture(sbnn_cli):
    scores = json.loads(sbnn_cli("demo", "--json").out)["scores"]["test rows"]
    assert scores["rmse"] < 62
    assert 0.82 < scores["coverage"] < 0.97
    assert Path("sbnn-demo.png").read_bytes().startswith(b"\x89PNG")


def test_fit_and_inspect_say_how_columns_were_read(fitted, sbnn_cli):
    assert "3 levels: Côte, North, South" in fitted.out
    assert "out of fold" in fitted.out
    facts = json.loads(sbnn_cli("inspect", "m.sbnn", "--json").out)
    assert [column["kind"] for column in facts["columns"]] == [
        "number",
        "number",
        "category",
        "date",
    ]
    assert facts["format_version"] == 3
    assert 0.2 < facts["scores"]["rmse"] < 0.45


def test_flags_reach_the_model(sbnn_cli):
    write("train.csv").assign(error=0.2).to_csv("train.csv", index=False)
    prior = "Linear(columns='load') + RBF(columns='site')"
    sbnn_cli(
        *FIT,
        "--prior",
        prior,
        "--y-std",
        "error",
        "--groups",
        "day",
        "--ignore",
        "AGE",
        "--target-range",
        "-1,none",
    )
    model = sbnn.load("m.sbnn")
    assert (repr(model.prior), model.target_range) == (prior, (-1, None))
    assert model.feature_names_in_.tolist() == ["load", "site"]
    assert "Prior: Linear(lengthscale=" in sbnn_cli("inspect", "m.sbnn").out


def test_predict_writes_the_users_columns_back_unchanged(fitted, sbnn_cli):
    Path("new.csv").write_text(
        'id,SITE,load,age,day\n007,south,2500.00,030,11 Jan 2024\n"a,b",K,n/a,900,2024-01-11\n'
    )
    outcome = sbnn_cli("predict", "m.sbnn", "new.csv", "--coverage", 0.5)
    assert outcome.out.splitlines()[1].startswith("007,south,2500.00,030,11 Jan 2024,")
    assert outcome.out.splitlines()[2].startswith('"a,b",K,n/a,900,2024-01-11,')
    answers = pd.read_csv(io.StringIO(outcome.out))
    assert answers.columns.tolist()[5:] == ADDED
    assert answers["output_mean"][0] == pytest.approx(8, abs=0.3)
    assert answers["output_upper"][0] - answers["output_lower"][0] < 1.5 * answers["output_std"][0]
    assert "site 'K' was never seen" in answers["output_note"][1]
    assert "flagged 1" in outcome.err


def test_predict_streams_parquet_in_order_and_keeps_its_types(fitted, sbnn_cli, monkeypatch):
    monkeypatch.setattr("sbnn.reading.formats._CHUNK_CELLS", 2000)
    table = write("new.csv", 5000, seed=1)
    types = csv.ConvertOptions(column_types={"load": pa.decimal128(9, 2)})
    parquet.write_table(given := csv.read_csv("new.csv", convert_options=types), "new.parquet")
    sbnn_cli("predict", "m.sbnn", "new.parquet", "-o", "out.parquet")
    written = parquet.read_table("out.parquet")
    assert written.select(range(5)).equals(given)
    assert rmse(written["output_mean"], table["output"]) < 0.4


def test_dates_that_read_both_ways_follow_the_training_file(sbnn_cli):
    table = write("train.csv")
    table.to_csv("train.csv", index=False, date_format="%d/%m/%Y")
    sbnn_cli(*FIT)
    Path("new.csv").write_text("load,age,site,day\n900,30,North,05/12/2024\n")
    assert "day is 2024-12-05" in sbnn_cli("predict", "m.sbnn", "new.csv").out


def test_composed_cells_start_no_formula_and_names_stay_text(sbnn_cli):
    table = write("train.csv").rename(
        columns={"age": "=cmd()", "output": "@y", "load": "[red]\x1b[2J"}
    )
    table.to_csv("train.csv", index=False)
    printed = sbnn_cli("fit", "train.csv", "--target", "@y", "-o", "m.sbnn", "--max-steps", 0).out
    assert "[red]\\x1b[2J" in printed
    table.assign(**{"=cmd()": 900}).to_csv("new.csv", index=False)
    answers = pd.read_csv(io.StringIO(sbnn_cli("predict", "m.sbnn", "new.csv").out))
    assert answers["'@y_note"].str.startswith("'=cmd() is 900").all()


def test_rows_without_a_target_are_dropped_and_counted(sbnn_cli):
    table = write("train.csv")
    table.assign(output=table["output"].mask(table.index < 3)).to_csv("train.csv", index=False)
    assert sbnn_cli(*FIT).err.count("Dropped 3 rows") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("fit", "absent.csv", "--target", "output", "-o", "kept"), "absent.csv does not exist"),
        (("fit", "train.csv", "--target", "price", "-o", "kept"), "Missing column 'price'"),
        (("fit", "train.csv", "--target", "output", "-o", "train.csv"), "also an input"),
        (
            ("fit", "train.csv", "--target", "output", "-o", "absent/m"),
            "folder absent does not exist",
        ),
        (
            ("fit", "train.csv", "--target", "output", "-o", "kept", "--prior", "RBF(columns='x')"),
            "'x'",
        ),
        (
            ("fit", "train.csv", "--target", "output", "-o", "kept", "--encoding", "klingon"),
            "klingon",
        ),
        (("fit", "train.csv", "--target", "output", "-o", "kept", "--hosts", 2), "--coordinator"),
        (("predict", "train.csv", "train.csv", "-o", "kept"), "not an sbnn model"),
        (("predict", "m.sbnn", "bad.csv", "-o", "kept"), "'load' has an infinite value in row 3"),
        (("predict", "m.sbnn", "train.csv", "-o", "kept", "--coverage", 90), "between 0 and 1"),
        (("suggest", "m.sbnn", "train.csv", "-n", 99), "only 80"),
        (("update", "m.sbnn", "bad.csv", "-o", "kept"), "Missing column 'output'"),
    ],
)
def test_a_mistake_names_its_cause_and_leaves_the_output(fitted, sbnn_cli, arguments, cause):
    Path("kept").write_text("earlier")
    Path("bad.csv").write_text("load,age,site,day\n1,2,North,2024-01-01\ninf,2,North,2024-01-01\n")
    assert cause in sbnn_cli(*arguments, "--overwrite", fails=True).err
    assert Path("kept").read_text() == "earlier"
    assert not list(Path().glob(".sbnn-*"))


def test_suggest_then_update(fitted, sbnn_cli):
    candidates = write("candidates.csv", 50, seed=1)
    best, _ = json.loads(sbnn_cli("suggest", "m.sbnn", "candidates.csv", "-n", 2, "--json").out)
    assert candidates["output"][best["position"]] > candidates["output"].quantile(0.9)
    assert best["lower"] < best["mean"] < best["upper"]
    assert 0 < best["chance_of_best"] < 1
    candidates.iloc[[best["position"]]].to_csv("done.csv", index=False)
    assert (
        best["row"]["load"]
        not in sbnn_cli("suggest", "m.sbnn", "candidates.csv", "-n", 3, "--pending", "done.csv").out
    )
    Path("train.csv").unlink()
    sbnn_cli("update", "m.sbnn", "done.csv", "-o", "m.sbnn")
    assert "80, and 1 more" in sbnn_cli("inspect", "m.sbnn").out


def test_suggestions_are_a_sheet_to_fill_in(fitted, sbnn_cli):
    write("candidates.csv", 50, seed=1)
    sbnn_cli(*FIT, "--keep-rows")
    command = "suggest", "m.sbnn", "candidates.csv", "-n", 3
    sbnn_cli(*command, "-o", "next.csv")
    sheet = pd.read_csv("next.csv")
    assert sheet["output"].isna().all()
    later = json.loads(sbnn_cli(*command, "--pending", "next.csv", "--json").out)
    assert not {float(own["row"]["load"]) for own in later} & set(sheet["load"])
    sheet.assign(output=sheet["output_mean"]).to_csv("next.csv", index=False)
    assert "Took in 3 rows" in sbnn_cli("update", "m.sbnn", "next.csv", "-o", "m.sbnn").out
    assert "holds results" in sbnn_cli(*command, "-o", "next.csv", fails=True).err
    assert sbnn_cli("suggest", "m.sbnn", "next.csv", "-n", 3).out.count("repeat") == 3


def test_evaluate_and_tune(fitted, sbnn_cli):
    printed = sbnn_cli("evaluate", *FIT[1:4], *FIT[6:], "--folds", 2, "--report", "r.html").out
    assert "highest 15% of load" in printed
    assert "Calibration curve" in Path("r.html").read_text("utf-8")
    assert "The paper's 0.24" in sbnn_cli("tune", *FIT[1:], "--trials", 2).out


def test_forecast_writes_future_times_and_a_picture(sbnn_cli):
    hours = pd.date_range(end="2024-03-30 23:00", periods=96, freq="h", tz="Europe/Paris")
    load = np.sin(hours.hour * np.pi / 12) + 0.05 * np.random.default_rng(0).standard_normal(96)
    pd.DataFrame({"when": hours, "output": load, "price": 1}).to_csv("load.csv", index=False)
    arguments = (
        "--time",
        "when",
        "--target",
        "output",
        "--horizon",
        4,
        "--timezone",
        "Europe/Paris",
        "--backtest",
    )
    outcome = sbnn_cli("forecast", "load.csv", *arguments, "-o", "out.csv", "--plot", "out.png")
    assert all(words in outcome.out for words in ("Step: hour", "daily season", "seasonal naive"))
    assert "'price'" in outcome.err
    future = pd.read_csv("out.csv")
    assert future.columns.tolist() == ["when", ADDED[0], "output_median", *ADDED[1:]]
    assert future["when"][1:3].tolist() == [
        "2024-03-31 01:00:00+01:00",
        "2024-03-31 03:00:00+02:00",
    ]
    assert Path("out.png").stat().st_size > 10_000


def test_time_directions_and_threads_have_flags(sbnn_cli):
    write("train.csv")
    flags = "--time", "DAY", "--increasing", "load", "--decreasing", "age", "--n-jobs", 1
    sbnn_cli(*FIT[:-1], 50, *flags)
    model, rows = sbnn.load("m.sbnn"), plant(1)[0].iloc[[0] * 20]
    assert (model.model_.schema.time, model.n_jobs) == (3, 1)
    assert np.diff(model.predict(rows.assign(age=np.linspace(-500, 900, 20)))).max() < 1e-9
    assert np.diff(model.predict(rows.assign(load=np.linspace(0, 9000, 20)))).min() > -1e-9


def test_missing_matches_a_number_by_its_value(sbnn_cli):
    table = write("train.csv")
    table["load"] = table["load"].mask(table.index < 9, -200.0)
    table.to_csv("train.csv", index=False)
    assert "-200.0" in Path("train.csv").read_text("utf-8")
    sbnn_cli(*FIT, "--missing", "-200")
    load = sbnn.load("m.sbnn").model_.schema.columns[0]
    assert (load.gaps, load.codes) == (9, ())
