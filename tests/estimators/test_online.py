"""Rounds of a draw and a row."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from sbnn import InputError, SBNNRegressor
from sbnn.kernels import RBF
from sbnn.processes.linear import GaussianWeights
from sbnn.rows import Rows
from tests.helpers import prior_alone

LINE = np.linspace(-2, 2, 40)[:, None]
WAVE = np.sin(2 * LINE[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 40)


def test_weights_given_rows_in_turn_are_those_of_bayesian_regression():
    rng = np.random.default_rng(0)
    basis, y, root = rng.normal(size=(7, 3)), rng.normal(size=7), rng.normal(size=(3, 5))
    found = GaussianWeights(np.zeros((1, 3, 1)), root[None]).given(
        basis[None], Rows.of(None, y, 0.5)
    )
    covariance = np.linalg.inv(np.linalg.inv(root @ root.T) + basis.T @ basis / 0.25)
    assert found.root[0] @ found.root[0].T == pytest.approx(covariance)
    assert found.mean.ravel() == pytest.approx(covariance @ basis.T @ y / 0.25)


def test_before_any_rows_draws_are_the_priors_and_each_is_new():
    model = SBNNRegressor(prior=RBF(0.5, amplitude=3.0), random_state=0)
    functions = model.sample_functions(3000, 0)
    draws = functions(LINE)
    assert np.cov(draws) == pytest.approx(9 * np.exp(-2 * (LINE - LINE.T) ** 2), abs=1.3)
    assert functions(LINE[:3]) == pytest.approx(draws[:3])
    arms = pd.DataFrame({"arm": [f"arm {at}" for at in range(30)], "context": 1.0})
    assert len({SBNNRegressor().sample_functions()(arms).argmax() for _ in range(30)}) > 5


def test_a_row_after_a_draw_moves_the_draws_as_a_full_update_would():
    model, x = prior_alone().fit(LINE, WAVE), np.array([[2.6]])
    full, before = deepcopy(model).update(x, [-0.9]), model.sample_functions(2000, 0)(x)
    assert not np.array_equal(model.sample_functions()(x), model.sample_functions()(x))
    after = model.update(x, [-0.9]).sample_functions(2000, 0)(x)
    assert after.std() < 0.7 * before.std()
    assert after.mean() == pytest.approx(full.predict(x).item(), abs=0.1)
    # Any other question takes the row in first, and no row goes into a pickle.
    assert b"rounds" not in (saved := pickle.dumps(model))
    assert pickle.loads(saved).predict(LINE) == pytest.approx(full.predict(LINE))


def test_a_bandit_learns_from_no_rows():
    model, rng, best = prior_alone(), np.random.default_rng(0), []
    for context in rng.uniform(-1, 1, 100):
        arms = pd.DataFrame({"arm": ["inside", "outside"], "context": context})
        rewards = np.array([0.5 - abs(context), abs(context) - 0.5])
        arm = model.sample_functions(random_state=rng)(arms).argmax()
        model.update(arms.iloc[[arm]], [rng.normal(rewards[arm], 0.1)])
        best.append(arm == rewards.argmax())
    assert np.mean(best[40:]) > 0.8
    assert model.joint_.only.summary.rows == 100


def test_a_buffer_may_be_reused_and_a_row_with_other_columns_is_refused_at_once():
    model, buffer = prior_alone(), np.zeros((1, 1))
    for x, y in zip(LINE[::4], WAVE[::4], strict=True):
        buffer[:] = x
        model.update(buffer, y)
    with pytest.raises(InputError, match="The first row had 'x0'"):
        model.update(np.zeros((1, 2)), [1.0])
    assert model.predict(LINE[::4]) == pytest.approx(
        prior_alone().fit(LINE[::4], WAVE[::4]).predict(LINE[::4])
    )
