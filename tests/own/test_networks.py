"""A network of the user's own, through the estimators."""

import pickle
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import sbnn
from sbnn import InputError, ModelFileError, Network, SBNNClassifier, SBNNRegressor
from sbnn.training import checkpoints, loop


def init(key):
    return {"w": jax.random.normal(key, (6, 24)) / 2, "b": jnp.linspace(-1, 1, 24)}


def apply(params, x):
    return jnp.tanh(x.ravel() @ params["w"] + params["b"])


SMALL = Network(init, apply)


def waves(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2, 3))
    return x, np.sin(x[:, 0, 0]) + x[:, 1, 2] + rng.normal(0, 0.2, rows)


def regressor(**settings):
    return SBNNRegressor(**{"network": SMALL, "random_state": 0, "max_steps": 600} | settings)


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(*waves(600))


def test_a_regressor_is_accurate_and_knows_what_it_has_not_seen(fitted):
    x, y = waves(1000, 1)
    (mean, std), (lower, upper) = fitted.predict(x, True), fitted.predict_interval(x).T
    assert np.sqrt(np.mean((mean - y) ** 2)) < 0.35
    assert 0.8 < np.mean((lower < y) & (y < upper)) < 0.97
    assert fitted.predict(20 * x, True)[1].mean() > 1.5 * std.mean()
    assert np.mean(fitted.novelty(x) > 0.99) < 0.05 < 0.9 < np.mean(fitted.novelty(20 * x) > 0.99)
    draws = fitted.sample_functions(4000, 0)(x[:3])
    assert draws.std(axis=1) == pytest.approx(fitted.predict_dist(x[:3]).model_std(), rel=0.06)
    assert fitted.n_features_in_ == 6 and fitted.scores_.rmse < 0.4
    assert sbnn.total(fitted, x)["mean"].item() == pytest.approx(mean.sum())


def test_the_file_has_the_weights_and_takes_the_code_back(fitted, tmp_path):
    x, path = waves(5, 1)[0], tmp_path / "model.sbnn"
    fitted.save(path)
    for loaded in (sbnn.load(path, network=SMALL), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(loaded.predict_interval(x), fitted.predict_interval(x))
    with pytest.raises(ModelFileError, match="network=network"):
        sbnn.load(path)
    with pytest.raises(ModelFileError, match="other features"):
        sbnn.load(path, network=Network(init, lambda params, x: -apply(params, x)))
    with pytest.raises(ModelFileError, match="other embeddings"):
        sbnn.load(path, network=Network(init, apply, lambda x: x / 10))


def test_a_saved_file_keeps_its_answers():
    model = sbnn.load(Path(__file__).with_name("version-3-network.sbnn"), network=SMALL)
    found = model.predict_interval(np.r_[waves(1, 1)[0], 9 * waves(1, 2)[0]])
    assert found.ravel() == pytest.approx([0.4456, 1.236, -1.9831, 2.2372], abs=0.005)


@pytest.mark.filterwarnings("ignore:A new fit")
def test_an_update_moves_the_last_layer(fitted):
    model, x = pickle.loads(pickle.dumps(fitted)), 4 + waves(40, 2)[0] / 9
    model.update(x, np.full(40, -3.0))
    assert model.predict(x).mean() == pytest.approx(-3, abs=1)
    assert (model.predict_dist(x).model_std() < fitted.predict_dist(x).model_std()).all()


def test_tasks_that_need_columns_and_inputs_of_another_shape_are_refused(fitted, tmp_path):
    x = waves(5)[0]
    with pytest.raises(InputError, match="needs a table's columns"):
        sbnn.explain(fitted, x)
    with pytest.raises(InputError, match="needs a table's columns"):
        sbnn.export_onnx(fitted, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=r"shape \(2, 3\), but in X it has \(3, 2\)"):
        fitted.predict(x.mT)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"apply": lambda params, x: x}, r"vector of features .* the shape \(2, 3\)"),
        ({"apply": lambda params, x: x @ params["w"]}, r"fails on one input, of shape \(2, 3\)"),
        ({"apply": lambda params, x: jnp.log(apply(params, x))}, "gave NaN"),
        ({"sample": lambda key, batch, count: batch[:3]}, "sample must give the shape"),
    ],
)
def test_a_faulty_network_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        regressor(network=replace(SMALL, **change)).fit(*waves(40))


def test_training_resumes_from_a_checkpoint(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    draw, calls = loop.Trainer.draw, []

    def interrupted(self, call, share):
        calls.append(call)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return draw(self, call, share)

    monkeypatch.setattr(loop.Trainer, "draw", interrupted)
    with pytest.raises(KeyboardInterrupt):
        regressor(checkpoint=tmp_path / "run").fit(*waves(600))
    resumed, x = regressor(checkpoint=tmp_path / "run").fit(*waves(600)), waves(5, 1)[0]
    assert calls[7] == 5
    assert np.array_equal(resumed.predict(x), fitted.predict(x))


def test_a_checkpoint_is_named_by_every_input(tmp_path, monkeypatch):
    paths = []

    def interrupted(self, fresh):
        paths.append(self.path)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Checkpoint, "restore", interrupted)
    x, y = waves(600)
    for changed in range(0, 600, 60):
        with pytest.raises(KeyboardInterrupt):
            regressor(checkpoint=tmp_path).fit(np.r_[x[:changed], x[:1] / 2, x[changed + 1 :]], y)
    assert len(set(paths)) == 10


def test_an_equinox_module_tells_new_digits_from_those_it_saw():
    import equinox as eqx

    images, digits = load_digits().images / 16, load_digits().target
    network = Network(
        lambda key: eqx.nn.MLP(64, 200, 64, 1, final_activation=jax.nn.relu, key=key),
        lambda module, image: module(image.ravel()),
    )
    taught, test = np.flatnonzero(digits[:1200] < 6), slice(1200, None)
    model = SBNNClassifier(network=network, max_steps=250, random_state=0)
    model.fit(images[taught], digits[taught])
    chances, seen = model.predict_proba(images[test]), digits[test] < 6
    assert np.mean((chances.argmax(axis=1) == digits[test])[seen]) > 0.9
    assert roc_auc_score(seen, chances.max(axis=1)) > 0.9


def test_a_flax_module_reads_tokens_with_an_embedding_and_query_rows():
    from flax import linen

    class Counting(linen.Module):
        @linen.compact
        def __call__(self, tokens):
            return linen.Embed(5, 8)(tokens % 5).mean(axis=0)

    # Past 2²⁴, a float32 would lose the last digits.
    tokens, module = 5**12 + np.random.default_rng(0).integers(5, size=(400, 9)), Counting()
    noise = np.random.default_rng(1).normal(0, 0.1, (400, 1))
    counts = np.c_[(tokens % 5 == 1).sum(axis=1), (tokens % 5 == 2).sum(axis=1)] + noise
    network = Network(
        lambda key: module.init(key, tokens[0]),
        module.apply,
        lambda x: jnp.bincount(x % 5, length=5),
    )
    model = regressor(network=network, max_steps=300, learning_rate=0.03)
    model.fit(tokens[:300], counts[:300], X_query=tokens[300:])
    assert abs(model.predict(tokens[300:]) - (counts - noise)[300:]).mean() < 0.1
    assert np.corrcoef(model.sample_y(tokens[:1], 500)[0])[0, 1] > 0.5


@pytest.mark.slow
def test_intervals_hold_over_seeds():
    (x, y), covered = waves(2000, 99), []
    for seed in range(12):
        model = regressor(max_steps=None, random_state=seed).fit(*waves(300, seed))
        lower, upper = model.predict_interval(x).T
        covered.append(np.mean((lower < y) & (y < upper)))
    assert 0.85 < np.mean(covered) < 0.95
