"""The paths that large tables take, reached with small ones by lowering the sample's size."""

import os
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import pytest

import sbnn
from sbnn import InputError, SbnnWarning
from sbnn.fitting import sample, shuffle
from sbnn.fitting.conditioning import _inducing
from sbnn.kernels import RBF
from sbnn.processes.sparse import SparsePosterior
from sbnn.rows import Rows
from sbnn.training import checkpoints, uncompiled
from tests.helpers import covered, prior_alone, quick, rmse, wave


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(shuffle, "_BUCKET_BYTES", 20_000)
    monkeypatch.setattr("sbnn.encoding.source.CHUNK_CELLS", 700)


def test_the_shuffle_keeps_every_row_and_mixes_them(small_sample, tmp_path):
    rows = Rows.of(np.arange(9000.0).reshape(3000, 3), np.arange(3000.0), np.arange(3000.0) / 2)
    disk = shuffle.OnDisk(tmp_path, rows, 3000)
    disk.fill(map(rows.take, np.split(np.arange(3000), 6)), seed=0)
    back = disk.window(2900, 3000)
    assert all(map(np.array_equal, back.take(np.argsort(back.y[:, 0])), rows))
    assert abs(np.corrcoef(back.y[:, 0], np.arange(3000))[0, 1]) < 0.06


def test_rows_sorted_by_the_target_fit_as_well_as_shuffled_ones(small_sample):
    (x, y), (x_new, y_new) = wave(2900), wave(3000, seed=1)
    for order in (np.arange(2900), np.argsort(y)):
        model = quick().fit(x[order], y[order])
        assert rmse(model.predict(x_new), np.sin(2 * x_new[:, 0])) < 0.025
        assert 0.86 < covered(model, x_new, y_new) < 0.94


def test_a_rare_level_and_the_extremes_survive_the_sampling(small_sample):
    x, y = wave(2900)
    X = pd.DataFrame({"x": np.r_[x[:-1, 0], 8.0], "site": ["rare"] * 3 + ["common"] * 2897})
    effects, coverages = [], []
    for seed in range(4):
        model = quick(random_state=seed).fit(X, y + 2 * (X["site"] == "rare"))
        assert model.novelty_notes(pd.DataFrame({"x": [50.0], "site": "rare"}))[0].endswith("to 8")
        common, rare = (model.predict_dist(X[:3].assign(site=site)) for site in ("common", "rare"))
        assert (rare.model_std() > 2 * common.model_std()).all()
        effects.append(rare.mean() - common.mean())
        coverages.append(covered(model, X[100:400].assign(site="rare"), y[100:400] + 2))
    assert np.mean(effects) > 0.5
    assert np.mean(coverages) > 0.8


def test_far_targets_outside_the_sample_are_judged_like_those_inside(small_sample):
    (x, y), promo = wave(2900), np.arange(2900) % 50 == 0
    X, y = np.c_[x, promo], y + 100 * promo
    y[1::700] = -150
    with pytest.warns(SbnnWarning, match="-150 in row"):
        model = quick().fit(X, y)
    assert model.predict([[0.8, 0], [0.8, 1]]) == pytest.approx([1, 101], abs=0.2)
    assert model.history_["expected_log_likelihood"].min() > -5


def test_streamed_rows_keep_their_weights_censoring_and_exposure(small_sample, monkeypatch):
    (x, y), rng, seen = wave(2900), np.random.default_rng(0), []
    hours, weight = rng.uniform(1, 3, 2900), rng.integers(1, 4, 2900)
    y, low = np.c_[y, np.where(np.arange(2900) % 50, np.nan, 2 * y)], y < -0.5
    y[low, 0] = -0.5

    def note_the_rows(trainers, datasets, *rest):
        seen.append(jax.tree.map(lambda part: np.concatenate(part), trainers[0].batches(0)))
        assert datasets[1].fair == 58
        raise InterruptedError

    monkeypatch.setattr("sbnn.fitting.networks.train", note_the_rows)
    with pytest.raises(InterruptedError):
        quick(exposure=1, batch_size=58).fit(
            np.c_[x, hours],
            hours[:, None] * y,
            sample_weight=weight,
            censored=np.c_[-1 * low, 0 * low],
        )
    (rows,) = seen
    order, expected = np.argsort(rows.exposure), np.argsort(hours)
    assert rows.weight[order] / weight[expected] == pytest.approx(1 / weight.mean(), rel=0.05)
    assert np.array_equal(rows.censoring[order, 0] < 0, low[expected])
    assert np.array_equal(np.isnan(rows.y[order]), np.isnan(y[expected]))
    assert np.corrcoef(rows.y[order, 0], y[expected, 0])[0, 1] == pytest.approx(1)


def test_a_full_disk_is_named(small_sample, monkeypatch, tmp_path):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.open", full)
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        rows = Rows.of(*wave(5))
        shuffle.OnDisk(tmp_path, rows, 5).fill([rows], seed=0)


def test_max_time_ends_an_endless_fit_with_a_calibrated_model():
    model = quick(max_steps=10**9, max_time=1).fit(*wave())
    assert 0.85 < covered(model, *wave(2000, seed=1)) < 0.95


def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path, monkeypatch):
    x, y = wave()
    y, calls, real = y + np.sign(x[:, 0]), [], uncompiled.take_steps
    unbroken = quick(max_steps=400).fit(x, y)

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(uncompiled, "take_steps", counted)
    model = quick(max_steps=400, checkpoint=tmp_path / "state")
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y)
    assert np.array_equal(model.fit(x, y).predict_interval(x), unbroken.predict_interval(x))
    assert len(calls) <= 8 + 2
    assert not (tmp_path / "state").exists()


def start_fit(folder, *arguments, **environment):
    compiled = "import sbnn.cli, sbnn.recipes.default as d; d._UNCOMPILED = 0; sbnn.cli.main()"
    command = [sys.executable, "-c", compiled, "fit", "--target", "y", *map(str, arguments)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    return subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def start_hosts(folder, steps):
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = [
            "--coordinator",
            f"127.0.0.1:{free.getsockname()[1]}",
            "--hosts",
            2,
            "--max-steps",
            steps,
        ]
    return [
        start_fit(folder, f"{at}.csv", "-o", f"{at}.sbnn", "--host-index", at, *cluster)
        for at in range(2)
    ]


def finished(process):
    try:
        return process.communicate(timeout=240)[0]
    finally:
        process.kill()


@pytest.fixture
def halves(tmp_path):
    """Two files, each with one half of the range, and rows to test on."""
    x, y = wave(2400)
    table = pd.DataFrame({"x": x[:, 0], "y": y + np.sign(x[:, 0])})
    for at, half in table[:400].groupby(x[:400, 0] > 0):
        half.to_csv(tmp_path / f"{int(at)}.csv", index=False)
    return table[:400], table[400:]


def held_out_ll(model, rows):
    return model.predict_dist(rows[["x"]]).logpdf(rows["y"]).mean()


@pytest.mark.slow
def test_two_devices_and_two_hosts_match_one(halves, tmp_path):
    train, test = halves
    two_devices = start_fit(
        tmp_path,
        "0.csv",
        "1.csv",
        "-o",
        "devices.sbnn",
        "--max-steps",
        300,
        JAX_NUM_CPU_DEVICES="2",
    )
    assert "Devices: 2 x cpu\n" in finished(two_devices)
    for printed in map(finished, start_hosts(tmp_path, 300)):
        assert "Devices: 2 x cpu on 2 hosts" in printed
    first, second, sharded = (sbnn.load(tmp_path / f"{name}.sbnn") for name in (0, 1, "devices"))
    assert np.array_equal(first.predict_interval(test), second.predict_interval(test))
    alone = held_out_ll(quick(max_steps=300).fit(train[["x"]], train["y"]), test)
    assert [held_out_ll(first, test), held_out_ll(sharded, test)] == pytest.approx(
        [alone] * 2, abs=0.06
    )


@pytest.mark.slow
def test_a_dead_host_ends_the_run_and_the_run_resumes(halves, tmp_path):
    first, second = start_hosts(tmp_path, 1000)
    while not list(tmp_path.glob("0.sbnn.checkpoint/*.safetensors")) and first.poll() is None:
        time.sleep(0.1)
    second.kill()
    assert "one has stopped" in finished(first)
    assert first.returncode != 0
    assert not (tmp_path / "0.sbnn").exists()
    assert all("Saved" in finished(host) for host in start_hosts(tmp_path, 1000))
    resumed = sbnn.load(tmp_path / "0.sbnn").predict_interval(halves[1])
    assert all("Saved" in finished(host) for host in start_hosts(tmp_path, 1000))
    assert np.array_equal(sbnn.load(tmp_path / "0.sbnn").predict_interval(halves[1]), resumed)


def test_rows_that_the_first_candidates_miss_become_inducing_points():
    model = prior_alone(prior=RBF()).fit(*wave(60)).with_rows_.only
    (prior,) = (each.prior for each in model.layers(SparsePosterior))
    x = np.r_[np.linspace(-1.7, 1.7, 2000), 30, 50][:, None]
    chosen = _inducing(prior, x[:2000], x, 500)
    assert chosen.project(x).unexplained.max() < prior.noise_variance
    assert len(chosen.points) < 100
