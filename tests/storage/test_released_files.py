"""Files that releases have saved, with the answers that they gave then."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn.storage.model_file import FORMAT_VERSION

FILES = Path(__file__).parent / "files"
PINNED = [
    path.stem for path in sorted(FILES.glob("*.json")) if '"model_std"' in path.read_text("utf-8")
]
# In standard deviations of the prediction.
TOLERANCE = 1e-3


def draw(rng):
    slope, step = rng.normal(0, 1), rng.normal(0, 4)
    return lambda X: slope * X["load"].to_numpy() + step


def opened(path):
    return sbnn.load(path, **({"draw": draw} if "simulator" in path.name else {}))


def check_answers(model, name):
    """On ordinary rows, far rows, gaps and a new level."""
    pinned = json.loads((FILES / f"{name}.json").read_text("utf-8"))
    rows = pd.DataFrame(pinned["rows"])
    predictive, std = model.predict_dist(rows), np.hypot(pinned["model_std"], pinned["noise_std"])
    assert (model.predict(rows) - pinned["mean"]) / std == pytest.approx(0, abs=TOLERANCE)
    answers = {
        "mean": predictive.mean(),
        "model_std": predictive.model_std(),
        "noise_std": predictive.noise_std(),
        "quantiles": model.predict_quantiles(rows, [0.01, 0.25, 0.5, 0.9]),
        "interval": model.predict_interval(rows),
    }
    for answer, values in answers.items():
        assert (values - pinned[answer]).T / std == pytest.approx(0, abs=TOLERANCE), answer
    covariance = model.predict(rows, return_cov=True)[1][3]
    assert (covariance - pinned["covariance"]) / std / std[3] == pytest.approx(0, abs=TOLERANCE)
    assert predictive.cdf(pinned["cdf_at"]) == pytest.approx(pinned["cdf"], abs=TOLERANCE / 3)
    assert model.novelty(rows) == pytest.approx(pinned["novelty"], abs=1e-6)
    assert model.likelihood_ == pinned["likelihood"]


@pytest.mark.parametrize("name", PINNED)
def test_a_released_file_gives_its_answers_and_can_be_saved_again(name, tmp_path):
    model = opened(FILES / f"{name}.sbnn")
    check_answers(model, name)
    model.save(tmp_path / name)
    check_answers(opened(tmp_path / name), name)


def test_every_format_version_has_pinned_files():
    assert {int(name.split("-")[1]) for name in PINNED} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.filterwarnings("ignore:(A new fit|The conformal):sbnn.SbnnWarning")
@pytest.mark.parametrize("name", [name for name in PINNED if "simulator" not in name])
def test_a_released_file_can_be_updated(name, tmp_path):
    model, far = opened(FILES / f"{name}.sbnn"), pd.DataFrame({"load": [-8.0], "age": 300.0})
    far["site"] = "North"
    before = model.predict_dist(far)
    wanted = before.ppf(0.8)
    model.update(far.loc[[0] * 8], np.repeat(wanted, 8)).save(tmp_path / name)
    after = opened(tmp_path / name).predict_dist(far)
    assert abs(after.ppf(0.5) - wanted) <= 0.3 * abs(before.ppf(0.5) - wanted)
    assert after.model_std() < before.model_std()


def test_a_saved_forecaster_gives_its_answers():
    """Its real numbers have networks, and its counts the prior alone."""
    pinned = json.loads((FILES / "version-2-forecaster.json").read_text("utf-8"))
    forecaster = sbnn.load(FILES / "version-2-forecaster.sbnn")
    found, expected = forecaster.predict(3, pd.DataFrame(pinned["future"])), pinned["answers"]
    for name, values in expected.items():
        apart = (found[name] - values) / expected["y_std"]
        assert apart.to_numpy() == pytest.approx(0, abs=TOLERANCE), name


@pytest.mark.parametrize(
    "path", sorted(FILES.glob("version-2-of-*.json")), ids=lambda path: path.stem
)
def test_a_saved_model_of_each_kind_gives_its_answers(path, tmp_path):
    pinned, model = json.loads(path.read_text("utf-8")), sbnn.load(path.with_suffix(".sbnn"))
    model.save(tmp_path / "again")
    for own in (model, sbnn.load(tmp_path / "again")):
        for method, values in pinned["answers"].items():
            found = getattr(own, method)(pd.DataFrame(pinned["rows"]))
            assert found == pytest.approx(np.array(values), rel=1e-4, abs=1e-6), method


@pytest.mark.parametrize(
    ("name", "held"), json.loads((FILES / "rows-of-version-2.json").read_text("utf-8")).items()
)
def test_a_released_file_keeps_its_rows_until_told_otherwise(name, held, tmp_path):
    opened(FILES / f"{name}.sbnn").save(tmp_path / "again")
    rows = (again := opened(tmp_path / "again")).with_rows_.models[0].held.rows
    assert again.keep_rows
    found = {"rows": rows.size, "cells": np.nansum(rows.x), "targets": np.nansum(rows.y)}
    assert found == pytest.approx(held)
