import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import sbnn
from sbnn import ModelFileError, limits
from sbnn.storage.schema import RECORDS, attributes
from tests.helpers import plant, quick

FILES = Path(__file__).parent / "files"
X, Y = plant(40)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = (
        quick(target_range=(-5, None))
        .fit(X, Y)
        .update(*plant(3, seed=1))
        .calibrate(*plant(30, seed=2))
    )
    path = tmp_path_factory.mktemp("saved") / "model.sbnn"
    model.save(path)
    return model, path


def test_a_loaded_model_is_the_same_model(saved):
    model, loaded = saved[0], sbnn.load(saved[1])
    assert loaded.get_params() == model.get_params()
    assert loaded.scores_ == model.scores_
    for method in ("predict", "predict_interval", "novelty", "sample_y"):
        assert getattr(loaded, method)(X) == pytest.approx(getattr(model, method)(X), abs=1e-9)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_new_process_predicts_without_the_data_or_jax(saved):
    script = (
        "import sys, sbnn;"
        "print(sbnn.load(sys.argv[1]).predict([[900, 30, 'South', '2024-01-11']])[0]);"
        "assert 'jax' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script, saved[1]], capture_output=True, check=True
    ).stdout
    assert float(printed) == pytest.approx(saved[0].predict([[900, 30, "South", "2024-01-11"]])[0])


@pytest.mark.parametrize("name", ["default", "paper"])
def test_a_file_with_dates_still_gives_its_answers(name):
    model = sbnn.load(FILES / f"version-1-{name}.sbnn")
    expected = json.loads((FILES / f"version-1-{name}.json").read_text())
    rows = pd.DataFrame(expected.pop("rows"))
    for method, values in expected.items():
        assert getattr(model, method)(rows) == pytest.approx(np.array(values), rel=1e-6)


def test_the_manual_has_every_field_of_the_format():
    lines = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text("utf-8").splitlines()
    for record in RECORDS:
        (line,) = (line for line in lines if line.startswith(f"| `{record}` |"))
        assert [field for field in attributes(record) if f"`{field}`" not in line] == []


def test_a_model_saved_with_its_rows_updates_like_the_one_in_memory(tmp_path):
    model = quick(keep_rows=True).fit(X, Y)
    model.save(tmp_path / "m")
    ours, loaded = (each.update(*plant(5, seed=4)) for each in (model, sbnn.load(tmp_path / "m")))
    assert loaded.predict_interval(X) == pytest.approx(ours.predict_interval(X))


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255), st.booleans())
def test_a_damaged_file_gives_a_clear_error_or_the_same_model(saved, place, flip, in_header):
    data, damaged = bytearray(saved[1].read_bytes()), saved[1].with_suffix(".damaged")
    at = int(place * (8 + int.from_bytes(data[:8], "little") if in_header else len(data)))
    data[at] ^= flip
    damaged.write_bytes(data if flip else data[:at])
    try:
        loaded = sbnn.load(damaged)
    except ModelFileError as error:
        assert damaged.name in str(error)
    else:
        assert flip
        assert loaded.predict(X) == pytest.approx(saved[0].predict(X))


def test_missing_foreign_newer_and_huge_files_are_told_apart(saved, tmp_path):
    save_file({"a": np.zeros(1)}, tmp_path / "foreign")
    with safe_open(saved[1], "numpy") as file:
        save_file(
            load_file(saved[1]), tmp_path / "newer", file.metadata() | {"format_version": "99"}
        )
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(limits.MODEL_FILE_BYTES + 1)
    for name, cause in [
        ("absent", "does not exist"),
        ("foreign", "not an sbnn model"),
        ("newer", "upgrade"),
        ("huge", "limit"),
    ]:
        with pytest.raises(ModelFileError, match=cause):
            sbnn.load(tmp_path / name)


def test_a_failed_save_leaves_the_earlier_file(saved, tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("earlier")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        saved[0].save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
