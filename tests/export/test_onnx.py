import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import special as scipy_special

import sbnn
from sbnn import InputError, SBNNClassifier, kernels, limits
from sbnn.export import special
from tests.helpers import plant, prior_alone, quick

pytestmark = pytest.mark.filterwarnings("ignore::sbnn.SbnnWarning")
FILES = Path(__file__).parents[1] / "storage" / "files"
X, Y = plant(120)
X.loc[::9, "age"], Y = np.nan, Y + 1
RNG = np.random.default_rng(0)
COUNTS = pd.Series(RNG.poisson(Y * RNG.gamma(3, 1 / 3, len(Y))), name="n")
ON = RNG.random(len(Y)) < Y / 12
NEW = plant(40, seed=1)[0].astype({"age": float})
NEW.loc[0:3, "site"] = ["Moon", None, "south", "n/a"]
NEW.loc[10:11, "site"] = ["North ", " South"]
NEW.loc[[4, 6], "load"] = NEW.loc[[5, 6], "age"] = np.nan
NEW.loc[7:8, "load"], NEW.loc[9, "day"] = [9000, -700], pd.NaT


def feed(session, rows):
    def raw(column, kind):
        if "string" in kind:
            return column.astype(object).fillna("").astype(str).to_numpy(object)
        if column.dtype.kind == "M":
            return (
                (column - pd.Timestamp(0, tz=column.dt.tz and "UTC")).dt.total_seconds().to_numpy()
            )
        return column.to_numpy(float)

    return {own.name: raw(rows[own.name], own.type) for own in session.get_inputs()}


@pytest.fixture
def exported(tmp_path):
    def run(model, rows, **settings):
        sbnn.export_onnx(model, path := tmp_path / "m.onnx", **settings)
        onnx.checker.check_model(path)
        session = onnxruntime.InferenceSession(path)
        names = [own.name for own in session.get_outputs()]
        return dict(zip(names, session.run(None, feed(session, rows)), strict=True))

    return run


def check(exported, model, rows=NEW, coverage=0.9):
    found = exported(model, rows, coverage=coverage)
    assert found["novelty"] == pytest.approx(model.novelty(rows), abs=0.01)
    if isinstance(model, SBNNClassifier):
        assert found["probabilities"] == pytest.approx(model.predict_proba(rows), abs=1e-5)
        return
    (mean, std), ends = model.predict(rows, True), model.predict_interval(rows, coverage)
    for name, values in {
        "mean": mean,
        "std": std,
        "lower": ends[..., 0],
        "upper": ends[..., 1],
    }.items():
        assert found[name].shape == values.shape
        assert (found[name] - values) / (std + 1e-9) == pytest.approx(0 * std, abs=1e-3), name


TARGETS = {
    "gaussian": Y,
    "heteroscedastic": np.exp(Y / 2),
    "student-t": Y,
    "mixture": np.maximum(Y - 3, 0),
    "count": COUNTS,
    "hurdle": ON * np.exp(Y / 3),
    "gamma": np.exp(Y / 3) * RNG.gamma(2, 1, len(Y)),
    "binary": 1.0 * ON,
}


@pytest.mark.parametrize("likelihood", TARGETS)
def test_every_likelihood_agrees_with_python(exported, likelihood):
    model = prior_alone(likelihood=likelihood).fit(X, TARGETS[likelihood])
    check(exported, model)
    check(exported, model.calibrate(X[:60], TARGETS[likelihood][:60]), coverage=0.8)


@pytest.mark.parametrize(
    "y",
    [RNG.binomial(6, Y / 15), ON * (20 + COUNTS), 1000 * COUNTS + RNG.poisson(5000, len(Y))],
    ids=["narrow", "mostly zero", "large"],
)
def test_counts_of_each_shape_agree(exported, y):
    check(exported, prior_alone(likelihood="count").fit(X, y))


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_agree(exported, classes):
    y = pd.qcut(Y, classes, labels=False)
    check(exported, SBNNClassifier(max_steps=0, random_state=0).fit(X, y))


def test_several_targets_agree(exported):
    y = pd.DataFrame({"a": Y, "b": (2 * Y + X["load"] / 900).mask(ON), "n": COUNTS})
    check(exported, prior_alone().fit(X, y))


def test_a_stated_kernel_and_an_exposure_agree(exported):
    season = kernels.Periodic(90, columns="age") * kernels.RationalQuadratic(columns="load")
    model = prior_alone(prior=season + kernels.Matern(nu=0.5) + kernels.Constant())
    check(exported, model.fit(X, Y))
    for y in (COUNTS, Y):
        model = prior_alone(exposure="size").fit(X.assign(size=1 + X.index % 3), y)
        check(exported, model, NEW.assign(size=NEW.index % 4))
    assert np.isnan(exported(model, NEW[:2].assign(size=[-1, 1]))["mean"]).tolist() == [True, False]


def test_networks_many_levels_holidays_and_time_agree(exported):
    days = pd.date_range("2021-01-01", periods=900, tz="America/New_York")
    table = pd.DataFrame({"day": days, "shop": [f"s{at % 450}" for at in range(900)], "fixed": 2.0})
    y = 5 * (days.day == 25) + np.arange(900) % 450 % 7 + RNG.normal(size=900)
    later = table[::20].assign(day=days[::20] + pd.Timedelta(hours=6000.5), fixed=[2, 2, 3] * 15)
    check(exported, quick(time="day", max_steps=50).fit(table, y), later.replace("s0", "new"))


@pytest.mark.slow
@pytest.mark.parametrize("y", [np.exp(Y / 2), COUNTS], ids=["skewed", "count"])
def test_a_monotone_model_agrees(exported, y):
    check(exported, quick(increasing="load").fit(X, y))


@pytest.mark.parametrize("y", [Y, COUNTS], ids=["real", "count"])
def test_rare_values_agree(exported, y):
    with pytest.warns(sbnn.SbnnWarning, match="real and rare"):
        model = prior_alone().fit(X, np.r_[50_000, y[1:]])
    check(exported, model)


def test_updates_agree(exported, monkeypatch):
    check(exported, prior_alone().fit(X, COUNTS).update(X[:1], [2.5]))
    monkeypatch.setattr(limits, "KEPT_ROWS", 0)
    model = prior_alone().fit(X, Y).update(NEW[5:6], [9]).update(NEW[20:25], Y[:5])
    check(exported, model)
    with pytest.raises(InputError, match="'site'"):
        exported(model.update(NEW[:1], [3]), NEW)


@pytest.mark.parametrize("name", ["1-default", "2-mixture", "1-bounded", "2-from-paper"])
def test_released_files_agree(exported, name):
    rows = pd.DataFrame(json.loads((FILES / f"version-{name}.json").read_text("utf-8"))["rows"])
    model = sbnn.load(FILES / f"version-{name}.sbnn")
    rows = model.joint_.schema.select(rows)
    from_the_old_file = exported(model, rows)["mean"]
    distilled = pickle.loads(pickle.dumps(model.set_params(keep_rows=False)))
    check(exported, distilled, rows)
    assert from_the_old_file == pytest.approx(distilled.predict(rows), abs=1e-4)


def test_the_command_and_any_number_of_rows(sbnn_cli):
    table = X.rename(columns={"load": "mean", "age": "_1"})
    (model := prior_alone().fit(table, Y)).save("m.sbnn")
    sbnn_cli("export", "m.sbnn", "-o", "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    for count in (0, 1, 600):
        rows = table.sample(count, replace=True, random_state=0)
        (mean,) = session.run(["mean"], feed(session, rows.rename(columns={"mean": "mean_input"})))
        assert mean == pytest.approx(model.predict(rows))


def test_what_cannot_be_exported_is_named(exported):
    class Mine(kernels.Kernel):
        def evaluate(self, a, b):
            return a @ b.T

    with pytest.raises(InputError, match="your own, Mine"):
        exported(prior_alone(prior=Mine()).fit(X, Y), NEW)
    notes = [" ".join(RNG.choice(list("abcdefghij"), 6)) for _ in Y]
    with pytest.raises(InputError, match="'note' is free text"):
        exported(prior_alone().fit(X.assign(note=notes), Y), NEW)
    with pytest.raises(InputError, match="Forecaster"):
        exported(sbnn.Forecaster("day", "y"), NEW)


def test_without_the_extra_the_command_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['onnx'] = None; from sbnn.cli import main; main()"
    arguments = ["export", FILES / "version-1-default.sbnn", "-o", tmp_path / "m.onnx"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, "pip install onnx" in done.stderr) == (1, True)


def test_the_special_functions_are_scipys():
    rng = np.random.default_rng(0)
    (a, b), z = 10 ** rng.uniform(-2, 7, (2, 5000)), rng.normal(0, 10, 5000)
    x = scipy_special.betaincinv(a, b, rng.random(5000)).clip(1e-200, 1 - 1e-9)
    assert special.betainc(a, b, x) == pytest.approx(scipy_special.betainc(a, b, x), abs=1e-7)
    gammainc, x = special.SCIPY[scipy_special.gammainc], rng.gamma(a) + 1e-200
    assert gammainc(a, x) == pytest.approx(scipy_special.gammainc(a, x), abs=1e-7)
    assert special.log_ndtr(z) == pytest.approx(scipy_special.log_ndtr(z), abs=1e-11)
    h, a = z / 5, rng.random(5000)
    assert special.owens_t(h, a) == pytest.approx(scipy_special.owens_t(h, a), abs=1e-12)
