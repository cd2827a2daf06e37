"""Whoever is handed a model is not handed its rows."""

import copy
import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from safetensors.numpy import load_file

import sbnn
from sbnn.files import json_text
from sbnn.web import views
from tests.helpers import prior_alone, quick

pytestmark = pytest.mark.filterwarnings("ignore:A new fit:sbnn.SbnnWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(10, 20, (130, 3)), columns=["a", "b", "c"])
# The rows of the update: most are ordinary, and the last few are far from all others.
FITTED = 120
X.iloc[-4:] += RNG.uniform(8, 20, (4, 3))
Y = np.sin(X["a"]) + X["b"] / 5 + 0.1 * RNG.standard_normal(len(X))


def rows_found(model, data, arrays=()):
    """The number of rows whose cells or features are in the `arrays` to four digits, or in the raw
    bytes exactly. A column's range and quantiles may stay, so single values there do not count."""
    schema = model.joint_.schema
    forms = schema.cells(X), schema.features(schema.cells(X))
    found = np.zeros(len(X), bool)
    for rows in forms:
        for array in (each for a in arrays if a.ndim == 2 for each in (a, a.T)):
            if array.shape[1] == rows.shape[1]:
                found |= np.any(abs(rows[:, None] - array).max(axis=2) < 1e-3, axis=1)
        inner = (rows > rows.min(axis=0)) & (rows < rows.max(axis=0))
        for dtype in (np.float64, np.float32):
            present = [[value.tobytes() in data for value in row] for row in rows.astype(dtype)]
            found |= np.all(present & inner, axis=1)
    return found.sum()


def targets_found(data):
    """Other than the least and the greatest, before and after the update."""
    ends = [each(part) for each in (min, max) for part in (Y, Y[:FITTED])]
    return sum(value.tobytes() in data for value in np.setdiff1d(Y, ends))


@pytest.fixture(scope="module", params=["numbers", "classes", "several", "paper"])
def updated(request):
    model = {
        "classes": sbnn.SBNNClassifier(max_steps=0, random_state=0),
        "several": prior_alone(),
        "paper": quick(recipe="paper"),
    }.get(request.param, quick())
    y = {"classes": Y > 3, "several": pd.DataFrame({"y": Y, "z": X["c"] - Y})}.get(request.param, Y)
    return model.fit(X[:FITTED], y[:FITTED]).update(X[FITTED:], y[FITTED:])


def test_no_file_pickle_graph_or_page_holds_a_row(updated, tmp_path):
    updated.save(file := tmp_path / "m.sbnn")
    sbnn.export_onnx(updated, graph := tmp_path / "m.onnx")
    constants = list(map(onnx.numpy_helper.to_array, onnx.load(graph).graph.initializer))
    for data, arrays in [
        (file.read_bytes(), load_file(file).values()),
        (graph.read_bytes(), constants),
        (pickle.dumps(updated), ()),
    ]:
        assert rows_found(updated, data, arrays) == targets_found(data) == 0
    page = json_text(views.of_model(updated.joint_))
    assert not any(all(f"{value}"[:6] in page for value in row) for row in X.to_numpy())


def test_a_model_answers_the_same_in_memory_loaded_and_pickled(updated, tmp_path):
    updated.save(tmp_path / "m")
    method = "predict_proba" if hasattr(updated, "classes_") else "predict_interval"
    for twin in (sbnn.load(tmp_path / "m"), pickle.loads(pickle.dumps(updated))):
        for name in (method, "novelty"):
            assert getattr(twin, name)(X) == pytest.approx(getattr(updated, name)(X), abs=1e-6)
        assert twin.novelty_notes(2 * X) == updated.novelty_notes(2 * X)


def test_keep_rows_keeps_them_until_it_is_turned_off(tmp_path):
    """This also shows that the search finds rows that are there."""
    (model := prior_alone(keep_rows=True).fit(X, Y)).save(path := tmp_path / "m")
    sbnn.load(path).save(path)
    for data in (path.read_bytes(), pickle.dumps(model)):
        assert rows_found(model, data) > 0.9 * len(X)
        assert targets_found(data) >= len(X) - 4
    assert rows_found(model, b"", load_file(path).values()) == len(X)
    sbnn.export_onnx(model, tmp_path / "m.onnx")
    sbnn.load(path).set_params(keep_rows=False).save(path)
    for data in (path.read_bytes(), (tmp_path / "m.onnx").read_bytes()):
        assert rows_found(model, data) == targets_found(data) == 0


def test_a_copy_in_memory_keeps_its_rows():
    assert copy.deepcopy(prior_alone().fit(X, Y)).with_rows_.holds_rows


def test_two_files_do_not_differ_by_the_row_of_an_update():
    model = prior_alone().fit(X[:FITTED], Y[:FITTED])
    before = model.joint_.novelty.clusters.means
    after = model.update(X[FITTED:][:1], Y[FITTED:][:1]).joint_.novelty.clusters.means
    assert np.array_equal(before, after)


def test_every_task_works_without_rows():
    model = pickle.loads(pickle.dumps(prior_alone().fit(X[:80], Y[:80])))
    new, truth = X[80:FITTED], np.sin(X["a"][80:FITTED]) + X["b"][80:FITTED] / 5
    parts = sbnn.explain(model, new)
    assert parts.sum(axis=1).to_numpy() == pytest.approx(model.predict(new))
    assert parts["base"].iloc[0] == pytest.approx(Y[:80].mean(), abs=0.2)
    assert sbnn.contrast(model, new[:5].assign(b=18), new[:5].assign(b=13))["mean"].to_numpy() == (
        pytest.approx(1, abs=0.2)
    )
    assert truth.iloc[sbnn.suggest(model, new, 3)].max() == truth.max()
    assert "the training rows span" in model.novelty_notes(X[-1:])[0]
    lower, upper = model.calibrate(new, Y[80:FITTED]).predict_interval(new).T
    assert np.mean((lower <= Y[80:FITTED]) & (Y[80:FITTED] <= upper)) >= 0.9


def test_the_command_keeps_rows_only_when_asked(sbnn_cli):
    X.assign(y=Y).to_csv("rows.csv", index=False)
    for flags in ([], ["--keep-rows"]):
        sbnn_cli("fit", "rows.csv", "--target", "y", "--max-steps", 0, *flags, "-o", "m.sbnn")
        assert sbnn.load("m.sbnn").with_rows_.holds_rows == bool(flags)
