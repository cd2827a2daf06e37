"""What a command does to the files around it, when it ends well and when it does not."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sbnn.training import checkpoints, uncompiled
from tests.helpers import plant, prior_alone, wave

FIT = "fit", "t.csv", "-t", "output", "--max-steps", 0
PREDICT = "predict", "m.sbnn", "t.csv"
FORECAST = "forecast", "series.csv", "--time", "t", "-t", "y", "--horizon", 30
PLAN = "plan", "campaign.toml"
SUGGEST = "suggest", "m.sbnn", "t.csv", "-n", 3


@pytest.fixture(autouse=True)
def files(sbnn_cli):
    X, y = plant(40)
    prior_alone().fit(X[:20], y[:20]).save("m.sbnn")
    X.assign(output=y).to_csv("t.csv", index=False)
    pd.DataFrame({"t": range(20), "y": np.sin(range(20))}).to_csv("series.csv", index=False)
    Path("campaign.toml").write_text('[inputs]\nheat = [0, 9]\n[goals]\ny = "max"\n')


@pytest.mark.parametrize(
    "command",
    [
        (*FIT, "-o", "out"),
        (*PREDICT, "-o", "out.csv"),
        (*PREDICT, "--spec", "0,5", "-o", "out.xlsx"),
        (*PREDICT, "-o", "out.parquet"),
        ("explain", "m.sbnn", "t.csv", "--row", 2, "-o", "out.csv"),
        ("explain", "m.sbnn", "t.csv", "--row", 2, "--plot", "out.jpg"),
        ("export", "m.sbnn", "-o", "out.onnx"),
        (*FORECAST, "-o", "out.csv"),
        (*PLAN, "-o", "out.xlsx"),
        (*SUGGEST, "-o", "out.csv"),
    ],
    ids=lambda command: f"{command[0]} {command[-1]}",
)
def test_a_command_replaces_its_own_output_and_no_other_file(sbnn_cli, command):
    sbnn_cli(*command)
    sbnn_cli(*command)
    Path(command[-1]).write_text(mine := "day,reading\n1,2.5\n")
    assert "--overwrite" in sbnn_cli(*command, fails=True).err
    assert Path(command[-1]).read_text() == mine
    sbnn_cli(*command, "--overwrite")
    assert Path(command[-1]).read_bytes() != mine.encode()


@pytest.mark.parametrize("command", [PLAN, SUGGEST, PREDICT])
@pytest.mark.parametrize("column", ["reading", "note", "load"])
def test_an_output_that_a_user_has_added_to_is_kept(sbnn_cli, command, column):
    sbnn_cli(*command, "-o", "out.csv")
    table = pd.read_csv("out.csv").astype(object)
    table.loc[0, table.columns[-1] if column == "note" else column] = "cloudy at noon"
    table.to_csv("out.csv", index=False)
    assert "--overwrite" in sbnn_cli(*command, "-o", "out.csv", fails=True).err


def test_on_a_new_machine_predictions_are_known_by_their_header(sbnn_cli, monkeypatch, tmp_path):
    sbnn_cli(*PREDICT, "-o", "out.csv")
    sbnn_cli(*PLAN, "-o", "runs.csv")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "elsewhere")
    sbnn_cli(*PREDICT, "-o", "out.csv")
    assert "--overwrite" in sbnn_cli(*PLAN, "-o", "runs.csv", fails=True).err


def test_an_output_that_cannot_be_right_is_refused_before_the_work(sbnn_cli, monkeypatch):
    Path("parts").mkdir()
    pd.read_csv("t.csv").to_parquet("parts/a.parquet")
    inside = sbnn_cli("predict", "m.sbnn", "parts", "-o", "parts/b.parquet", fails=True)
    assert "part of the input" in inside.err
    assert "name a .csv" in sbnn_cli(*PREDICT, "-o", "out.json", fails=True).err
    # The administrator may write anywhere, so a folder's mode would not do.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert "read-only" in sbnn_cli("fit", "absent.csv", "-t", "y", "-o", "n", fails=True).err


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("writer", "named"),
    [("zipfile.ZipFile.write", "Cannot write out.xlsx"), ("pyarrow.OSFile", "temporary folder")],
)
def test_a_full_disk_is_named_in_one_line(sbnn_cli, monkeypatch, writer, named):
    monkeypatch.setattr(writer, no_room)
    (line,) = sbnn_cli(*PREDICT, "-o", "out.xlsx", fails=True).err.splitlines()
    assert named in line


def test_a_checkpoint_stays_until_the_model_is_saved(sbnn_cli, monkeypatch):
    x, y = wave()
    pd.DataFrame({"x": x[:, 0], "y": y + np.sign(x[:, 0])}).to_csv("w.csv", index=False)
    fit = "fit", "w.csv", "-t", "y", "--max-steps", 100, "-o", "w.sbnn"
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    with monkeypatch.context() as full:
        full.setattr("sbnn.estimators.base.write_model", no_room)
        sbnn_cli(*fit, fails=True)
    monkeypatch.setattr(uncompiled, "take_steps", lambda *_: pytest.fail("It trained again."))
    sbnn_cli(*fit)
    assert not Path("w.sbnn.checkpoint").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
def test_a_closed_terminal_leaves_no_copy_of_the_rows():
    Path("scratch").mkdir()
    os.mkfifo("pipe")
    command = [sys.executable, "-m", "sbnn", "predict", "m.sbnn", "pipe", "-o", "out.csv"]
    process = subprocess.Popen(
        command,
        env=os.environ | {"TMPDIR": str(Path("scratch").resolve())},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    # Opening the pipe waits until the command reads it.
    with Path("pipe").open("w"):
        assert list(Path("scratch").iterdir())
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 128 + signal.SIGHUP
    assert not list(Path("scratch").iterdir())
