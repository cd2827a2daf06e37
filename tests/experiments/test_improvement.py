"""The closed forms of a run's worth, against sampling and integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from sbnn import Campaign
from sbnn.experiments.fronts import open_boxes, unbeaten
from sbnn.experiments.improvement import Improvement, log_overlap
from sbnn.experiments.outcomes import Outcome
from sbnn.experiments.search import summits
from sbnn.experiments.surrogate import Surrogate


@pytest.mark.parametrize("goals", [1, 2, 3, 4])
def test_open_boxes_hold_each_unbeaten_point_once(goals):
    rng = np.random.default_rng(goals)
    runs, points = rng.normal(size=(9, goals)), rng.normal(0, 1.5, (3000, 1, goals))
    lower, upper = open_boxes(runs, np.full(goals, -1.0))
    holders = ((lower < points) & (points <= upper)).all(axis=2).sum(axis=1)
    beaten = (points <= runs).all(axis=2).any(axis=1)
    assert np.array_equal(holders, ~beaten & (points[:, 0] > -1).all(axis=1))


def test_ties_do_not_beat_each_other():
    assert unbeaten(np.array([[1, 2], [1, 2], [2, 1], [1, 1]])).tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("goal", [Outcome("y", 1), Outcome("y", -1), Outcome("y", value=0.7)])
@pytest.mark.parametrize(("mean", "upper"), [(0.3, np.inf), (0.3, -0.2), (-9.0, np.inf), (9.0, 1)])
def test_a_boxs_overlap_is_the_integral(goal, mean, upper):
    grid = np.linspace(-20, 20, 400_001)
    gained = np.clip(goal.merit(grid), -1, upper) + 1
    expected = integrate.trapezoid(gained * stats.norm(mean, 0.8).pdf(grid), grid)
    found = log_overlap(goal, *(np.full((1, 1), own) for own in (mean, 0.64, -1.0, upper)))
    assert found.item() == pytest.approx(np.log(expected), abs=1e-3)


def test_the_gain_is_that_of_joint_draws():
    rng = np.random.default_rng(0)
    x = rng.random((8, 2))
    runs = pd.DataFrame(x, columns=["a", "b"])
    runs = runs.assign(y=np.sin(4 * x[:, 0]) + x[:, 1] - 1, z=np.cos(5 * x[:, 1]) - x[:, 0])
    plan = Campaign({"a": [0, 1], "b": [0, 1]}, {"y": "max"}, limits=["z >= -1"])
    model, new = Surrogate(plan.space, plan.read(runs), 0), rng.random((30, 2))
    posterior, rivals = model.posterior(np.r_[x, [[0.5, 0.9]], new]), 9
    pairs = zip(posterior.mean, posterior.covariance, strict=True)
    y, z = (rng.multivariate_normal(*own, 100_000, check_valid="ignore") for own in pairs)
    values = np.where(z >= model.outcomes[1].low, np.maximum(y, -3), -3)
    expected = np.maximum(values[:, rivals:] - values[:, :rivals].max(1, keepdims=True), 0).mean(0)
    found = np.exp(
        Improvement(model.posterior, model.outcomes, np.r_[x, [[0.5, 0.9]]], np.array([-3.0]), 0)(
            new
        )
    )
    assert found == pytest.approx(expected, abs=0.12 * expected.max())


def test_the_search_reaches_a_summit_on_a_rules_edge():
    inputs = {"a": [0, 10], "b": [0, 10], "c": [0, 10], "d": {"low": 1e-5, "high": 1, "log": True}}
    space = Campaign(inputs, {"y": "max"}, ["a + b + c == 10", "a <= 0.5 * b"]).space

    def score(x):
        return -np.sum((x[:, :3] - [5, 4, 3]) ** 2, axis=1) - (np.log10(x[:, 3]) + 3) ** 2

    found = summits(score, space, space.sample(np.random.default_rng(0), 20))
    # With b = 2a and c = 10 - 3a, the squares are least at a = 17 / 7.
    assert found[score(found).argmax()] == pytest.approx([17 / 7, 34 / 7, 19 / 7, 1e-3], rel=0.01)
