"""NumPy's gradients, which are written by hand, against JAX's."""

import subprocess
import sys
from operator import itemgetter

import jax
import numpy as np
import pandas as pd
import pytest

from sbnn import SBNNClassifier
from sbnn.numerics.trees import mapped
from sbnn.training import uncompiled
from sbnn.training.optimiser import Optimiser, State
from sbnn.training.selbo import selbo
from tests.helpers import quick, rmse, wave

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=900), "shop": RNG.integers(80, size=900).astype(str)})
X["shop"] = "shop " + X["shop"]
Y = X["a"].to_numpy() + RNG.normal(size=900)
FITS = {
    "censored, with levels": lambda: quick().fit(X, Y, censored=1 * (Y > 1)),
    "monotone": lambda: quick(increasing=["a"]).fit(X[["a"]][:99], Y[:99]),
    "two targets, one a hurdle": lambda: quick(likelihood={0: "gaussian", 1: "hurdle"}).fit(
        X[["a"]][:99], np.c_[np.where(Y > 1, np.nan, Y), np.maximum(Y, 0)][:99]
    ),
    "classes": lambda: SBNNClassifier().fit(X[["a"]][:99], np.digitize(Y[:99], [-1, 1])),
}


@pytest.mark.parametrize("name", FITS)
def test_the_gradients_are_those_of_the_selbo(name, monkeypatch):
    calls, real = [], uncompiled.take_steps

    def noted(method, inputs, state, steps):
        state, _ = real(method, inputs, state, steps)
        calls.append((state.weights, method, inputs, mapped(itemgetter(0), steps)))
        raise InterruptedError

    monkeypatch.setattr(uncompiled, "take_steps", noted)
    with pytest.raises(InterruptedError):
        FITS[name]()
    weights, method, inputs, step = calls[0]
    terms, gradients = uncompiled.selbo_and_gradients(weights, method, inputs, step)

    def total(weights):
        terms = selbo(weights, method, inputs, step)
        return terms.selbo.sum(), terms

    with jax.default_matmul_precision("highest"):
        expected, expected_terms = jax.jit(jax.grad(total, has_aux=True))(weights)
    assert np.array(terms) == pytest.approx(np.array(expected_terms), rel=1e-3, abs=1e-3)
    assert gradients.keys() == expected.keys()
    for own, gradient in gradients.items():
        assert gradient.dtype == np.float32
        assert rmse(gradient, expected[own]) <= 2e-3 * rmse(expected[own], 0), own


def test_adam_moves_by_its_rate_and_muon_evens_out_the_directions():
    gradient = RNG.normal(size=(1, 16, 16)) * np.geomspace(1, 0.3, 16)
    state = State.at({"first": 0 * gradient, "hidden1": 0 * gradient})
    for _ in range(3):
        state = Optimiser().ascended(state, dict.fromkeys(state.weights, gradient), 0.1, np)
    assert state.weights["first"] == pytest.approx(0.3 * np.sign(gradient), abs=1e-3)
    left, _, right = np.linalg.svd(gradient[0])
    sizes = left.T @ state.weights["hidden1"][0] @ right.T / (0.3 * 0.2 * 4)
    assert sizes == pytest.approx(np.diag(sizes.diagonal()), abs=1e-6)
    assert sizes.diagonal()[:12] == pytest.approx(0.95, abs=0.3)


def test_a_compiled_fit_gives_the_same_answers(monkeypatch):
    x, y = wave(100)
    y += np.sign(x[:, 0])
    plain = quick().fit(x, y).predict(x)
    monkeypatch.setattr("sbnn.recipes.default._UNCOMPILED", 0)
    assert rmse(quick().fit(x, y).predict(x), plain) < 0.02


def test_a_small_fit_imports_no_compiler():
    program = "import sys, sbnn; from tests.helpers import *; quick().fit(*wave(30))"
    subprocess.run(
        [sys.executable, "-c", program + "; assert 'jax' not in sys.modules"], check=True
    )
